include sim_host.mk
test_sched_SOURCES := $(SIM_HOST_SOURCES)
test_sched_HELPERS := sim_host.c
