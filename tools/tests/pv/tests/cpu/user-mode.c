/* Guest user mode: system calls of each kind, faults, and the ways back. */
#include "test.h"
#include "../snippets.h"

#define SYSCALL_LENGTH 2

static struct iret_context frame32(const char *code)
{
    struct iret_context frame = user_frame((void *)(SCRATCH(0) + (code - page32)));

    map(SCRATCH(0), pte_of(page32, PTE_P | PTE_U));
    frame.cs = FLAT_USER_CS32;
    frame.rsp = 0x12340;
    return frame;
}

TEST(syscall_reaches_its_callback, .rows = "A1")
{
    struct iret_context frame = process_frame(do_syscall);

    frame.rflags |= FLAG_CF;
    frame.rax = __HYPERVISOR_xen_version;
    REQUIRE_EQ(run_frame(frame), VEC_SYSCALL);
    EXPECT_EQ(CAUGHT.frame.rax, frame.rax);
    EXPECT_EQ(CAUGHT.frame.rip, do_syscall + SYSCALL_LENGTH);
    EXPECT_EQ(CAUGHT.frame.rcx, do_syscall + SYSCALL_LENGTH);
    EXPECT_EQ(CAUGHT.frame.r11, frame.rflags);
    EXPECT_EQ(CAUGHT.frame.cs, FLAT_USER_CS64);
    EXPECT_EQ(CAUGHT.frame.rflags, frame.rflags);
    EXPECT_EQ(CAUGHT.frame.rsp, frame.rsp);
    EXPECT_EQ(CAUGHT.frame.ss, FLAT_USER_SS);
    EXPECT_EQ(CAUGHT.frame_end, cpus[0].entry_stack + sizeof(cpus[0].entry_stack));
    EXPECT_EQ(CAUGHT.entry_mask, 1);
}

TEST(syscall_frame_holds_the_old_upcall_mask, .rows = "A1")
{
    REQUIRE_EQ(run_frame(user_frame(do_syscall)), VEC_SYSCALL);
    EXPECT_EQ(CAUGHT.frame.cs, BIT(32) | FLAT_USER_CS64);
    EXPECT_EQ(CAUGHT.frame.rflags & FLAG_IF, 0);
    REQUIRE_EQ(run_frame(user_frame((void *)UNMAPPED)), VEC_PF);
    EXPECT_EQ(CAUGHT.frame.cs, BIT(32) | FLAT_USER_CS64);
}

TEST(syscall_callback_may_leave_events_unmasked, .rows = "A1")
{
    struct iret_context frame = process_frame(do_syscall);

    MUST(register_callback(CALLBACKTYPE_syscall, 0, stub_address(VEC_SYSCALL)));
    REQUIRE_EQ(run_frame(frame), VEC_SYSCALL);
    EXPECT_EQ(CAUGHT.entry_mask, 0);
}

TEST(syscall_callback_starts_with_clean_flags, .rows = "A1 E3")
{
    struct iret_context frame = process_frame(do_syscall);

    frame.rflags |= FLAG_DF | FLAG_NT | FLAG_AC;
    REQUIRE_EQ(run_frame(frame), VEC_SYSCALL);
    EXPECT_EQ(CAUGHT.frame.rflags & (FLAG_DF | FLAG_NT | FLAG_AC), FLAG_DF | FLAG_NT | FLAG_AC);
    EXPECT_EQ(CAUGHT.frame.entry_rflags & (FLAG_NT | FLAG_AC | FLAG_TF | FLAG_IF), FLAG_IF);
    EXPECT_EQ(CAUGHT.frame.entry_rflags & FLAG_DF, DIFFERS(0, FLAG_DF));
    EXPECT_EQ(CAUGHT.entry_cs, FLAT_KERNEL_CS);
    EXPECT_EQ(CAUGHT.entry_ss, FLAT_KERNEL_SS);
}

static bool resume_once(struct trap_frame *frame)
{
    this_cpu()->hook = NULL;
    return frame->vector == VEC_SYSCALL;
}

TEST(registers_survive_a_syscall_and_its_iret, .rows = "A1 A2 I3")
{
    const uint64_t *registers = &CAUGHT.frame.r15;

    this_cpu()->hook = resume_once;
    REQUIRE_EQ(run_frame(process_frame(do_fill_registers)), VEC_SYSCALL);
    for (unsigned int i = 0; &registers[i] <= &CAUGHT.frame.rax; i++)
        if (&registers[i] != &CAUGHT.frame.rcx && &registers[i] != &CAUGHT.frame.r11)
            EXPECT_EQ(registers[i], 0x0101010101010101UL * (i + 1));
}

TEST(iret_to_user_mode_restores_rcx_and_r11, .rows = "A2")
{
    struct iret_context frame = user_frame(do_ud2);

    frame.rcx = 0xcccc;
    frame.r11 = 0x1111;
    REQUIRE_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ(CAUGHT.frame.rcx, 0xcccc);
    EXPECT_EQ(CAUGHT.frame.r11, 0x1111);
    EXPECT_EQ(CAUGHT.frame.cs & 3, 3);
}

TEST(iret_in_syscall_uses_the_flat_selectors, .rows = "A2")
{
    struct iret_context frame = user_frame(do_ud2);

    frame.flags = VGCF_in_syscall;
    frame.cs = GDT_SELECTOR(20);
    frame.ss = GDT_SELECTOR(21);
    frame.rax = 0xaaaa;
    REQUIRE_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ((uint16_t)CAUGHT.frame.cs, FLAT_USER_CS64);
    EXPECT_EQ(CAUGHT.frame.ss, FLAT_USER_SS);
    EXPECT_EQ(CAUGHT.frame.rax, 0xaaaa);
    EXPECT_EQ(CAUGHT.frame.rsp, frame.rsp);
}

TEST(trap_flag_steps_user_code, .rows = "A2")
{
    struct iret_context frame = user_frame(do_nops);

    frame.rflags |= FLAG_TF;
    REQUIRE_EQ(run_frame(frame), VEC_DB);
    EXPECT_EQ(CAUGHT.frame.rip, do_nops + 1);
}

static uint64_t store_zero(uint64_t address)
{
    poke(address, 0);
    return 0;
}

TEST(user_page_fault_has_the_user_bit, .rows = "A1 A3")
{
    REQUIRE_EQ(run_user(peek, UNMAPPED + 8), VEC_PF);
    EXPECT_EQ(CAUGHT.frame.error, PF_USER);
    EXPECT_EQ(CAUGHT.cr2, UNMAPPED + 8);
    EXPECT_EQ(CAUGHT.frame.cs, FLAT_USER_CS64);
    EXPECT_EQ(CAUGHT.frame_end, cpus[0].entry_stack + sizeof(cpus[0].entry_stack));

    map(SCRATCH(0), pte_of(alloc_page(), PTE_P | PTE_U));
    REQUIRE_EQ(run_user(store_zero, SCRATCH(0)), VEC_PF);
    EXPECT_EQ(CAUGHT.frame.error, PF_USER | PF_WRITE | PF_PRESENT);
    EXPECT_EQ(READ_REGISTER(cr2), SCRATCH(0));
}

TEST(user_page_fault_follows_the_trap_table, .rows = "A1")
{
    struct iret_context frame = user_frame((void *)UNMAPPED);

    frame.rflags |= FLAG_IF | FLAG_AC | FLAG_TF;
    frame.rcx = 0xcccc;
    frame.r11 = 0x1111;
    for (unsigned int masks = 0; masks <= 1; masks++) {
        set_trap(VEC_PF, masks * 4);
        REQUIRE_EQ(run_frame(frame), VEC_PF);
        EXPECT_EQ(CAUGHT.entry_mask, masks);
        EXPECT_EQ(CAUGHT.frame.entry_rflags & (FLAG_AC | FLAG_TF), 0);
        EXPECT_EQ(CAUGHT.frame.rcx, 0xcccc);
        EXPECT_EQ(CAUGHT.frame.r11, 0x1111);
    }
}

static bool map_on_demand(struct trap_frame *frame)
{
    if (frame->vector != VEC_PF)
        return false;
    map(this_cpu()->info->arch.cr2, pte_of(page_holding(77), PTE_P | PTE_U));
    return true;
}

TEST(user_access_is_retried_after_its_fault, .rows = "A2 A3")
{
    this_cpu()->hook = map_on_demand;
    EXPECT_EQ(user_result(peek, SCRATCH(3)), 77);
}

TEST(user_mode_cannot_read_what_the_kernel_just_read, .rows = "T6")
{
    map(SCRATCH(0), pte_of(page_holding(5), PTE_DATA));
    EXPECT_EQ(peek(KERNEL_SCRATCH(0)), 5);
    EXPECT_EQ(run_user(peek, KERNEL_SCRATCH(0)), VEC_PF);

    /* Asking for a global kernel page must not change that. */
    map(SCRATCH(0), pte_of(page_holding(6), PTE_DATA | PTE_G));
    MUST(mmuext(MMUEXT_TLB_FLUSH_LOCAL, 0, 0));
    EXPECT_EQ(peek(KERNEL_SCRATCH(0)), 6);
    EXPECT_EQ(run_user(peek, KERNEL_SCRATCH(0)), VEC_PF);
}

TEST(user_mode_cannot_read_the_m2p, .rows = "T13",
     .xenolith_only = "the ABI hides the M2P only under m2p_strict")
{
    uint64_t entry = (uint64_t)&machine_to_phys_mapping[mfn_of(image_start)];

    EXPECT_EQ(peek(entry), 0);
    EXPECT_EQ(run_user(peek, entry), VEC_PF);
}

TEST(frames_are_pushed_through_the_kernel_root, .rows = "A5")
{
    map(SCRATCH(0), pte_of(alloc_page(), PTE_DATA));
    MUST(HYPERCALL(stack_switch, FLAT_KERNEL_SS, KERNEL_SCRATCH(1) - 8));
    EXPECT_EQ(run_frame(process_frame(do_syscall)), VEC_SYSCALL);
    EXPECT_EQ(CAUGHT.frame_end, KERNEL_SCRATCH(1) - 16);
    EXPECT_EQ(run_frame(user_frame(do_ud2)), VEC_UD);
    EXPECT_EQ(CAUGHT.frame_end, KERNEL_SCRATCH(1) - 16);
    EXPECT_EQ(run_user(peek, UNMAPPED), VEC_PF);
    EXPECT_EQ(CAUGHT.frame_end, KERNEL_SCRATCH(1) - 16);
}

TEST(frames_may_cross_pages, .rows = "A1 A2")
{
    map(SCRATCH(1), pte_of(alloc_page(), PTE_DATA));
    map(SCRATCH(0), pte_of(alloc_page(), PTE_DATA));
    MUST(HYPERCALL(stack_switch, FLAT_KERNEL_SS, SCRATCH(1) + 32));
    this_cpu()->hook = resume_once;
    EXPECT_EQ(run_frame(process_frame(do_fill_registers)), VEC_SYSCALL);
    EXPECT_EQ(CAUGHT.frame.rax, 0x0f0f0f0f0f0f0f0f);
}

TEST(int_0x80_obeys_its_dpl, .rows = "A4 E4")
{
    set_trap(0x80, 3);
    EXPECT_EQ(run_frame(user_frame(do_int80)), 0x80);
    EXPECT_EQ(CAUGHT.frame.rip, do_int80 + 2);
    EXPECT_EQ(run_frame(kernel_frame(do_int80)), 0x80);
    set_trap(0x80, 1);
    EXPECT_EQ(run_frame(user_frame(do_int80)), DIFFERS(VEC_GP, 0x80));
    EXPECT_EQ(run_frame(kernel_frame(do_int80)), 0x80);
}

TEST(breakpoint_obeys_its_dpl_only_in_a_process, .rows = "A4", .xenolith_only = HOSTILE)
{
    set_trap(VEC_BP, 0);
    EXPECT_EQ(run_frame(kernel_frame(do_int3)), VEC_BP);
    EXPECT_EQ(run_frame(user_frame(do_int3)), VEC_GP);
    EXPECT_EQ(CAUGHT.frame.rip, do_int3);

    set_trap(0x80, 0);
    EXPECT_EQ(run_frame(kernel_frame(do_int80)), VEC_GP);
    EXPECT_EQ(CAUGHT.frame.rip, do_int80);
}

TEST(int_0x80_works_from_32_bit_code, .rows = "A4 E4")
{
    struct iret_context frame = frame32(do_int80_32);

    set_trap(0x80, 3);
    REQUIRE_EQ(run_frame(frame), 0x80);
    EXPECT_EQ((uint16_t)CAUGHT.frame.cs, FLAT_USER_CS32);
    EXPECT_EQ(CAUGHT.frame.rip, frame.rip + 2);
    EXPECT_EQ(CAUGHT.frame.rsp, frame.rsp);
    EXPECT_EQ(CAUGHT.entry_cs, FLAT_KERNEL_CS);
}

TEST(sysenter_reaches_its_callback, .rows = "A4 E3 E4")
{
    struct iret_context frame = frame32(do_sysenter_32);

    if (!cpu_is_intel())
        skip_test("only Intel CPUs have SYSENTER in long mode");
    MUST(register_callback(CALLBACKTYPE_sysenter, CALLBACKF_mask_events,
                           stub_address(VEC_SYSENTER)));
    frame.rax = 20;
    frame.rflags |= FLAG_IF | FLAG_AC;
    REQUIRE_EQ(run_frame(frame), VEC_SYSENTER);
    EXPECT_EQ(CAUGHT.frame.rax, 20);
    EXPECT_EQ(CAUGHT.frame.rip, 0);
    EXPECT_EQ(CAUGHT.frame.cs & 3, 3);
    EXPECT_EQ(CAUGHT.frame.rflags & FLAG_IF, FLAG_IF);
    EXPECT_EQ(CAUGHT.frame.entry_rflags & (FLAG_IF | FLAG_AC), FLAG_IF);
    EXPECT_EQ(CAUGHT.entry_mask, 1);
}

TEST(sysenter_without_a_callback_is_gp, .rows = "A4", .place = IN_DOMU)
{
    if (!cpu_is_intel())
        skip_test("only Intel CPUs have SYSENTER in long mode");
    EXPECT_EQ(run_frame(frame32(do_sysenter_32)), VEC_GP);
}

TEST(syscall_from_32_bit_code_has_its_own_callback, .rows = "A4 E4")
{
    struct iret_context frame = frame32(do_syscall_32);

    if (cpu_is_intel())
        skip_test("Intel CPUs have no SYSCALL in 32-bit code");
    MUST(register_callback(CALLBACKTYPE_syscall32, CALLBACKF_mask_events,
                           stub_address(VEC_SYSCALL32)));
    REQUIRE_EQ(run_frame(frame), VEC_SYSCALL32);
    EXPECT_EQ((uint16_t)CAUGHT.frame.cs, FLAT_USER_CS32);
    EXPECT_EQ(CAUGHT.frame.rip, frame.rip + SYSCALL_LENGTH);
    EXPECT_EQ(CAUGHT.frame.rsp, frame.rsp);
}

TEST(syscall_without_a_callback_is_ud, .rows = "E4")
{
    MUST(register_callback(CALLBACKTYPE_syscall, 0, 0));
    EXPECT_EQ(run_frame(process_frame(do_syscall)), VEC_UD);
    EXPECT_EQ(CAUGHT.frame.rip, do_syscall);
}

TEST(iret_without_a_user_root_crashes_the_guest, .rows = "E7", .place = IN_DOMU)
{
    MUST(mmuext(MMUEXT_NEW_USER_BASEPTR, 0, 0));
    expect_crash("without a user root");
    run_frame(process_frame(do_syscall));
}

static void run_a_process(void)
{
    expect_crash("without a user root");
    run_frame(process_frame(do_syscall));
}

TEST(new_vcpu_without_a_user_root_cannot_enter_user_mode, .rows = "E7", .place = IN_DOMU)
{
    struct vcpu_guest_context context;

    fill_context(&context, run_a_process);
    context.ctrlreg[1] = 0;
    start_context(&context);
    join_second_vcpu();
}

TEST(process_fault_without_a_handler_crashes_the_guest, .rows = "E7", .place = IN_DOMU)
{
    struct iret_context frame = process_frame((void *)UNMAPPED);

    MUST(HYPERCALL(set_trap_table, NULL));
    /* A jump to address 0 would end in the same crash, but on the kernel's stack. */
    frame.rsp = 0x5000;
    expect_crash("has no handler; its stack is at 0000000000005000");
    run_frame(frame);
}

TEST(syscall_on_an_unmapped_kernel_stack_crashes_the_guest, .rows = "E7", .place = IN_DOMU)
{
    MUST(HYPERCALL(stack_switch, FLAT_KERNEL_SS, UNMAPPED + 512));
    expect_crash("cannot write its kernel stack");
    run_frame(process_frame(do_syscall));
}

TEST(fault_on_a_read_only_kernel_stack_crashes_the_guest, .rows = "E7", .place = IN_DOMU)
{
    map(SCRATCH(0), pte_of(alloc_page(), PTE_P));
    MUST(HYPERCALL(stack_switch, FLAT_KERNEL_SS, SCRATCH(1)));
    expect_crash("cannot write its kernel stack");
    run_user(peek, UNMAPPED);
}
