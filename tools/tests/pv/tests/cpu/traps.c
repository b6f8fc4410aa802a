/* Exceptions, software interrupts and iret, within guest kernel mode. */
#include "test.h"
#include "../snippets.h"

#define KERNEL_CS_IN_FRAME (FLAT_KERNEL_CS & ~3)
#define MASKS_EVENTS       4

TEST(exceptions_reach_their_handlers, .rows = "A1")
{
    EXPECT_EQ(TRAP(asm volatile("ud2")), VEC_UD);
    EXPECT_EQ(TRAP(asm volatile("int3")), VEC_BP);
    EXPECT_EQ(TRAP(asm volatile("xor %%ecx, %%ecx; div %%ecx" : : : "rax", "rcx", "rdx")), VEC_DE);
    EXPECT_EQ(TRAP(peek(NON_CANONICAL)), VEC_GP);
    EXPECT_EQ(CAUGHT.frame.error, 0);
    EXPECT_EQ(TRAP(peek(UNMAPPED)), VEC_PF);
}

TEST(page_fault_gives_address_and_cause, .rows = "A3")
{
    void *page = alloc_page();

    EXPECT_EQ(TRAP(peek(UNMAPPED + 24)), VEC_PF);
    EXPECT_EQ(CAUGHT.cr2, UNMAPPED + 24);
    EXPECT_EQ(CAUGHT.frame.error, 0);

    map(SCRATCH(0), pte_of(page, PTE_P | PTE_NX));
    EXPECT_EQ(TRAP(poke(SCRATCH(0), 1)), VEC_PF);
    EXPECT_EQ(CAUGHT.cr2, SCRATCH(0));
    EXPECT_EQ(CAUGHT.frame.error, PF_PRESENT | PF_WRITE);
    EXPECT_EQ(READ_REGISTER(cr2), SCRATCH(0));

    EXPECT_EQ(run_frame(kernel_frame((void *)SCRATCH(0))), VEC_PF);
    EXPECT_EQ(CAUGHT.frame.error, PF_PRESENT | PF_FETCH);
}

/* With events unmasked, only the guest's mode keeps this fault from the fast path of a process. */
TEST(kernel_page_fault_stays_on_its_stack, .rows = "A1 A3")
{
    struct iret_context frame = kernel_frame((void *)UNMAPPED);

    frame.rflags |= FLAG_IF;
    REQUIRE_EQ(run_frame(frame), VEC_PF);
    EXPECT_EQ(CAUGHT.frame.error, PF_FETCH);
    EXPECT_EQ(CAUGHT.frame.cs, KERNEL_CS_IN_FRAME);
    EXPECT_EQ(CAUGHT.frame_end, frame.rsp);
}

TEST(iret_loads_the_whole_frame, .rows = "A1 A2")
{
    struct iret_context frame = kernel_frame(do_ud2);

    frame.rax = 0xaaaa;
    frame.rcx = 0xcccc;
    frame.r11 = 0x1111;
    frame.rflags |= FLAG_CF | FLAG_ZF;
    REQUIRE_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ(CAUGHT.frame.rax, 0xaaaa);
    EXPECT_EQ(CAUGHT.frame.rcx, 0xcccc);
    EXPECT_EQ(CAUGHT.frame.r11, 0x1111);
    EXPECT_EQ(CAUGHT.frame.rip, do_ud2);
    EXPECT_EQ(CAUGHT.frame.rflags & ~FLAG_RF, frame.rflags);
    EXPECT_EQ(CAUGHT.frame.rsp, frame.rsp);
    EXPECT_EQ(CAUGHT.frame.ss, FLAT_KERNEL_SS);
}

TEST(kernel_frame_lies_below_a_16_byte_boundary, .rows = "A1")
{
    for (unsigned int offset = 0; offset < 32; offset += 7) {
        struct iret_context frame = kernel_frame(do_ud2);

        frame.rsp -= offset;
        REQUIRE_EQ(run_frame(frame), VEC_UD);
        EXPECT_EQ(CAUGHT.frame_end, frame.rsp & ~15UL);
    }
}

TEST(frame_holds_the_old_upcall_mask, .rows = "A1 A2")
{
    struct iret_context frame = kernel_frame(do_ud2);

    REQUIRE_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ(CAUGHT.frame.cs, BIT(32) | KERNEL_CS_IN_FRAME);
    EXPECT_EQ(CAUGHT.frame.rflags & FLAG_IF, 0);

    frame.rflags |= FLAG_IF;
    REQUIRE_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ(CAUGHT.frame.cs, KERNEL_CS_IN_FRAME);
    EXPECT_EQ(CAUGHT.frame.rflags & FLAG_IF, FLAG_IF);
}

TEST(trap_table_says_whether_to_mask_events, .rows = "A1")
{
    struct iret_context frame = kernel_frame(do_ud2);

    frame.rflags |= FLAG_IF;
    REQUIRE_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ(CAUGHT.entry_mask, 0);
    set_trap(VEC_UD, MASKS_EVENTS);
    REQUIRE_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ(CAUGHT.entry_mask, 1);
}

TEST(handler_starts_with_clean_flags, .rows = "A1")
{
    struct iret_context frame = kernel_frame(do_ud2);

    frame.rflags |= FLAG_TF | FLAG_NT | FLAG_AC;
    REQUIRE_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ(CAUGHT.frame.rflags & (FLAG_TF | FLAG_AC), FLAG_TF | FLAG_AC);
    EXPECT_EQ(CAUGHT.frame.entry_rflags & (FLAG_TF | FLAG_NT | FLAG_RF | FLAG_AC), 0);
    EXPECT_EQ(CAUGHT.entry_cs, FLAT_KERNEL_CS);
    EXPECT_EQ(CAUGHT.entry_ss, FLAT_KERNEL_SS);
}

static unsigned int traps_seen;

static bool skip_ud2(struct trap_frame *frame)
{
    traps_seen++;
    frame->rip += 2;
    return frame->vector == VEC_UD;
}

TEST(exception_is_delivered_once, .rows = "E7")
{
    traps_seen = 0;
    this_cpu()->hook = skip_ud2;
    asm volatile("ud2" : : : "memory");
    take_events();
    EXPECT_EQ(traps_seen, 1);
}

TEST(hypercall_page_has_an_iret, .rows = "A2")
{
    struct iret_context frame = kernel_frame(do_ud2);

    /* The stub itself pushes the first three words. */
    REQUIRE_EQ(TRAP(asm volatile("push 64(%0); push 56(%0); push 48(%0); push 40(%0); push 32(%0);"
                                 "push $0; jmp hypercall_page + 32 * %c1" : : "r"(&frame),
                                 "i"(__HYPERVISOR_iret), "a"(7), "c"(8) : "memory")),
               VEC_UD);
    EXPECT_EQ(CAUGHT.frame.rip, do_ud2);
    EXPECT_EQ(CAUGHT.frame.rax, 7);
    EXPECT_EQ(CAUGHT.frame.rcx, 8);
}

/* The frame of the next trap shows the virtual flags, so the code reads the real ones itself. */
TEST(iret_cannot_raise_privilege, .rows = "E3")
{
    struct iret_context frames[] = { kernel_frame(do_read_flags), user_frame(do_read_flags),
                                     kernel_frame(do_read_flags), user_frame(do_read_flags) };

    /* The kernel's is the one that C returns to by SYSRET, with no second look at the flags. */
    frames[2].flags = frames[3].flags = VGCF_in_syscall;
    for (unsigned int i = 0; i < ARRAY_SIZE(frames); i++) {
        frames[i].rflags = FLAG_IOPL | FLAG_VM;
        frames[i].ss &= ~3UL;
        REQUIRE_EQ(run_frame(frames[i]), VEC_UD);
        EXPECT_EQ(CAUGHT.frame.rax & (FLAG_IF | FLAG_IOPL), FLAG_IF);
        EXPECT_EQ(CAUGHT.frame.entry_rflags & (FLAG_IF | FLAG_IOPL | FLAG_VM), FLAG_IF);
        EXPECT_EQ(CAUGHT.frame.rflags & (FLAG_IOPL | FLAG_VM), 0);
        EXPECT_EQ(CAUGHT.frame.ss, FLAT_KERNEL_SS);
        EXPECT_EQ(TRAP(in_byte(0x80)), VEC_GP);
    }
}

TEST(hypercall_works_with_odd_flags, .rows = "E3")
{
    uint64_t odd = FLAG_DF | FLAG_NT | FLAG_AC, rax = __HYPERVISOR_xen_version,
             command = XENVER_capabilities;
    char *text = alloc_page(), *pointer = text;

    asm volatile("pushf; pushf; or %3, (%%rsp); popf; syscall; popf"
                 : "+a"(rax), "+D"(command), "+S"(pointer)
                 : "r"(odd)
                 : "rcx", "r11", "memory");
    EXPECT_EQ(rax, 0);
    EXPECT_EQ(memcmp(text, "xen-3.0", 7), 0);
}

TEST(trap_flag_steps_one_instruction, .rows = "A2")
{
    struct iret_context frame = kernel_frame(do_nops);

    frame.rflags |= FLAG_TF;
    REQUIRE_EQ(run_frame(frame), VEC_DB);
    EXPECT_EQ(CAUGHT.frame.rip, do_nops + 1);
    EXPECT(HYPERCALL(get_debugreg, 6) & BIT(14));
}

TEST(trap_flag_steps_one_emulated_instruction, .rows = "A2")
{
    struct iret_context frame = kernel_frame(do_clts);

    frame.rflags |= FLAG_TF;
    REQUIRE_EQ(run_frame(frame), VEC_DB);
    EXPECT_EQ(CAUGHT.frame.rip, do_clts + 2);
}

static uint64_t raise_0x30(uint64_t unused)
{
    asm volatile("int $0x30");
    return unused;
}

TEST(software_interrupt_obeys_each_dpl, .rows = "A4")
{
    for (unsigned int dpl = 0; dpl <= 3; dpl++) {
        set_trap(0x30, dpl);
        /* The kernel counts as ring 1 here. */
        EXPECT_EQ(TRAP(raise_0x30(0)), dpl >= 1 ? 0x30 : VEC_GP);
        EXPECT_EQ(run_user(raise_0x30, 0), dpl == 3 ? 0x30 : VEC_GP);
        if (dpl < 3)
            EXPECT_EQ(CAUGHT.frame.error, 0x30 * 8 + 2);
    }
}

TEST(software_interrupt_without_a_handler_is_gp, .rows = "A4")
{
    EXPECT_EQ(TRAP(asm volatile("int $0xf0")), VEC_GP);
    EXPECT_EQ(run_frame(user_frame(do_int80)), VEC_GP);
    EXPECT_EQ(CAUGHT.frame.rip, do_int80);
    EXPECT_EQ(CAUGHT.frame.error, 0x80 * 8 + 2);
}

/* Its error code differs from that of a refused `int $3` only in the bit that names the IDT. */
TEST(bad_selector_is_not_taken_for_a_software_interrupt, .rows = "A4")
{
    EXPECT_EQ(TRAP(WRITE_REGISTER(es, GDT_SELECTOR(VEC_BP))), VEC_GP);
}

TEST(handler_addresses_must_be_canonical, .rows = "E1")
{
    struct trap_info table[2] = { { VEC_UD, 0, FLAT_KERNEL_CS, NON_CANONICAL } };

    EXPECT_EQ(register_callback(CALLBACKTYPE_event, 0, NON_CANONICAL), -XEN_EINVAL);
    EXPECT_EQ(register_callback(CALLBACKTYPE_failsafe, 0, NON_CANONICAL), -XEN_EINVAL);
    EXPECT_EQ(register_callback(CALLBACKTYPE_syscall, 0, NON_CANONICAL), -XEN_EINVAL);
    EXPECT_EQ(HYPERCALL(set_trap_table, table), -XEN_EINVAL);
    EXPECT_EQ(HYPERCALL(set_callbacks, NON_CANONICAL, stub_address(VEC_FAILSAFE), do_ud2),
              -XEN_EINVAL);
    EXPECT_EQ(run_frame(process_frame(do_syscall)), VEC_SYSCALL);
    EXPECT_EQ(TRAP(asm volatile("ud2")), VEC_UD);
}

TEST(set_callbacks_registers_all_three, .place = IN_BOTH)
{
    evtchn_port_t port = bind_ipi(0);

    MUST(HYPERCALL(set_callbacks, stub_address(0x40), stub_address(VEC_FAILSAFE),
                   stub_address(0x41)));
    EXPECT_EQ(run_frame(user_frame(do_syscall)), 0x41);
    MUST(port_op(EVTCHNOP_send, port));
    EXPECT_EQ(TRAP(take_events()), 0x40);
}

TEST(exception_on_an_unmapped_stack_crashes_the_guest, .rows = "E7", .place = IN_DOMU)
{
    struct iret_context frame = kernel_frame(do_ud2_on_new_stack);

    frame.rax = UNMAPPED + 512;
    expect_crash("cannot write its kernel stack");
    run_frame(frame);
}

TEST(unreadable_iret_frame_crashes_the_guest, .rows = "E7", .place = IN_DOMU)
{
    struct iret_context frame = kernel_frame(do_syscall);

    frame.rax = __HYPERVISOR_iret;
    frame.rsp = UNMAPPED;
    expect_crash("cannot read its iret frame");
    run_frame(frame);
}

TEST(exception_without_a_handler_crashes_the_guest, .rows = "E7", .place = IN_DOMU)
{
    MUST(HYPERCALL(set_trap_table, NULL));
    expect_crash("has no handler");
    asm volatile("ud2");
}
