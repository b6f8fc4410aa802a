include sim_host.mk
test_timers_SOURCES := $(SIM_HOST_SOURCES)
test_timers_HELPERS := sim_host.c
