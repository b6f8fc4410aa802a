# The targets of the top-level Makefile that write images for real machines.

.PHONY: check-iso bench-iso

## make check-iso  write build/xenolith-check.iso, which checks a real machine; takes XEN_ARGS=...
check-iso: all
	@$(PYTHON) -m bench.iso --check-only --xen-args='$(XEN_ARGS)' \
	    $(BUILD)/xenolith.gz $(BUILD)/xenolith-check.iso

## make bench-iso  write build/xenolith-bench.iso, which also measures a real machine
##     RUNS=5          how often to repeat each measurement
##     SYSTEMS=...     some of: xenolith xen xen-xpti native
##     WORKLOADS=...   some of: syscall fault mmap fork exec pipe compile
##     GOAL=all        what the timed make -j4 builds; XEN_ARGS=... as for run
bench-iso: all
	@$(PYTHON) -m bench.iso --runs '$(or $(RUNS),5)' --systems '$(SYSTEMS)' \
	    --workloads '$(WORKLOADS)' --goal '$(or $(GOAL),all)' --xen-args='$(XEN_ARGS)' \
	    $(BUILD)/xenolith.gz $(BUILD)/xenolith-bench.iso
