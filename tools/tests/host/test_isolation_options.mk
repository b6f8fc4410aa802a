test_isolation_options_SOURCES := lib/options.c lib/string.c common/control/command_line.c \
	arch/x86/cpu/features.c arch/x86/cpu/cpuid_table.c arch/x86/cpu/spec_ctrl_option.c \
	arch/x86/cpu/weaknesses.c arch/x86/xpti/isolation_policy.c
test_isolation_options_HELPERS := quiet_log.c
