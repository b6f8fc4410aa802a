test_clock_SOURCES := $(addprefix arch/x86/platform/,clock.c pvclock.c rtc.c tsc_rate.c)
test_clock_HELPERS := quiet_log.c
