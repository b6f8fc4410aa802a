# The isolation suite's target in the top-level Makefile.

.PHONY: test-isolation

## make test-isolation  Linux in every TLB mode on every kind of CPU, live changes, and NMIs
test-isolation: hypervisor test-packages
	@$(RUN_TESTS) --suite all --match '$(MATCH)' isolation
