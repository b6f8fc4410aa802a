# The administrator's suite's target in the top-level Makefile.

.PHONY: test-admin

## make test-admin  an administrator's day: Debian's boot, xl, libvirt, hardware and guests
test-admin: hypervisor test-packages
	@$(RUN_TESTS) --suite all --match '$(MATCH)' admin
