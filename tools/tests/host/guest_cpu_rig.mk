GUEST_CPU_SOURCES := lib/options.c lib/string.c $(addprefix arch/x86/pv/,cpu_policy.c \
	cpu_policy_ops.c cpu_state.c cpuid.c debug_registers.c decode.c emulate.c emulate_io.c fpu.c \
	msr.c speculation.c weaknesses.c)
