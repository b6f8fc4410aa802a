# What a program needs that includes mm_world.h.

MM_WORLD_HELPERS := fake_hw.c mm_world.c mm_model.c mm_stand_ins.c
MM_WORLD_SOURCES := $(patsubst $(ROOT)/xen/%,%,$(wildcard $(ROOT)/xen/arch/x86/mm/*.c \
		$(ROOT)/xen/arch/x86/tlb/*.c)) \
	$(addprefix arch/x86/xpti/,domain.c flush.c policy.c settings.c shadow.c window.c) \
	$(addprefix arch/x86/pv/,memory_op.c mmu.c table_write.c this_cpu.c) \
	arch/x86/entry/page.c common/heap.c common/lock.c common/objects.c lib/options.c \
	lib/string.c

# With these, and channel_stand_ins.c, its guests can have real grants and events.
CHANNEL_SOURCES := $(patsubst $(ROOT)/xen/%,%,$(wildcard $(ROOT)/xen/common/event*.c \
	$(ROOT)/xen/common/grant*.c)) lib/format.c
