/* The dispatch of hypercalls, alone and in a list. */
#include "pv/kernel.h"

#define STACK_SWITCH(stack) { __HYPERVISOR_stack_switch, .result = 1, .args[1] = (stack) }

TEST(a_number_that_is_no_hypercall_is_refused)
{
    const unsigned long numbers[] = { 63, 64, BIT(32) | __HYPERVISOR_xen_version, ~0UL };
    struct vcpu *v = boot_kernel();

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        CHECK_EQ(guest_call(v, numbers[i], (unsigned long[HYPERCALL_ARGS]){ 0 }), -XEN_ENOSYS);
}

TEST(a_multicall_refuses_nesting_and_iret_and_goes_on)
{
    struct vcpu *v = boot_kernel();
    struct multicall_entry list[] = {
        { __HYPERVISOR_multicall, .args = { ARGUMENT, 1 } },
        { .op = __HYPERVISOR_iret },
        { .op = ~0UL },
        STACK_SWITCH(0x1000),
        STACK_SWITCH(0x2000),
    };

    CHECK_EQ(HYPERCALL(v, multicall, PASS(v, list), BIT(32) | 4), 0);
    peek(v, ARGUMENT, list, sizeof(list));
    CHECK_EQ(list[0].result, -XEN_EINVAL);
    CHECK_EQ(list[1].result, -XEN_EINVAL);
    CHECK_EQ(list[2].result, -XEN_ENOSYS);
    CHECK_EQ(list[3].result, 0);
    CHECK_EQ(list[4].result, 1);
    CHECK_EQ(gva_value(v->pv->entry->kernel_sp), 0x1000);
}

TEST(a_list_that_cannot_be_read_or_written_ends_the_multicall)
{
    struct vcpu *v = boot_kernel();

    CHECK_EQ(HYPERCALL(v, multicall, BAD_ADDRESS, 1), -XEN_EFAULT);
    map_read_only(v, LDT, guest_add_frame(v->domain));
    CHECK_EQ(HYPERCALL(v, multicall, LDT, 1), -XEN_EFAULT);
}

TEST(a_multicall_stops_between_calls_and_within_one)
{
    const struct trap_info traps[3] = { { 1, .address = 0x100 }, { 2, .address = 0x200 } };
    struct vcpu *v = boot_kernel();
    struct multicall_entry list[] = {
        STACK_SWITCH(0x1000),
        { __HYPERVISOR_set_trap_table, 1, { poke(v, BUFFER, traps, sizeof(traps)) } },
    };
    unsigned long args[HYPERCALL_ARGS] = { PASS(v, list), 2 };

    machine.work_budget = 1;
    CHECK_EQ(guest_call_once(v, __HYPERVISOR_multicall, args), -XEN_ERESTART);
    CHECK(args[0] == ARGUMENT + sizeof(list[0]) && args[1] == 1);
    CHECK_EQ(v->pv->traps[1].address, HANDLER(1));

    CHECK_EQ(guest_call_once(v, __HYPERVISOR_multicall, args), -XEN_ERESTART);
    peek(v, ARGUMENT, list, sizeof(list));
    CHECK_EQ(list[1].args[0], BUFFER + sizeof(traps[0]));
    CHECK_EQ(list[1].result, 1);

    CHECK_EQ(guest_call(v, __HYPERVISOR_multicall, args), 0);
    peek(v, ARGUMENT, list, sizeof(list));
    CHECK_EQ(list[1].result, 0);
    CHECK_EQ(v->pv->traps[2].address, 0x200);
}
