# The targets of the long runs against hostile and restless guests, in the top-level Makefile.

.PHONY: test-hostile soak

## make test-hostile  the PV tests in every mode, and a million random hypercalls beside Linux
test-hostile: hypervisor test-packages
	@tools/tests/pv/run $(or $(HYPERVISOR),$(BUILD)/xenolith.gz)
	@$(RUN_TESTS) --suite hostile hostile

## make soak       create, resize, migrate, switch and destroy busy guests; give it DEBUG=1
##     MINUTES=60      for this long
soak: hypervisor test-packages
	@$(RUN_TESTS) --suite soak hostile
