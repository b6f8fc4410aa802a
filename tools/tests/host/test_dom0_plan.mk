test_dom0_plan_SOURCES := arch/x86/boot/dom0_options.c arch/x86/boot/dom0/plan.c lib/options.c \
	lib/string.c
