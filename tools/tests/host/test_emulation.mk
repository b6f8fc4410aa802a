include guest_cpu_rig.mk
test_emulation_SOURCES := $(GUEST_CPU_SOURCES)
test_emulation_HELPERS := guest_cpu_rig.c
