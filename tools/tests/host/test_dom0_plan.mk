test_dom0_plan_SOURCES := arch/x86/pv/dom0_options.c arch/x86/pv/dom0_layout.c lib/options.c \
	lib/string.c
