# What a program needs that includes mm_world.h.

MM_WORLD_HELPERS := fake_hw.c mm_world.c mm_model.c mm_stand_ins.c
MM_WORLD_SOURCES := $(patsubst $(ROOT)/xen/%,%,$(wildcard $(ROOT)/xen/arch/x86/mm/*.c \
		$(ROOT)/xen/arch/x86/mm/dirty/*.c $(ROOT)/xen/arch/x86/tlb/*.c)) \
	arch/x86/xpti/vcpu_roots.c arch/x86/xpti/flush.c arch/x86/xpti/isolation_policy.c arch/x86/xpti/settings.c arch/x86/xpti/reuse.c arch/x86/space/page_tables.c arch/x86/space/small_map.c arch/x86/xpti/shadow.c arch/x86/xpti/window.c \
	$(addprefix arch/x86/pv/hypercall/memory_,op.c extents.c maps.c) \
	 arch/x86/pv/hypercall/mmu.c arch/x86/pv/emulate/table_write.c \
	arch/x86/pv/emulate/decode.c arch/x86/cpu/weaknesses.c common/work.c \
	arch/x86/entry/page.c common/mem/heap.c common/mem/free_blocks.c common/lock.c common/mem/objects.c lib/options.c \
	lib/string.c

# With these, and channel_stand_ins.c, its guests can have real grants and events.
CHANNEL_SOURCES := $(filter-out %/vcpu_timers.c,$(patsubst $(ROOT)/xen/%,%, \
	$(wildcard $(ROOT)/xen/common/event/*.c $(ROOT)/xen/common/grant/*.c))) lib/format.c
