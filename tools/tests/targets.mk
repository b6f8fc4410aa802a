# The test targets of the top-level Makefile.

SUITE ?= quick
# The sanitizers' libraries come with gcc.
TEST_PACKAGES = $(LINT_PACKAGES) spin qemu-system-x86
RUN_TESTS = $(PYTHON) tools/tests/run

.PHONY: test test-packages test-long

## make test       lint, host tests, PV test guests, and Linux in the emulator
##     PARTS=pv        only some of: lint tooling model host boot pv isolation linux admin
##                     migration
##     MATCH=TEXT      only the Python tests with this in their names
##     SUITE=NAME      the Python tests of another suite, or all
test: hypervisor test-packages
	@$(RUN_TESTS) --suite '$(SUITE)' --match '$(MATCH)' $(PARTS)

## make test-long  the Linux tests that take too long for make test
test-long: hypervisor test-packages
	@$(RUN_TESTS) --suite long --match '$(MATCH)' linux

test-packages:
	@$(INSTALL_PACKAGES) $(TEST_PACKAGES)
