.PHONY: test-cluster

## make test-cluster  Ganeti and Pacemaker, each on two emulated hosts
test-cluster: test-packages
	@$(RUN_TESTS) --suite all cluster
