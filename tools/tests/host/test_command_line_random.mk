test_command_line_random_SOURCES := lib/format.c lib/options.c lib/string.c drivers/uart.c \
	$(addprefix common/,command_line.c console.c grant_table.c heap.c log.c) \
	$(addprefix arch/x86/,mm/l1tf.c platform/clock.c platform/efi.c platform/microcode.c \
		pv/dom0_options.c pv/speculation.c xpti/policy.c) common/lock.c lib/calendar.c

# Only the parsers run, so nothing stands in for what the rest of these files call.
test_command_line_random_LDLIBS := -no-pie \
	-Wl,--wrap=console_write_log,--unresolved-symbols=ignore-all
