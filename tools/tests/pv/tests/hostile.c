/* Entries and exits that have broken hypervisors before.  None of this runs on Xen. */
#include "test.h"
#include "snippets.h"

#define HYPERVISOR_SLOT(slot) (0xffff000000000000UL | (uint64_t)(slot) << 39)
#define DR7_ACCESS_0          (BIT(0) | 3UL << 16)

/* The GDT is mapped at all times, and the hypervisor writes to the page before it. */
static uint64_t gdt_address(void)
{
    struct __attribute__((packed)) {
        uint16_t limit;
        uint64_t base;
    } pointer;

    asm volatile("sgdt %0" : "=m"(pointer));
    return pointer.base;
}

static void expect_out_of_reach(uint64_t address)
{
    if (!EXPECT_EQ(TRAP(peek(address)), VEC_PF) || !EXPECT_EQ(run_user(peek, address), VEC_PF) ||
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
    expect_out_of_reach(gdt_address());
    expect_out_of_reach(gdt_address() + FIRST_RESERVED_GDT_BYTE);
}

TEST(iret_to_a_non_canonical_address_faults_in_the_guest, .rows = "E1 E2", .xenolith_only = HOSTILE)
{
    struct iret_context frames[] = { user_frame(0), user_frame(0), kernel_frame(0) };

    frames[1].flags = VGCF_in_syscall;
    for (unsigned int i = 0; i < ARRAY_SIZE(frames); i++) {
        frames[i].rip = NON_CANONICAL;
        EXPECT_EQ(run_frame(frames[i]), VEC_GP);
        EXPECT_EQ(CAUGHT.frame.rip, NON_CANONICAL);
        EXPECT_EQ(CAUGHT.frame.cs & 3, frames[i].cs & 3);
    }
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
TEST(fault_of_an_iret_is_not_taken_for_its_targets, .rows = "E2 L1", .xenolith_only = HOSTILE)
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

    frame.rax = __HYPERVISOR_xen_version;
    EXPECT_EQ(run_frame(frame), VEC_GP);
    frame.rax = __HYPERVISOR_set_segment_base;
    EXPECT_EQ(run_frame(frame), VEC_GP);
}

TEST(system_call_needs_no_user_stack, .rows = "E4", .xenolith_only = HOSTILE)
{
    const uint64_t stacks[] = { 0, NON_CANONICAL, gdt_address() };
    struct iret_context frame = user_frame(do_syscall);

    for (unsigned int i = 0; i < ARRAY_SIZE(stacks); i++) {
        frame.rsp = stacks[i];
        EXPECT_EQ(run_frame(frame), VEC_SYSCALL);
        EXPECT_EQ(CAUGHT.frame.rsp, stacks[i]);
    }
}

/* The hypervisor may refuse such a stack at once, or crash the guest when it is needed. */
static void use_kernel_stack(uint64_t stack)
{
    if (HYPERCALL(stack_switch, FLAT_KERNEL_SS, stack) == 0)
        expect_crash();
    EXPECT_EQ(run_frame(user_frame(do_syscall)), VEC_SYSCALL);
}

TEST(kernel_stack_in_the_hypervisor_is_never_written, .rows = "E7 P9", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    use_kernel_stack(HYPERVISOR_SLOT(258) + PAGE_SIZE / 2);
}

TEST(kernel_stack_just_above_the_hypervisor_is_never_written, .rows = "E7 P9", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    MUST(write_entry(&kernel_l4[272],
                     pte_of(new_tree(pte_of(alloc_page(), PTE_DATA)).l3, PTE_TABLE)));
    use_kernel_stack(HYPERVISOR_VIRT_END + 16);
}

TEST(non_canonical_kernel_stack_is_never_written, .rows = "E7", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    use_kernel_stack(NON_CANONICAL + PAGE_SIZE);
}

TEST(iret_frame_in_the_hypervisor_crashes_the_guest, .rows = "E7 P9", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    struct iret_context frame = kernel_frame(do_syscall);

    frame.rax = __HYPERVISOR_iret;
    frame.rsp = gdt_address() + FIRST_RESERVED_GDT_BYTE;
    expect_crash();
    run_frame(frame);
}

TEST(fast_flush_reads_no_hypervisor_memory, .rows = "P9", .xenolith_only = HOSTILE)
{
    const uint64_t pointers[] = { gdt_address(),
                                  HYPERVISOR_SLOT(258),
                                  HYPERVISOR_SLOT(259),
                                  HYPERVISOR_VIRT_END - 8,
                                  NON_CANONICAL - 8,
                                  UNMAPPED,
                                  -8UL };

    for (unsigned int i = 0; i < ARRAY_SIZE(pointers); i++)
        EXPECT_EQ(HYPERCALL(mmuext_op, pointers[i], 1, NULL, DOMID_SELF), -XEN_EFAULT);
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

    MUST(HYPERCALL(set_debugreg, 0, top - 8));
    MUST(HYPERCALL(set_debugreg, 7, BIT(0) | BIT(16)));
    EXPECT_EQ(run_frame(user_frame(do_syscall)), VEC_SYSCALL);
    EXPECT_EQ(run_user(peek, UNMAPPED), VEC_PF);
}

TEST(entry_with_the_trap_flag_stays_in_the_guest, .rows = "E3 E5", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    struct cpuid vendor = emulated_cpuid(0, 0);
    int vector = run_frame(user_frame(do_traced_syscall));

    EXPECT(vector == VEC_SYSCALL || vector == VEC_DB);
    EXPECT_GE(CAUGHT.frame.rip, VIRT_BASE);
    if (memcmp(&vendor.ebx, "Genu", 4))
        return;
    MUST(register_callback(CALLBACKTYPE_sysenter, 0, stub_address(VEC_SYSENTER)));
    EXPECT_EQ(run_frame(user_frame(do_traced_sysenter)), VEC_SYSENTER);
    EXPECT_EQ(CAUGHT.frame.entry_rflags & (FLAG_TF | FLAG_NT), 0);
}

TEST(absent_entry_that_exposes_the_cache_crashes_the_guest, .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    struct cpuid vendor = emulated_cpuid(0, 0);

    if (memcmp(&vendor.ebx, "Genu", 4))
        skip_test("only Intel CPUs have L1TF");
    expect_crash();
    write_entry(scratch_l1, pte_of(alloc_page(), PTE_RW));
}

#define FLOOD 3000

static void provoke_messages(void)
{
    for (unsigned int i = 0; i < FLOOD; i++) {
        write_entry(&kernel_l4[SPARE_SLOT], pte_of(kernel_l4, PTE_P));
        TRAP(write_msr(0x12345, 1));
    }
}

/* Gives how many bytes the hypervisor has logged so far. */
static uint32_t log_position(void)
{
    static char text[PAGE_SIZE];
    struct xen_sysctl op = { .u.readconsole = { .incremental = 1, .buffer.p = text } };

    do {
        op.u.readconsole.count = sizeof(text);
        MUST(sysctl(XEN_SYSCTL_readconsole, &op));
    } while (op.u.readconsole.count);
    return op.u.readconsole.index;
}

TEST(guest_cannot_flood_the_log, .rows = "L7", .place = IN_DOM0, .xenolith_only = HOSTILE)
{
    uint32_t before = log_position();

    finish_guest(start_guest(provoke_messages));
    EXPECT(log_position() - before < FLOOD);
}
