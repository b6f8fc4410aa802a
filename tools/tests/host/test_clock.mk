test_clock_SOURCES := lib/calendar.c arch/x86/platform/time/clock.c arch/x86/platform/time/pvclock.c arch/x86/platform/time/rtc.c arch/x86/platform/time/tsc_rate.c
test_clock_HELPERS := quiet_log.c
