# The migration suite's targets in the top-level Makefile.

.PHONY: test-migration

## make test-migration  save, restore and live migration: failures, two hosts, and Debian's Xen
test-migration: hypervisor test-packages
	@$(RUN_TESTS) --suite all --match '$(MATCH)' migration
