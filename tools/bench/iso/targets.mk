# The hardware benchmark's targets in the top-level Makefile.

.PHONY: bench-iso

## make bench-iso  write build/xenolith-bench.iso, which measures a real machine
##     RUNS=5          how often to repeat each measurement
##     SYSTEMS=...     some of: xenolith xen xen-xpti native
##     WORKLOADS=...   some of: syscall fault mmap fork exec pipe compile
##     GOAL=all        what the timed make -j4 builds; XEN_ARGS=... as for run
bench-iso: all
	@$(PYTHON) -m bench.iso --runs '$(or $(RUNS),5)' --systems '$(SYSTEMS)' \
	    --workloads '$(WORKLOADS)' --goal '$(or $(GOAL),all)' --xen-args='$(XEN_ARGS)' \
	    $(BUILD)/xenolith.gz $(BUILD)/xenolith-bench.iso
