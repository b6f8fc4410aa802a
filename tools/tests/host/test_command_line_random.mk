test_command_line_random_SOURCES := lib/format.c lib/options.c lib/string.c drivers/console/uart.c \
	common/control/command_line.c common/console/output.c common/grant/grant_table.c common/mem/heap.c common/console/log.c \
	arch/x86/mm/l1tf.c arch/x86/platform/time/clock.c arch/x86/platform/firmware/efi.c arch/x86/cpu/microcode.c \
		arch/x86/boot/dom0_options.c arch/x86/cpu/spec_ctrl_option.c arch/x86/xpti/isolation_policy.c common/lock.c lib/calendar.c

# Only the parsers run, so nothing stands in for what the rest of these files call.
test_command_line_random_LDLIBS := -no-pie \
	-Wl,--wrap=console_write_log,--unresolved-symbols=ignore-all
