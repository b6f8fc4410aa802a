GUEST_CPU_SOURCES := lib/options.c lib/string.c arch/x86/pv/cpu/cpu_policy.c \
	arch/x86/pv/cpu/cpu_policy_ops.c arch/x86/pv/cpu/cpu_state.c arch/x86/pv/cpu/cpuid.c arch/x86/pv/cpu/debug_registers.c arch/x86/pv/emulate/decode.c arch/x86/pv/emulate/privileged.c arch/x86/pv/emulate/port_io.c arch/x86/pv/cpu/fpu.c \
	arch/x86/pv/cpu/guest_msrs.c arch/x86/cpu/defences.c arch/x86/cpu/weaknesses.c
