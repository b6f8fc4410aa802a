/* The hypercalls that register a guest kernel's handlers and its stack. */
#include "pv/kernel.h"

#include <xen/nmi.h>

TEST(no_call_registers_a_handler_that_is_not_canonical)
{
    const struct xennmi_callback nmi = { .handler_address = NONCANONICAL };
    struct vcpu *v = boot_kernel();
    struct callback before[CALLBACK_KINDS];

    memcpy(before, v->pv->callbacks, sizeof(before));
    CHECK_EQ(set_handler(v, VECTOR_PF, 0, NONCANONICAL), -XEN_EINVAL);
    CHECK_EQ(set_callback(v, CALLBACKTYPE_syscall, 0, NONCANONICAL), -XEN_EINVAL);
    CHECK_EQ(HYPERCALL(v, set_callbacks, NONCANONICAL, 1, 1), -XEN_EINVAL);
    CHECK_EQ(HYPERCALL(v, set_callbacks, 1, NONCANONICAL, 1), -XEN_EINVAL);
    CHECK_EQ(HYPERCALL(v, set_callbacks, 1, 1, NONCANONICAL), -XEN_EINVAL);
    CHECK_EQ(HYPERCALL(v, nmi_op, XENNMI_register_callback, PASS(v, nmi)), -XEN_EINVAL);

    CHECK_EQ(v->pv->traps[VECTOR_PF].address, HANDLER(VECTOR_PF));
    for (enum callback_kind kind = 0; kind < CALLBACK_KINDS; kind++)
        CHECK(gva_equal(v->pv->callbacks[kind].address, before[kind].address));
}

TEST(unknown_and_unreadable_requests_are_refused)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(set_callback(v, 99, 0, GUEST_START), -XEN_ENOSYS);
    CHECK_EQ(HYPERCALL(v, callback_op, 99), -XEN_ENOSYS);
    CHECK_EQ(HYPERCALL(v, nmi_op, 99), -XEN_ENOSYS);
    CHECK_EQ(HYPERCALL(v, callback_op, CALLBACKOP_register, BAD_ADDRESS), -XEN_EFAULT);
    CHECK_EQ(HYPERCALL(v, callback_op, CALLBACKOP_unregister, BAD_ADDRESS), -XEN_EFAULT);
    CHECK_EQ(HYPERCALL(v, nmi_op, XENNMI_register_callback, BAD_ADDRESS), -XEN_EFAULT);
    CHECK_EQ(HYPERCALL(v, set_trap_table, BAD_ADDRESS), -XEN_EFAULT);
}

static long unregister(struct vcpu *v, uint16_t type)
{
    const struct callback_unregister request = { .type = type };

    return HYPERCALL(v, callback_op, CALLBACKOP_unregister, PASS(v, request));
}

TEST(only_the_nmi_callback_can_be_taken_back)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(set_callback(v, CALLBACKTYPE_nmi, 0, CALLBACK(nmi)), 0);
    CHECK_EQ(unregister(v, CALLBACKTYPE_event), -XEN_EINVAL);
    CHECK_EQ(unregister(v, 99), -XEN_ENOSYS);
    CHECK_EQ(unregister(v, CALLBACKTYPE_nmi), 0);
    send_nmi(v);
    CHECK(!v->pv->in_nmi && v->pv->regs.rip != CALLBACK(nmi));
}

TEST(the_nmi_callback_survives_save_and_restore)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(set_callback(v, CALLBACKTYPE_nmi, 0, CALLBACK(nmi)), 0);
    set_paused(v, true);

    struct vcpu_guest_context context = saved_context(v);

    CHECK_EQ(context.trap_ctxt[VECTOR_NMI].address, CALLBACK(nmi));
    CHECK_EQ(context.trap_ctxt[VECTOR_NMI].flags, TRAP_MASKS);
    reset_vcpu(v);
    CHECK_EQ(restore_context(v, &context), 0);
    set_paused(v, false);
    send_nmi(v);
    CHECK_EQ(v->pv->regs.rip, CALLBACK(nmi));
}

TEST(a_long_trap_table_is_taken_in_parts)
{
    const struct trap_info list[3] = { { 1, .address = 0x100 }, { 2, .address = 0x200 } };
    struct vcpu *v = boot_kernel();
    unsigned long args[HYPERCALL_ARGS] = { PASS(v, list) };

    machine.work_budget = 1;
    CHECK_EQ(guest_call_once(v, __HYPERVISOR_set_trap_table, args), -XEN_ERESTART);
    CHECK_EQ(v->pv->traps[1].address, 0x100);
    CHECK_EQ(v->pv->traps[2].address, HANDLER(2));
    CHECK_EQ(guest_call(v, __HYPERVISOR_set_trap_table, args), 0);
    CHECK_EQ(v->pv->traps[2].address, 0x200);
}

static bool is_fast_with_stack(struct vcpu *v, unsigned long stack)
{
    CHECK_EQ(HYPERCALL(v, stack_switch, 0, stack), 0);
    return !v->pv->entry->slow;
}

TEST(a_stack_in_or_near_the_hypervisor_turns_the_fast_paths_off)
{
    struct vcpu *v = boot_kernel();

    CHECK(!is_fast_with_stack(v, HYPERVISOR_START - GUEST_POINTER_MARGIN));
    CHECK(!is_fast_with_stack(v, ENTRY_PAGE_START + PAGE_SIZE));
    CHECK(!is_fast_with_stack(v, HYPERVISOR_END + GUEST_POINTER_MARGIN - 1));
    CHECK(is_fast_with_stack(v, HYPERVISOR_END + GUEST_POINTER_MARGIN));
    CHECK(is_fast_with_stack(v, NONCANONICAL - 16));
}

TEST(a_breakpoint_or_a_missing_handler_turns_the_fast_paths_off)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(HYPERCALL(v, set_debugreg, 7, 1), 0);
    CHECK_EQ(v->pv->entry->slow, SLOW_GUEST_STATE);
    CHECK_EQ(HYPERCALL(v, set_debugreg, 7, 0), 0);
    CHECK_EQ(v->pv->entry->slow, 0);
    CHECK_EQ(HYPERCALL(v, set_trap_table, 0), 0);
    CHECK_EQ(v->pv->entry->slow, SLOW_GUEST_STATE);
}
