test_isolation_options_SOURCES := lib/options.c lib/string.c common/command_line.c \
	$(addprefix arch/x86/,hw/features.c pv/speculation.c xpti/policy.c)
test_isolation_options_HELPERS := quiet_log.c
