include guest_cpu_rig.mk
test_cpu_state_SOURCES := $(GUEST_CPU_SOURCES)
test_cpu_state_HELPERS := guest_cpu_rig.c
