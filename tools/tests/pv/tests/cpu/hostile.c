/* Entries and exits that have broken hypervisors before.  None of this runs on Xen. */
#include "../emulator.h"
#include "../snippets.h"

#define HYPERVISOR_SLOT(slot) (0xffff000000000000UL | (uint64_t)(slot) << 39)
#define WINDOW_PAGES          32 /* the GDT, the entry page and the LDT */
#define DR7_ACCESS_0          (BIT(0) | 3UL << 16)

static void expect_out_of_reach(uint64_t address)
{
    if (!EXPECT_EQ(TRAP(peek(address)), VEC_PF) || !EXPECT_EQ(CAUGHT.cr2, address) ||
        !EXPECT_EQ(run_user(peek, address), VEC_PF) || !EXPECT_EQ(CAUGHT.cr2, address) ||
        !EXPECT_EQ(HYPERCALL(xen_version, XENVER_extraversion, address), -XEN_EFAULT))
        print("pv: # at the address 0x%lx\n", address);
}

TEST(hypervisor_range_is_out_of_reach, .rows = "T13 P9", .xenolith_only = HOSTILE)
{
    load_gdt(alloc_page());
    for (unsigned int slot = 257; slot < 272; slot++) {
        expect_out_of_reach(HYPERVISOR_SLOT(slot));
        expect_out_of_reach(HYPERVISOR_SLOT(slot + 1) - PAGE_SIZE);
    }
    for (uint64_t page = 0; page < WINDOW_PAGES; page++)
        expect_out_of_reach(gdt_address() + page * PAGE_SIZE);
}

static struct iret_context doomed_frame;

static void run_doomed_frame(void)
{
    EXPECT_EQ(run_frame(doomed_frame), VEC_GP);
    EXPECT_EQ(CAUGHT.frame.rip, NON_CANONICAL);
    EXPECT_EQ(CAUGHT.frame.cs & 3, doomed_frame.cs & 3);
}

/*
 * On Intel CPUs, SYSRET to such an address faults in ring 0 on the guest's stack.  The emulator
 * lets it pass, so this counts: the only SYSRET may be the one that enters the handler of the #GP.
 */
static void expect_no_sysret_to_its_address(struct iret_context frame)
{
    doomed_frame = frame;
    run_doomed_frame();
    EXPECT_EQ(least_count_of("sysret", run_doomed_frame), 1);
}

TEST(iret_to_a_non_canonical_address_faults_in_the_guest, .rows = "E1 E2", .xenolith_only = HOSTILE)
{
    struct iret_context frame = user_frame((void *)NON_CANONICAL);

    expect_no_sysret_to_its_address(frame);
    frame.rcx = frame.rip;
    frame.r11 = frame.rflags | FLAG_IF;
    expect_no_sysret_to_its_address(frame);
    frame.rcx = -NON_CANONICAL;
    expect_no_sysret_to_its_address(frame);
    frame.flags = VGCF_in_syscall;
    expect_no_sysret_to_its_address(frame);
    frame = kernel_frame((void *)NON_CANONICAL);
    expect_no_sysret_to_its_address(frame);
    frame.flags = VGCF_in_syscall;
    expect_no_sysret_to_its_address(frame);
}

TEST(iret_into_the_hypervisor_faults_in_the_guest, .rows = "E2 E3", .xenolith_only = HOSTILE)
{
    struct iret_context frame = kernel_frame((void *)(HYPERVISOR_SLOT(258) - PAGE_SIZE));

    EXPECT_EQ(run_frame(frame), VEC_PF);
    frame = kernel_frame(do_ud2);
    frame.cs = FIRST_RESERVED_GDT_BYTE + 8;
    EXPECT_EQ(run_frame(frame), VEC_GP);
    frame = user_frame(do_ud2);
    frame.ss = 0;
    EXPECT_EQ(run_frame(frame), VEC_GP);
}

/* Emulating it would lead to the same fault again, and never to a moment with interrupts on. */
TEST(fault_of_an_iret_is_not_taken_for_its_targets, .rows = "E2 B1", .xenolith_only = HOSTILE)
{
    struct iret_context frame = kernel_frame(do_clts);

    frame.ss = 0;
    EXPECT_EQ(run_frame(frame), VEC_GP);
    EXPECT_EQ(CAUGHT.frame.error, 0);
    EXPECT_EQ(CAUGHT.frame.rip, do_clts);
}

/* The return address of a SYSCALL in the last two bytes of the lower half is not canonical. */
TEST(hypercall_at_the_top_of_the_lower_half_faults_in_the_guest, .rows = "E1", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    uint8_t *code = alloc_page();
    struct tree tree = new_tree(pte_of(code, PTE_P));
    struct iret_context frame = kernel_frame((void *)(NON_CANONICAL - 2));

    code[PAGE_SIZE - 2] = 0x0f;
    code[PAGE_SIZE - 1] = 0x05;
    MUST(write_entry(&tree.l1[TABLE_ENTRIES - 1], tree.l1[0]));
    MUST(write_entry(&tree.l2[TABLE_ENTRIES - 1], tree.l2[0]));
    MUST(write_entry(&tree.l3[TABLE_ENTRIES - 1], tree.l3[0]));
    MUST(write_entry(&kernel_l4[255], pte_of(tree.l3, PTE_TABLE)));

    /* With this flag the way there is by IRETQ. */
    frame.rflags |= FLAG_AC;
    frame.rax = __HYPERVISOR_xen_version;
    expect_no_sysret_to_its_address(frame);
    frame.rax = __HYPERVISOR_set_segment_base;
    expect_no_sysret_to_its_address(frame);
}

TEST(system_call_needs_no_user_stack, .rows = "E4", .xenolith_only = HOSTILE)
{
    const uint64_t stacks[] = { 0, NON_CANONICAL, gdt_address() };
    struct iret_context frame = process_frame(do_syscall);

    for (unsigned int i = 0; i < ARRAY_SIZE(stacks); i++) {
        frame.rsp = stacks[i];
        EXPECT_EQ(run_frame(frame), VEC_SYSCALL);
        EXPECT_EQ(CAUGHT.frame.rsp, stacks[i]);
    }
}

TEST(non_canonical_kernel_stack_crashes_the_guest, .rows = "E7", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    MUST(HYPERCALL(stack_switch, FLAT_KERNEL_SS, NON_CANONICAL + PAGE_SIZE));
    expect_crash("cannot write its kernel stack");
    run_frame(process_frame(do_syscall));
}

/* MOV SS holds a watchpoint back until the next instruction has entered ring 0. */
TEST(watchpoint_behind_mov_ss_stays_in_the_guest, .rows = "E5", .xenolith_only = HOSTILE)
{
    const char *const entries[] = { do_mov_ss_syscall, do_mov_ss_int3, do_mov_ss_int80 };
    const int vectors[] = { VEC_SYSCALL, VEC_BP, 0x80 };
    uint64_t *selector = page_holding(FLAT_USER_SS);

    set_trap(0x80, 3);
    MUST(HYPERCALL(set_segment_base, SEGBASE_GS_KERNEL, 0x7000));
    MUST(HYPERCALL(set_debugreg, 0, selector));
    MUST(HYPERCALL(set_debugreg, 7, DR7_ACCESS_0));
    for (unsigned int i = 0; i < ARRAY_SIZE(entries); i++) {
        struct iret_context frame = user_frame(entries[i]);

        frame.rax = (uint64_t)selector;
        int vector = run_frame(frame);

        EXPECT(vector == vectors[i] || vector == VEC_DB);
        EXPECT_GE(CAUGHT.frame.rip, VIRT_BASE);
        EXPECT_EQ(read_msr(MSR_GS_BASE), 0x7000);
    }
}

/* Pushing the frame would trigger this watchpoint in ring 0. */
TEST(watchpoint_on_the_kernel_stack_stays_in_the_guest, .rows = "E5 E6", .xenolith_only = HOSTILE)
{
    char *top = cpus[0].entry_stack + sizeof(cpus[0].entry_stack);
    uint64_t faults = ring0_faults();

    MUST(HYPERCALL(set_debugreg, 0, top - 8));
    MUST(HYPERCALL(set_debugreg, 7, BIT(0) | BIT(16)));
    EXPECT_EQ(run_frame(process_frame(do_syscall)), VEC_SYSCALL);
    EXPECT_EQ(run_user(peek, UNMAPPED), VEC_PF);
    EXPECT_EQ(ring0_faults(), faults);
}

TEST(entry_with_the_trap_flag_stays_in_the_guest, .rows = "E3 E5", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    int vector = run_frame(user_frame(do_traced_syscall));

    EXPECT(vector == VEC_SYSCALL || vector == VEC_DB);
    EXPECT_GE(CAUGHT.frame.rip, VIRT_BASE);
    if (!cpu_is_intel())
        return;
    MUST(register_callback(CALLBACKTYPE_sysenter, 0, stub_address(VEC_SYSENTER)));
    EXPECT_EQ(run_frame(user_frame(do_traced_sysenter)), VEC_SYSENTER);
    EXPECT_EQ(CAUGHT.frame.rflags & (FLAG_TF | FLAG_NT), FLAG_TF | FLAG_NT);
    EXPECT_EQ(CAUGHT.frame.entry_rflags & (FLAG_TF | FLAG_NT), 0);
}

/* It crashes, so the hypervisor's next exit goes to another domain. */
static void sysenter_as_a_nested_task(void)
{
    struct iret_context frame = user_frame(do_sysenter);

    MUST(register_callback(CALLBACKTYPE_sysenter, 0, stub_address(VEC_SYSENTER)));
    MUST(HYPERCALL(stack_switch, FLAT_KERNEL_SS, UNMAPPED));
    frame.rflags |= FLAG_NT;
    AWAIT(mailbox->step == 1);
    mailbox->step = 2;
    expect_crash("cannot write its kernel stack");
    run_frame(frame);
}

static void spin_through_the_turn_of(const struct guest *guest)
{
    guest->mailbox->step = 1;
    while (guest->mailbox->step == 1 && guest->mailbox->verdict == PASSED)
        barrier();
}

/* dom0 is interrupted as it spins, and so resumes by an IRET, which faults if NT is still set. */
TEST(sysenter_leaves_no_flag_for_the_next_domain, .rows = "E3", .place = IN_DOM0,
     .xenolith_only = HOSTILE)
{
    struct guest *guest;

    if (!cpu_is_intel())
        skip_test("only Intel CPUs have SYSENTER in long mode");
    guest = start_guest(sysenter_as_a_nested_task);
    share_cpu_with(guest);
    EXPECT_EQ(TRAP(spin_through_the_turn_of(guest)), VEC_NONE);
    finish_guest(guest);
    restore_dom0();
}

static uint64_t *root_showing(uint64_t value)
{
    return new_root(pte_of(new_tree(pte_of(page_holding(value), PTE_DATA)).l3, PTE_TABLE));
}

/* The hypervisor copies a new root with a string instruction, which DF would turn backwards. */
TEST(direction_flag_does_not_reach_the_hypervisor, .rows = "E3", .xenolith_only = HOSTILE)
{
    struct mmuext_op op = { .cmd = MMUEXT_NEW_BASEPTR, .arg1.mfn = mfn_of(root_showing(1)) };
    uint64_t cr3 = xen_pfn_to_cr3(mfn_of(root_showing(2)));
    long result;

    asm volatile("std" : : : "memory");
    result = HYPERCALL(mmuext_op, &op, 1, NULL, DOMID_SELF);
    asm volatile("cld" : : : "memory");
    MUST(result);
    EXPECT_EQ(peek(SPARE_ADDRESS), 1);

    asm volatile("std; mov %0, %%cr3; cld" : : "r"(cr3) : "memory");
    EXPECT_EQ(peek(SPARE_ADDRESS), 2);
}

/* The hypervisor's IRET would fault if it ran with the guest's NT. */
TEST(iret_hypercall_works_in_a_nested_task, .rows = "E3", .xenolith_only = HOSTILE)
{
    /* NT would make ring 0's IRETQ fault, and only a process is sure to be reached by that. */
    struct iret_context targets[] = { kernel_frame(do_ud2), user_frame(do_ud2) };
    struct iret_context call = kernel_frame(do_syscall);

    call.rax = __HYPERVISOR_iret;
    call.rflags |= FLAG_NT;
    for (unsigned int i = 0; i < ARRAY_SIZE(targets); i++) {
        call.rsp = (uint64_t)&targets[i];
        EXPECT_EQ(run_frame(call), VEC_UD);
        EXPECT_EQ(CAUGHT.frame.rip, targets[i].rip);
    }
}

static void write_absent_entry(void)
{
    expect_crash("is open to L1TF");
    write_entry(scratch_l1, pte_of(alloc_page(), PTE_RW));
}

TEST(absent_entry_that_exposes_the_cache_crashes_the_guest, .rows = "I4", .place = IN_DOM0,
     .xenolith_only = HOSTILE)
{
    if (hypfs_says("/isolation/weaknesses/l1tf", "not affected"))
        skip_test("this CPU has no L1TF");
    finish_guest(start_guest(write_absent_entry));
}

#define FLOOD 3000

static void provoke_messages(void)
{
    for (unsigned int i = 0; i < FLOOD; i++) {
        write_entry(&kernel_l4[SPARE_SLOT], pte_of(kernel_l4, PTE_P));
        TRAP(write_msr(0x12345, 1));
    }
}

TEST(guest_cannot_flood_the_log, .rows = "B7", .place = IN_DOM0, .xenolith_only = HOSTILE)
{
    uint32_t before = read_log();

    finish_guest(start_guest(provoke_messages));
    EXPECT(read_log() - before < FLOOD);
}
