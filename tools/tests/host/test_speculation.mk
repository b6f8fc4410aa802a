include guest_cpu_rig.mk
test_speculation_SOURCES := $(GUEST_CPU_SOURCES) arch/x86/xpti/isolation_policy.c arch/x86/mm/l1tf.c \
	arch/x86/control/weaknesses_report.c
test_speculation_HELPERS := guest_cpu_rig.c
