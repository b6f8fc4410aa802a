test_console_SOURCES := common/console/output.c common/control/console_io.c common/console/log.c common/control/command_line.c \
	common/console/debug_keys.c common/lock.c drivers/console/uart.c drivers/console/screen.c drivers/console/font.c \
	lib/format.c lib/options.c lib/string.c lib/calendar.c
test_console_HELPERS := base_rig.c
