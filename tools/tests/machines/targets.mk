.PHONY: test-machines

## make test-machines   second opinions: Bochs's CPUs, and stock QEMU 10's boards; takes MATCH too
test-machines: test-packages
	@$(RUN_TESTS) --suite all machines
