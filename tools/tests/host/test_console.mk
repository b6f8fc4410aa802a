test_console_SOURCES := common/console.c common/console_io.c common/log.c common/command_line.c \
	common/debug_keys.c common/lock.c drivers/uart.c drivers/screen.c drivers/font.c \
	lib/format.c lib/options.c lib/string.c lib/calendar.c
test_console_HELPERS := base_rig.c
