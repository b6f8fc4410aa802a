# The test targets of the top-level Makefile.  The tests themselves build what they need.

SUITE ?= quick
# The sanitizers' libraries come with gcc.
TEST_PACKAGES = $(LINT_PACKAGES) python3-pytest spin qemu-system-x86
RUN_TESTS = tools/tests/run --match='$(MATCH)' $(if $(filter-out 0,$(LIST)),--list)

.PHONY: test test-all test-packages

## make test       lint, host tests, PV test guests, and Linux in the emulator
## make test-all   those and all the long tests, which take hours
##     MATCH='A B'     only the tests with A or B in their ids, such as host/ or BadModules
##     LIST=1          print the ids, and run nothing
test: test-packages
	@$(RUN_TESTS) --suite '$(SUITE)' $(PARTS)

test-all: test-packages
	@$(RUN_TESTS) --suite all $(PARTS)

test-packages: build-packages
	@$(INSTALL_PACKAGES) $(TEST_PACKAGES)

# Other names for parts of test-all, which scripts may use.  So are PARTS, SUITE and ONLY.
.PHONY: test-admin test-isolation test-migration test-package test-long test-bench-iso \
    test-hostile soak

test-admin test-isolation test-migration test-package: test-%: test-packages
	@$(RUN_TESTS) --suite all $*

test-long test-bench-iso: test-%: test-packages
	@$(RUN_TESTS) --suite $* linux

test-hostile: test-packages
	@$(RUN_TESTS) --suite hostile pv hostile

soak: test-packages
	@$(RUN_TESTS) --suite soak hostile
