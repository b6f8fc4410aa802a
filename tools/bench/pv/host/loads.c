#include "loads.h"

#include "../../../tlbcpu/guest/tlbcpu-probe.h"

#define TURN_LOOPS 300

/*
 * The emulated CPUs take turns on one clock, and PAUSE ends a turn.  With turns of about a thousand
 * instructions, busy CPUs advance together.
 */
static void work_for_a_turn(void)
{
    for (unsigned int i = 0; i < TURN_LOOPS; i++)
        asm volatile("nop");
    asm volatile("pause");
}

uint64_t compute_until(uint64_t end)
{
    uint64_t longest = 0;

    for (uint64_t before = now(), after; before < end; before = after) {
        work_for_a_turn();
        after = now();
        longest = MAX(longest, after - before);
    }
    return longest;
}

void compute_for_ever(void)
{
    for (;;) {
        uint64_t wait = compute_until(now() + 10 * MILLISECOND);

        mailbox->value[VALUE_LONGEST_WAIT] = MAX(mailbox->value[VALUE_LONGEST_WAIT], wait);
        mailbox->value[VALUE_ROUNDS]++;
    }
}

/* The caller's own CPU time, so that a burst is no shorter for having been preempted. */
static uint64_t time_run(const volatile struct vcpu_runstate_info *runstate)
{
    uint64_t entered, total;

    do {
        entered = runstate->state_entry_time;
        total = runstate->time[RUNSTATE_running] + now() - entered;
    } while (entered != runstate->state_entry_time);
    return total;
}

void run_and_nap(void)
{
    static struct vcpu_runstate_info runstate;
    struct vcpu_register_runstate_memory_area area = { .addr.v = &runstate };

    MUST(HYPERCALL(vcpu_op, VCPUOP_register_runstate_memory_area, 0, &area));
    for (;;) {
        uint64_t end = time_run(&runstate) + mailbox->value[VALUE_BURST];

        while (time_run(&runstate) < end)
            work_for_a_turn();
        sleep_for(mailbox->value[VALUE_NAP]);
    }
}

struct xen_domctl_getvcpuinfo first_vcpu_of(const struct guest *guest)
{
    struct xen_domctl op = { 0 };

    MUST(domctl(XEN_DOMCTL_getvcpuinfo, guest->id, &op));
    return op.u.getvcpuinfo;
}

void end_scene(void)
{
    tlbcpu_counters("done");
    for (;;)
        shut_down(SHUTDOWN_poweroff);
}
