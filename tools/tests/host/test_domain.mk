include sim_host.mk
test_domain_SOURCES := $(SIM_HOST_SOURCES)
test_domain_HELPERS := sim_host.c
