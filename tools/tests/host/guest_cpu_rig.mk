GUEST_CPU_SOURCES := lib/options.c lib/string.c \
	$(patsubst $(ROOT)/xen/%,%,$(wildcard $(ROOT)/xen/arch/x86/pv/cpu/*.c)) \
	$(addprefix arch/x86/pv/emulate/,decode.c fetch.c port_io.c privileged.c) \
	$(addprefix arch/x86/pv/hypercall/,physdev_op.c stub_page.c) \
	$(addprefix arch/x86/cpu/,cpuid_table.c defences.c features.c spec_ctrl_option.c weaknesses.c)
