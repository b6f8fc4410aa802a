/* Callbacks into the guest's kernel, the iret hypercall, and the choice of exit. */
#include "pv/kernel.h"

static struct iret_context kernel_frame(unsigned long flags)
{
    return (struct iret_context){ .rip = GUEST_START, .rflags = flags, .rsp = GUEST_STACK_TOP };
}

static void interrupt(struct vcpu *v)
{
    guest_trap(v, VECTOR_KICK, 0);
}

TEST(a_callback_frame_shows_the_interrupted_process)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(HYPERCALL(v, stack_switch, FLAT_KERNEL_SS, GUEST_STACK_TOP - 3), 0);
    enter_user_mode(v, FLAG_IF | FLAG_CF);
    live_registers(v)->rcx = 11;
    live_registers(v)->r11 = 22;
    guest_trap(v, VECTOR_NP, 0x18);

    CHECK_FAULT(v, VECTOR_NP, 0x18, USER_CODE);
    CHECK_EQ(pv_mode(v), MODE_KERNEL);
    CHECK(left_by_sysret(v));
    CHECK_EQ(v->pv->regs.rsp, GUEST_STACK_TOP - 16 - 64);
    CHECK_EQ(stack_word(v, 0), 11);
    CHECK_EQ(stack_word(v, 1), 22);
    CHECK_EQ(stack_tail(v, 1).cs, FLAT_RING3_CS64);
    CHECK_EQ(stack_tail(v, 1).rflags, FLAG_IF | FLAG_CF | FLAG_FIXED);
    CHECK_EQ(stack_tail(v, 1).rsp, USER_STACK);
    CHECK_EQ(stack_tail(v, 1).ss, FLAT_RING3_SS64);
}

TEST(an_interrupted_kernel_keeps_its_stack_and_sees_ring_0_and_its_mask)
{
    struct vcpu *v = boot_kernel();

    live_registers(v)->rsp = USER_STACK - 8;
    guest_trap(v, VECTOR_DE, 0);
    CHECK_EQ(v->pv->regs.rsp, USER_STACK - 16 - 56);
    CHECK_EQ(stack_tail(v, 0).cs, (FLAT_KERNEL_CS & ~3UL) | BIT(32));
    CHECK_EQ(stack_tail(v, 0).rflags, FLAG_FIXED);
}

TEST(a_handler_inherits_no_flag_that_would_make_it_trap)
{
    const unsigned long traps = FLAG_TF | FLAG_NT | FLAG_RF | FLAG_AC;
    struct vcpu *v = boot_kernel();

    enter_user_mode(v, traps);
    guest_trap(v, VECTOR_DE, 0);
    CHECK_EQ(v->pv->regs.rflags, FLAG_IF | FLAG_FIXED);
    CHECK_EQ(stack_tail(v, 0).rflags, traps | FLAG_FIXED);
}

TEST(a_handler_masks_events_only_if_it_asked_to)
{
    struct vcpu *v = boot_kernel();

    iret(v, kernel_frame(FLAG_IF));
    guest_trap(v, VECTOR_DE, 0);
    CHECK_EQ(v->info->evtchn_upcall_mask, 0);
    CHECK_EQ(set_handler(v, VECTOR_DE, TRAP_MASKS, HANDLER(VECTOR_DE)), 0);
    guest_trap(v, VECTOR_DE, 0);
    CHECK_EQ(v->info->evtchn_upcall_mask, 1);
}

TEST(each_change_of_mode_swaps_the_gs_bases)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(HYPERCALL(v, set_segment_base, SEGBASE_GS_KERNEL, 0x1000), 0);
    CHECK_EQ(HYPERCALL(v, set_segment_base, SEGBASE_GS_USER, 0x2000), 0);
    enter_user_mode(v, 0);
    guest_take_cpu(v);
    CHECK_EQ(hw_read_msr(MSR_GS_BASE), 0x2000);
    for (unsigned int depth = 0; depth < 2; depth++) {
        guest_trap(v, VECTOR_DE, 0);
        guest_take_cpu(v);
        CHECK_EQ(hw_read_msr(MSR_GS_BASE), 0x1000);
    }
}

TEST(an_exception_with_no_handler_crashes_the_guest)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(HYPERCALL(v, set_trap_table, 0), 0);
    guest_trap(v, VECTOR_DE, 0);
    CHECK(has_crashed(v) && logged("has no handler"));
    CHECK(!has_crashed(toolstack()));
}

TEST(a_callback_frame_is_never_written_to_the_hypervisor)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(HYPERCALL(v, stack_switch, 0, ENTRY_PAGE_START + PAGE_SIZE), 0);
    enter_user_mode(v, 0);

    struct entry_page before = *v->pv->entry;

    system_call(v);
    CHECK(has_crashed(v) && logged("cannot write its kernel stack"));
    CHECK_EQ(pv_mode(v), MODE_USER);
    CHECK(!memcmp(before.interrupt_stacks, v->pv->entry->interrupt_stacks,
                  sizeof(before.interrupt_stacks)));
}

TEST(a_callback_frame_is_never_written_to_a_page_table)
{
    struct vcpu *v = boot_kernel();
    const pte_t *table = mfn_to_virt(guest_table(v, 1));

    map_read_only(v, LDT, guest_table(v, 1));
    live_registers(v)->rsp = LDT + PAGE_SIZE;
    guest_trap(v, VECTOR_DE, 0);
    CHECK(has_crashed(v));
    CHECK_EQ(table[TABLE_ENTRIES - 1], 0);
}

TEST(an_event_waits_for_its_mask_and_then_sets_it)
{
    struct vcpu *v = boot_kernel();
    unsigned long rip = v->pv->regs.rip;

    v->info->evtchn_upcall_pending = 1;
    interrupt(v);
    CHECK_EQ(v->pv->regs.rip, rip);
    iret(v, kernel_frame(FLAG_IF));
    CHECK_EQ(v->pv->regs.rip, CALLBACK(event));
    CHECK_EQ(v->info->evtchn_upcall_mask, 1);
    CHECK_EQ(stack_tail(v, 0).rip, GUEST_START);
}

TEST(an_nmi_masks_events_and_holds_back_the_next_until_iret)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(set_callback(v, CALLBACKTYPE_nmi, 0, CALLBACK(nmi)), 0);
    iret(v, kernel_frame(FLAG_IF));
    CHECK_EQ(v->pv->entry->slow, 0);
    send_nmi(v);
    CHECK_EQ(v->pv->regs.rip, CALLBACK(nmi));
    CHECK_EQ(v->info->evtchn_upcall_mask, 1);
    CHECK_EQ(v->pv->entry->slow, SLOW_GUEST_STATE);
    send_nmi(v);
    CHECK_EQ(stack_tail(v, 0).rip, GUEST_START);

    iret(v, kernel_frame(0));
    CHECK_EQ(v->pv->regs.rip, CALLBACK(nmi));
    iret(v, kernel_frame(0));
    CHECK_EQ(v->pv->regs.rip, GUEST_START);
    CHECK_EQ(v->pv->entry->slow, 0);
}

TEST(an_nmi_falls_back_on_the_trap_table_and_then_is_dropped)
{
    struct vcpu *v = boot_kernel();

    send_nmi(v);
    CHECK_EQ(v->pv->regs.rip, HANDLER(VECTOR_NMI));
    CHECK_EQ(HYPERCALL(v, set_trap_table, 0), 0);
    iret(v, kernel_frame(0));
    send_nmi(v);
    CHECK(!has_crashed(v));
    CHECK_EQ(v->pv->regs.rip, GUEST_START);
}

TEST(iret_gives_no_ring_0_and_no_forbidden_flag)
{
    struct vcpu *v = boot_kernel();

    iret(v, (struct iret_context){ 1, 2, 3, 0, GUEST_START, BIT(32) | SELECTOR_CODE, ~FLAG_IF,
                                   USER_STACK, BIT(32) | SELECTOR_DATA });
    CHECK(!left_by_sysret(v));
    CHECK_EQ(pv_mode(v), MODE_KERNEL);
    CHECK_EQ(v->pv->entry->exit_frame.cs, SELECTOR_CODE | 3);
    CHECK_EQ(v->pv->entry->exit_frame.ss, SELECTOR_DATA | 3);
    CHECK_EQ(v->pv->regs.rflags, 0x254fd7);
    CHECK(v->pv->regs.rax == 1 && v->pv->regs.r11 == 2 && v->pv->regs.rcx == 3);
    CHECK_EQ(v->info->evtchn_upcall_mask, 1);
    CHECK_EQ(v->pv->iopl, 0);
}

TEST(the_iopl_is_in_the_frames_only_with_its_assist)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(HYPERCALL(v, vm_assist, VMASST_CMD_enable, VMASST_TYPE_architectural_iopl), 0);
    CHECK_EQ(v->pv->entry->slow, SLOW_GUEST_STATE);
    iret(v, kernel_frame(FLAG_IOPL));
    guest_trap(v, VECTOR_DE, 0);
    CHECK_EQ(stack_tail(v, 0).rflags, FLAG_IOPL | FLAG_FIXED);
    CHECK_EQ(HYPERCALL(v, vm_assist, VMASST_CMD_disable, VMASST_TYPE_architectural_iopl), 0);
    guest_trap(v, VECTOR_DE, 0);
    CHECK_EQ(stack_tail(v, 0).rflags, FLAG_FIXED);
}

TEST(an_iret_frame_in_the_hypervisor_crashes_the_guest)
{
    struct vcpu *v = boot_kernel();

    live_registers(v)->rsp = ENTRY_PAGE_START;
    HYPERCALL(v, iret, 0);
    CHECK(has_crashed(v) && logged("cannot read its iret frame"));
}

TEST(an_iret_to_user_mode_needs_a_user_root)
{
    struct vcpu *v = boot_kernel()->domain->vcpus[1];

    iret(v, (struct iret_context){ .cs = FLAT_RING3_CS64 });
    CHECK(has_crashed(v) && logged("without a user root"));
    CHECK_EQ(pv_mode(v), MODE_KERNEL);
}

static bool returns_by_sysret(struct vcpu *v, unsigned long rip, unsigned long flags)
{
    iret(v, (struct iret_context){ .flags = VGCF_in_syscall, .rip = rip, .rflags = flags });
    return left_by_sysret(v);
}

TEST(sysret_is_used_only_where_it_is_safe)
{
    struct vcpu *v = boot_kernel();

    CHECK(returns_by_sysret(v, NONCANONICAL - 1, 0));
    CHECK(!returns_by_sysret(v, NONCANONICAL, 0));
    CHECK(!returns_by_sysret(v, GUEST_START, FLAG_TF));
    CHECK(!returns_by_sysret(v, GUEST_START, FLAG_RF));

    live_registers(v)->rip = NONCANONICAL - 2;
    HYPERCALL(v, xen_version, 0);
    CHECK(!left_by_sysret(v));
}
