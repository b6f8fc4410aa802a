/* Descriptor tables, selectors and segment bases. */
#include "test.h"
#include "../snippets.h"

#define CALL_GATE 0x0000ec0000081000UL
#define DESC_TSS  0x0000890000000067UL
#define DESC_LDT  0x0000820000000067UL

enum {
    CODE = 2,
    DATA,
    BASED,
    ABSENT,
    EMPTY
};

static uint64_t data_descriptor(uint32_t base)
{
    return DESC_DATA | (uint64_t)(base & 0xffffff) << 16 | (uint64_t)(base >> 24) << 56;
}

/* Its descriptors have DPL 0, as Linux's do.  BASED starts at SCRATCH(0). */
static uint64_t *new_descriptor_page(void)
{
    uint64_t *page = alloc_page();

    page[CODE] = DESC_CODE64 & ~DESC_DPL;
    page[DATA] = DESC_DATA & ~DESC_DPL;
    page[BASED] = data_descriptor(SCRATCH(0));
    page[ABSENT] = DESC_DATA & ~DESC_PRESENT;
    make_readonly(page);
    return page;
}

static uint64_t *use_gdt(void)
{
    uint64_t *gdt = new_descriptor_page();

    load_gdt(gdt);
    return gdt;
}

static uint64_t read_fs(uint64_t offset)
{
    asm volatile("mov %%fs:(%0), %0" : "+r"(offset) : : "memory");
    return offset;
}

static uint64_t read_gs(uint64_t offset)
{
    asm volatile("mov %%gs:(%0), %0" : "+r"(offset) : : "memory");
    return offset;
}

static uint64_t load_es(uint64_t selector)
{
    WRITE_REGISTER(es, selector);
    return 0;
}

static long set_base(unsigned int which, uint64_t base)
{
    return HYPERCALL(set_segment_base, which, base);
}

TEST(gdt_entries_are_raised_to_ring_3, .rows = "E10")
{
    uint64_t *gdt = use_gdt();
    struct iret_context frame = kernel_frame(do_ud2);

    EXPECT_EQ(gdt[CODE] & DESC_DPL, DESC_DPL);
    frame.cs = GDT_SELECTOR(CODE) & ~3;
    frame.ss = GDT_SELECTOR(DATA) & ~3;
    REQUIRE_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ((uint16_t)CAUGHT.frame.cs, frame.cs);
    EXPECT_EQ(CAUGHT.frame.ss, GDT_SELECTOR(DATA));
}

TEST(user_mode_runs_on_the_guests_selectors, .rows = "A1 A2")
{
    struct iret_context frame = user_frame(do_ud2);

    use_gdt();
    frame.cs = GDT_SELECTOR(CODE);
    frame.ss = GDT_SELECTOR(DATA);
    REQUIRE_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ((uint16_t)CAUGHT.frame.cs, frame.cs);
    EXPECT_EQ(CAUGHT.frame.ss, frame.ss);
    EXPECT_EQ(CAUGHT.entry_cs, FLAT_KERNEL_CS);
}

TEST(descriptor_frames_are_never_writable, .rows = "E10 P1")
{
    uint64_t *gdt = alloc_page(), frames[16] = { mfn_of(gdt) };

    EXPECT_EQ(HYPERCALL(set_gdt, frames, 16), -XEN_EINVAL);
    load_gdt(gdt);
    EXPECT_EQ(try_make_writable(gdt), -XEN_EBUSY);
    EXPECT_EQ(TRAP(poke((uint64_t)gdt, 0)), VEC_PF);
    EXPECT_EQ(HYPERCALL(set_gdt, frames, FIRST_RESERVED_GDT_ENTRY + 1), -XEN_EINVAL);
}

TEST(update_descriptor_checks_and_stores, .rows = "E10 P7")
{
    uint64_t *gdt = use_gdt(), entry = machine_address(&gdt[EMPTY]);

    EXPECT_EQ(TRAP(load_es(GDT_SELECTOR(EMPTY))), VEC_GP);
    EXPECT_EQ(CAUGHT.frame.error, EMPTY * 8);
    EXPECT_EQ(HYPERCALL(update_descriptor, entry, DESC_TSS), -XEN_EINVAL);
    EXPECT_EQ(HYPERCALL(update_descriptor, entry, DESC_LDT), -XEN_EINVAL);
    EXPECT_EQ(HYPERCALL(update_descriptor, entry + 4, DESC_DATA), -XEN_EINVAL);
    EXPECT_EQ(HYPERCALL(update_descriptor, machine_address(scratch_l1), DESC_DATA), -XEN_EINVAL);
    EXPECT_EQ(gdt[EMPTY], 0);
    MUST(HYPERCALL(update_descriptor, entry, DESC_DATA & ~DESC_DPL));
    EXPECT_EQ(TRAP(load_es(GDT_SELECTOR(EMPTY))), VEC_NONE);
}

TEST(call_gate_is_not_usable, .rows = "E10", .xenolith_only = HOSTILE)
{
    static const struct {
        uint32_t offset;
        uint16_t selector;
    } target = { 0, GDT_SELECTOR(EMPTY) };
    uint64_t *gdt = use_gdt();

    HYPERCALL(update_descriptor, machine_address(&gdt[EMPTY]), CALL_GATE);
    EXPECT_EQ(TRAP(asm volatile("lcall *%0" : : "m"(target))), VEC_GP);
}

TEST(unusable_selectors_fault_in_the_guest, .rows = "A7 E10")
{
    use_gdt();
    EXPECT_EQ(TRAP(load_es(GDT_SELECTOR(ABSENT))), VEC_NP);
    /* A page of the GDT that the guest did not supply, then the hypervisor's own part. */
    EXPECT_EQ(TRAP(load_es(GDT_SELECTOR(3 * TABLE_ENTRIES))), VEC_GP);
    EXPECT_EQ(run_user(load_es, GDT_SELECTOR(3 * TABLE_ENTRIES)), VEC_GP);
    EXPECT_EQ(TRAP(load_es(GDT_SELECTOR(FIRST_RESERVED_GDT_ENTRY + 1))), VEC_GP);
    EXPECT_EQ(TRAP(load_es(GDT_SELECTOR(FIRST_RESERVED_GDT_ENTRY + 2))), VEC_GP);
    EXPECT_EQ(TRAP(load_es(LDT_SELECTOR(DATA))), VEC_GP);
}

TEST(new_gdt_replaces_the_old_one, .rows = "A7 T5 F5")
{
    uint64_t no_frame = 0;

    use_gdt();
    load_es(GDT_SELECTOR(DATA));
    user_result(load_es, GDT_SELECTOR(DATA));
    load_es(0);
    load_gdt(alloc_page());
    EXPECT_EQ(TRAP(load_es(GDT_SELECTOR(DATA))), VEC_GP);
    EXPECT_EQ(run_user(load_es, GDT_SELECTOR(DATA)), VEC_GP);

    use_gdt();
    MUST(HYPERCALL(set_gdt, &no_frame, 0));
    EXPECT_EQ(TRAP(load_es(GDT_SELECTOR(DATA))), VEC_GP);
}

/* No page table changes meanwhile, so only the flush that the other root is owed makes it fresh. */
TEST(new_gdt_reaches_every_address_space, .rows = "A7 T4")
{
    uint64_t *other = new_root(0), *empty = alloc_page(), empty_frame = mfn_of(empty);

    MUST(pin(other, 4));
    load_gdt(empty);
    use_gdt();
    MUST(mmuext(MMUEXT_NEW_BASEPTR, mfn_of(other), 0));
    load_es(GDT_SELECTOR(DATA));
    load_es(0);
    MUST(mmuext(MMUEXT_NEW_BASEPTR, mfn_of(kernel_l4), 0));
    MUST(HYPERCALL(set_gdt, &empty_frame, TABLE_ENTRIES));
    MUST(mmuext(MMUEXT_NEW_BASEPTR, mfn_of(other), 0));
    EXPECT_EQ(TRAP(load_es(GDT_SELECTOR(DATA))), VEC_GP);
}

TEST(iret_to_bad_selectors_faults_in_the_guest, .rows = "E2")
{
    struct iret_context frame = user_frame(do_ud2);

    use_gdt();
    frame.cs = GDT_SELECTOR(EMPTY);
    EXPECT_EQ(run_frame(frame), VEC_GP);
    EXPECT_EQ(CAUGHT.frame.rip, do_ud2);
    EXPECT_EQ((uint16_t)CAUGHT.frame.cs, frame.cs);
    EXPECT_EQ(CAUGHT.frame.error, EMPTY * 8);

    frame = kernel_frame(do_ud2);
    frame.ss = GDT_SELECTOR(CODE);
    EXPECT_EQ(run_frame(frame), VEC_GP);
    EXPECT_EQ(CAUGHT.frame.cs & 3, 0);
    EXPECT_EQ(run_frame(user_frame(do_syscall)), VEC_SYSCALL);
}

#define SPOILT_ROUNDS 100

static uint64_t *shared_gdt;
static volatile uint64_t turns, faults, restores;

static void run_on_own_stack_segment(void)
{
    struct iret_context frame = kernel_frame(do_count_for_ever);

    load_gdt(shared_gdt);
    frame.ss = GDT_SELECTOR(DATA);
    while (faults < SPOILT_ROUNDS) {
        AWAIT(restores > faults);
        EXPECT_EQ(TRAP(iret_to(&frame, (uint64_t)&turns)), VEC_GP);
        faults++;
    }
}

/* Whatever interrupts the second vCPU next, its return finds the descriptor gone. */
TEST(descriptor_spoilt_under_a_running_vcpu_faults_in_the_guest, .rows = "E2", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    uint64_t entry;

    shared_gdt = use_gdt();
    entry = machine_address(&shared_gdt[DATA]);
    start_second_vcpu(run_on_own_stack_segment);
    while (restores < SPOILT_ROUNDS) {
        turns = 0;
        MUST(HYPERCALL(update_descriptor, entry, DESC_DATA));
        restores++;
        AWAIT(turns);
        MUST(HYPERCALL(update_descriptor, entry, 0));
        AWAIT(faults == restores);
    }
    join_second_vcpu();
}

static void use_ldt(const uint64_t *page)
{
    map(SCRATCH(8), pte_of(page, PTE_P));
    MUST(mmuext(MMUEXT_SET_LDT, KERNEL_SCRATCH(8), TABLE_ENTRIES));
}

TEST(ldt_page_is_mapped_on_demand, .rows = "A5 E10")
{
    uint64_t *ldt = new_descriptor_page();

    use_ldt(ldt);
    EXPECT_EQ(run_user(load_es, LDT_SELECTOR(DATA)), VEC_SYSCALL);
    EXPECT_EQ(READ_REGISTER(es), LDT_SELECTOR(DATA));
    EXPECT_EQ(try_make_writable(ldt), -XEN_EBUSY);
    EXPECT_EQ(TRAP(load_es(LDT_SELECTOR(TABLE_ENTRIES))), VEC_GP);

    load_es(0);
    MUST(mmuext(MMUEXT_SET_LDT, 0, 0));
    EXPECT_EQ(try_make_writable(ldt), 0);
    EXPECT_EQ(TRAP(load_es(LDT_SELECTOR(DATA))), VEC_GP);
}

TEST(ldt_ends_at_its_last_descriptor, .rows = "E10")
{
    MUST(mmuext(MMUEXT_SET_LDT, (uint64_t)new_descriptor_page(), DATA + 1));
    EXPECT_EQ(TRAP(load_es(LDT_SELECTOR(DATA))), VEC_NONE);
    EXPECT_EQ(TRAP(load_es(LDT_SELECTOR(BASED))), VEC_GP);
}

TEST(new_ldt_replaces_the_old_one, .rows = "E10")
{
    uint64_t *empty = alloc_page();

    make_readonly(empty);
    use_ldt(new_descriptor_page());
    load_es(LDT_SELECTOR(DATA));
    load_es(0);
    MUST(mmuext(MMUEXT_SET_LDT, (uint64_t)empty, TABLE_ENTRIES));
    EXPECT_EQ(TRAP(load_es(LDT_SELECTOR(DATA))), VEC_GP);
}

TEST(bad_ldt_faults_in_the_guest, .rows = "E10")
{
    uint64_t *writable = alloc_page();

    EXPECT_EQ(mmuext(MMUEXT_SET_LDT, SCRATCH(0) + 8, 1), -XEN_EINVAL);
    EXPECT_EQ(mmuext(MMUEXT_SET_LDT, SCRATCH(0), 8193), -XEN_EINVAL);
    MUST(mmuext(MMUEXT_SET_LDT, UNMAPPED, 16));
    EXPECT_EQ(TRAP(load_es(LDT_SELECTOR(DATA))), VEC_PF);
    EXPECT_EQ(CAUGHT.cr2, UNMAPPED + DATA * 8UL);

    writable[DATA] = DESC_DATA;
    use_ldt(writable);
    EXPECT_EQ(TRAP(load_es(LDT_SELECTOR(DATA))), DIFFERS(VEC_GP, VEC_PF));
}

TEST(iret_maps_the_ldt_that_it_needs, .rows = "E2 A7")
{
    struct iret_context frame = user_frame(do_ud2);

    use_ldt(new_descriptor_page());
    frame.cs = LDT_SELECTOR(CODE);
    frame.ss = LDT_SELECTOR(DATA);
    EXPECT_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ((uint16_t)CAUGHT.frame.cs, frame.cs);
}

TEST(each_mode_has_its_own_gs_base, .place = IN_BOTH)
{
    MUST(set_base(SEGBASE_FS, (uint64_t)page_holding(1)));
    MUST(set_base(SEGBASE_GS_KERNEL, (uint64_t)page_holding(2)));
    MUST(set_base(SEGBASE_GS_USER, (uint64_t)page_holding(3)));
    for (unsigned int round = 0; round < 2; round++) {
        EXPECT_EQ(read_fs(0), 1);
        EXPECT_EQ(user_result(read_fs, 0), 1);
        EXPECT_EQ(user_result(read_gs, 0), 3);
        EXPECT_EQ(read_gs(0), 2);
        EXPECT_EQ(run_user(peek, UNMAPPED), VEC_PF);
        EXPECT_EQ(read_gs(0), 2);
        EXPECT_EQ(run_frame(user_frame(do_ud2)), VEC_UD);
        EXPECT_EQ(run_frame(kernel_frame(do_ud2)), VEC_UD);
        EXPECT_EQ(read_gs(0), 2);
        sleep_for(MILLISECOND);
    }
}

TEST(base_msrs_are_emulated, .rows = "E9")
{
    static const uint32_t msrs[] = { MSR_FS_BASE, MSR_GS_BASE, MSR_SHADOW_GS };

    for (unsigned int i = 0; i < ARRAY_SIZE(msrs); i++) {
        uint64_t base = (uint64_t)page_holding(i);

        write_msr(msrs[i], base);
        EXPECT_EQ(read_msr(msrs[i]), base);
    }
    EXPECT_EQ(read_fs(0), 0);
    EXPECT_EQ(read_gs(0), 1);
    EXPECT_EQ(user_result(read_gs, 0), 2);
}

TEST(segment_bases_must_be_canonical, .rows = "E1")
{
    MUST(set_base(SEGBASE_FS, 0x1000));
    for (unsigned int which = SEGBASE_FS; which <= SEGBASE_GS_KERNEL; which++)
        EXPECT_EQ(set_base(which, NON_CANONICAL), -XEN_EINVAL);
    EXPECT_EQ(set_base(4, 0), -XEN_EINVAL);
    EXPECT_EQ(TRAP(write_msr(MSR_FS_BASE, NON_CANONICAL)), VEC_GP);
    EXPECT_EQ(TRAP(write_msr(MSR_GS_BASE, NON_CANONICAL)), VEC_GP);
    EXPECT_EQ(TRAP(write_msr(MSR_SHADOW_GS, NON_CANONICAL)), VEC_GP);
    EXPECT_EQ(read_msr(MSR_FS_BASE), 0x1000);
}

TEST(user_gs_selector_brings_its_base, .rows = "A7")
{
    map(SCRATCH(0), pte_of(page_holding(4), PTE_DATA));
    use_gdt();
    use_ldt(new_descriptor_page());
    MUST(set_base(SEGBASE_GS_KERNEL, (uint64_t)page_holding(2)));

    MUST(set_base(SEGBASE_GS_USER_SEL, GDT_SELECTOR(BASED)));
    EXPECT_EQ(READ_REGISTER(gs), GDT_SELECTOR(BASED));
    EXPECT_EQ(user_result(read_gs, 0), 4);

    MUST(set_base(SEGBASE_GS_USER, 0));
    MUST(set_base(SEGBASE_GS_USER_SEL, LDT_SELECTOR(BASED)));
    EXPECT_EQ(READ_REGISTER(gs), LDT_SELECTOR(BASED));
    EXPECT_EQ(read_msr(MSR_SHADOW_GS), SCRATCH(0));
    EXPECT_EQ(read_gs(0), 2);
}

TEST(base_set_after_a_selector_wins, .rows = "A7")
{
    struct multicall_entry calls[] = {
        { .op = __HYPERVISOR_set_segment_base,
          .args = { SEGBASE_GS_USER_SEL, GDT_SELECTOR(BASED) } },
        { .op = __HYPERVISOR_set_segment_base,
          .args = { SEGBASE_GS_USER, (uint64_t)page_holding(9) } },
    };

    use_gdt();
    MUST(HYPERCALL(multicall, calls, ARRAY_SIZE(calls)));
    EXPECT_EQ(READ_REGISTER(gs), GDT_SELECTOR(BASED));
    EXPECT_EQ(user_result(read_gs, 0), 9);
}

TEST(bad_user_gs_selector_becomes_null, .rows = "A7")
{
    static const uint16_t selectors[] = { GDT_SELECTOR(EMPTY), GDT_SELECTOR(ABSENT),
                                          LDT_SELECTOR(1), GDT_SELECTOR(3 * TABLE_ENTRIES) };

    use_gdt();
    MUST(set_base(SEGBASE_GS_KERNEL, (uint64_t)page_holding(2)));
    for (unsigned int i = 0; i < ARRAY_SIZE(selectors); i++) {
        MUST(set_base(SEGBASE_GS_USER_SEL, GDT_SELECTOR(DATA)));
        EXPECT_EQ(set_base(SEGBASE_GS_USER_SEL, selectors[i]), 0);
        EXPECT_EQ(READ_REGISTER(gs), 0);
        EXPECT_EQ(read_gs(0), 2);
    }
}

static bool note_failsafe(struct trap_frame *frame)
{
    /* A second callback would find no hook, and fail the test. */
    this_cpu()->hook = NULL;
    mailbox->value[0] = frame->vector;
    return frame->vector == VEC_FAILSAFE;
}

static void note_selectors(void)
{
    mailbox->value[1] = READ_REGISTER(ds);
    mailbox->value[2] = READ_REGISTER(es);
}

TEST(failed_segment_reload_calls_the_failsafe, .rows = "E2", .place = IN_DOMU)
{
    struct vcpu_guest_context context;

    fill_context(&context, note_selectors);
    context.user_regs.ds = FLAT_USER_DS32;
    context.user_regs.es = GDT_SELECTOR(EMPTY);
    context.gdt_frames[0] = mfn_of(new_descriptor_page());
    context.gdt_ents = TABLE_ENTRIES;
    cpus[1].hook = note_failsafe;
    start_context(&context);
    join_second_vcpu();
    EXPECT_EQ(mailbox->value[0], VEC_FAILSAFE);
    EXPECT_EQ(failsafe_selectors[0], FLAT_USER_DS32);
    EXPECT_EQ(failsafe_selectors[1], GDT_SELECTOR(EMPTY));
    EXPECT_EQ(mailbox->value[1], FLAT_USER_DS32);
    EXPECT_EQ(mailbox->value[2], 0);
}
