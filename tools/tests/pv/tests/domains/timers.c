/* Clocks, timers and run states.  A busy host may make anything late, so only earliness fails. */
#include "test.h"
#include "../snippets.h"

#define DELAY (3 * MILLISECOND)

/* The hypervisor may fire timers a little early, to batch them. */
#define SLACK (MILLISECOND / 2)

#define YEAR_2020 1577836800

TEST(system_time_advances, .place = IN_BOTH)
{
    uint64_t last = now(), start = last;

    REQUIRE(cpus[0].info->time.tsc_to_system_mul);
    for (unsigned int i = 0; i < 100; i++) {
        yield();
        uint64_t time = now();

        EXPECT_GE(time + SLACK, last);
        last = time;
    }
    EXPECT_GE(last, start + 1);
    EXPECT_GE(shared_info->wc_sec, YEAR_2020);
}

static void require_undisturbed_sleep(void)
{
    if (options.machine_nmis && is_dom0())
        skip_test("the machine's NMIs wake dom0");
}

TEST(one_shot_timer_wakes_a_blocked_vcpu, .place = IN_BOTH)
{
    require_undisturbed_sleep();

    uint64_t deadline = now() + DELAY;

    MUST(set_one_shot_timer(0, deadline, 0));
    block();
    EXPECT_GE(now() + SLACK, deadline);
    EXPECT_EQ(event_count[timer_port], 1);
}

TEST(set_timer_op_wakes_a_blocked_vcpu, .place = IN_BOTH)
{
    require_undisturbed_sleep();

    uint64_t deadline = now() + DELAY;

    MUST(HYPERCALL(set_timer_op, deadline));
    block();
    EXPECT_GE(now() + SLACK, deadline);
    EXPECT_EQ(event_count[timer_port], 1);
}

TEST(timer_interrupts_a_spinning_guest, .rows = "A1 E4")
{
    struct iret_context frames[] = { kernel_frame(do_spin), user_frame(do_spin) };

    for (unsigned int i = 0; i < ARRAY_SIZE(frames); i++) {
        frames[i].rflags |= FLAG_IF;
        MUST(set_one_shot_timer(0, now() + DELAY, 0));
        EXPECT_EQ(run_frame(frames[i]), VEC_EVENT);
        EXPECT_EQ(CAUGHT.frame.rip, do_spin);
        EXPECT_EQ(CAUGHT.frame.cs, frames[i].cs);
        handle_events();
    }
}

TEST(timer_in_the_past_fires_at_once, .place = IN_BOTH)
{
    MUST(set_one_shot_timer(0, 1, 0));
    AWAIT(port_is_pending(timer_port));
}

static void spin_for(uint64_t nanoseconds)
{
    uint64_t deadline = now() + nanoseconds;

    AWAIT(now() > deadline);
}

TEST(stopped_timer_stays_silent, .place = IN_BOTH)
{
    uint64_t deadline = now() + 4 * DELAY;

    MUST(set_one_shot_timer(0, deadline, 0));
    MUST(HYPERCALL(vcpu_op, VCPUOP_stop_singleshot_timer, 0));
    if (now() + SLACK > deadline)
        skip_test("the host was too busy to stop the timer in time");
    spin_for(5 * DELAY);
    EXPECT(!port_is_pending(timer_port));
}

TEST(distant_timer_stays_silent, .rows = "B5")
{
    MUST(set_one_shot_timer(0, INT64_MAX - 1, 0));
    spin_for(DELAY);
    EXPECT(!port_is_pending(timer_port));
}

TEST(periodic_timer_repeats, .rows = "B5")
{
    struct vcpu_set_periodic_timer period = { .period_ns = 1 };

    EXPECT_EQ(HYPERCALL(vcpu_op, VCPUOP_set_periodic_timer, 0, &period), -XEN_EINVAL);
    period.period_ns = ~0UL;
    EXPECT_EQ(HYPERCALL(vcpu_op, VCPUOP_set_periodic_timer, 0, &period), -XEN_EINVAL);
    period.period_ns = DELAY;
    MUST(HYPERCALL(vcpu_op, VCPUOP_set_periodic_timer, 0, &period));
    AWAIT((take_events(), event_count[timer_port] >= 3));
}

TEST(poll_ends_at_its_timeout_or_an_event, .place = IN_BOTH)
{
    require_undisturbed_sleep();

    evtchn_port_t port = bind_ipi(0);
    struct sched_poll poll = { .ports.p = &port, .nr_ports = 1, .timeout = now() + DELAY };

    MUST(HYPERCALL(sched_op, SCHEDOP_poll, &poll));
    EXPECT_GE(now() + SLACK, poll.timeout);

    poll.timeout = 0;
    shared_info->evtchn_mask[0] |= BIT(port);
    MUST(port_op(EVTCHNOP_send, port));
    EXPECT_EQ(HYPERCALL(sched_op, SCHEDOP_poll, &poll), 0);
    port = ~0U;
    EXPECT_EQ(HYPERCALL(sched_op, SCHEDOP_poll, &poll), -XEN_EINVAL);
}

TEST(runstate_area_is_written_through_the_kernel_root, .rows = "A5", .place = IN_DOMU)
{
    volatile struct vcpu_runstate_info *runstate = alloc_page();
    struct vcpu_register_runstate_memory_area area = { .addr.p = KERNEL_SCRATCH(0) };

    map(SCRATCH(0), pte_of(runstate, PTE_DATA));
    runstate->state = -1;
    MUST(HYPERCALL(vcpu_op, VCPUOP_register_runstate_memory_area, 0, &area));
    EXPECT_EQ(runstate->state, RUNSTATE_running);

    uint64_t blocked = runstate->time[RUNSTATE_blocked];

    AWAIT((sleep_for(DELAY), runstate->time[RUNSTATE_blocked] > blocked));
    EXPECT_EQ(runstate->state, RUNSTATE_running);
    EXPECT_EQ(runstate->state_entry_time & XEN_RUNSTATE_UPDATE, 0);
}
