# The benchmark targets of the top-level Makefile.

JOBS ?= $(shell nproc)
WORKLOAD ?= fault
TLBCPU := tools/tlbcpu

.PHONY: bench profile

## make bench      modelled cycles in dom0, beside Xen and native Linux; writes build/bench
##     JOBS=N          how many emulators to run at once
bench: hypervisor
	@$(PYTHON) -m bench --jobs $(JOBS)

## make profile    ring 0's modelled cycles by function
##     WORKLOAD=fault  or syscall, mmap, fork, exec, pipe, compile; XEN_ARGS=... as for run
profile: all
	@$(TLBCPU)/bench --workloads '$(WORKLOAD)' --profile $(BUILD)/profile.json \
	    $(BUILD)/xenolith.gz xpti=true pcid=true $(XEN_ARGS)
	@$(TLBCPU)/profile $(BUILD)/profile.json $(BUILD)/xenolith.elf
