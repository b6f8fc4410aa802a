/* The priority queue, the host's timers, and the timers that guests see. */
#include <stdlib.h>

#include "sched/busy_host.h"

struct probe {
    struct timer timer;
    nanos_t fired_at;
    unsigned int firings, cpu;
};

static void note_firing(struct timer *timer)
{
    struct probe *probe = container_of(timer, struct probe, timer);

    probe->fired_at = machine.now;
    probe->cpu = this_cpu()->id;
    probe->firings++;
}

TEST(queue_gives_the_smallest_key_after_any_changes)
{
    static struct priority_node entries[200];
    struct priority_queue queue = { 0 };
    unsigned int seed = 1;

    for (unsigned int round = 0; round < 50000; round++) {
        struct priority_node *node = &entries[rand_r(&seed) % ARRAY_SIZE(entries)];
        int64_t smallest = INT64_MAX;

        if (queue.first && rand_r(&seed) % 4 == 0)
            node = queue.first;
        priority_queue_remove(&queue, node);
        if (rand_r(&seed) % 3)
            priority_queue_insert(&queue, node, rand_r(&seed) % 500);

        for (unsigned int i = 0; i < ARRAY_SIZE(entries); i++) {
            if (priority_node_is_queued(&entries[i]))
                smallest = MIN(smallest, entries[i].key);
        }
        CHECK_EQ(queue.first ? queue.first->key : INT64_MAX, smallest);
    }
}

TEST(each_timer_fires_once_at_its_last_deadline_on_its_last_cpu)
{
    static struct probe probes[1000];

    start_host(4);
    for (unsigned int i = 0; i < ARRAY_SIZE(probes); i++) {
        timer_init(&probes[i].timer, note_firing);
        cpu_enter(i % 3);
        timer_set(&probes[i].timer, 1 + i * 7919 % 1000);
        cpu_enter(i % 4);
        timer_set(&probes[i].timer, 1 + i * 104729 % 1000);
    }
    machine_run(SECONDS(1));
    for (unsigned int i = 0; i < ARRAY_SIZE(probes); i++) {
        CHECK_EQ(probes[i].firings, 1);
        CHECK_EQ(probes[i].fired_at, 1 + i * 104729 % 1000);
        CHECK_EQ(probes[i].cpu, i % 4);
    }
}

TEST(stopped_and_killed_timers_do_not_fire)
{
    struct probe stopped = { 0 }, killed = { 0 };

    start_host(1);
    timer_init(&stopped.timer, note_firing);
    timer_init(&killed.timer, note_firing);
    timer_set(&stopped.timer, 10);
    timer_stop(&stopped.timer);
    timer_kill(&killed.timer);
    timer_set(&killed.timer, 10);
    machine_run(100);
    CHECK_EQ(stopped.firings + killed.firings, 0);
}

TEST(early_interrupt_is_programmed_again)
{
    struct probe probe = { 0 };

    start_host(1);
    timer_init(&probe.timer, note_firing);
    timer_set(&probe.timer, 100);
    fake_cpus[0].timer_due = 60;
    machine_run(1000);
    CHECK_EQ(probe.fired_at, 100);
}

TEST(timers_of_an_offline_cpu_fire_on_the_one_that_adopts_them)
{
    struct probe probe = { 0 };

    start_host(2);
    timer_init(&probe.timer, note_firing);
    cpu_enter(1);
    timer_set(&probe.timer, 100);
    cpu_enter(0);
    timers_adopt(1);
    machine_run(1000);
    CHECK_EQ(probe.fired_at, 100);
    CHECK_EQ(probe.cpu, 0);
}

TEST(periodic_timer_ticks_at_100_hz_but_not_while_blocked)
{
    const struct xen_domctl_createdomain config = guest_config(1);

    start_host(1);

    struct domain *d = guest_build(1, &config);

    vcpu_set_up(d->vcpus[0], true);
    domain_toolstack_unpause(d);
    machine_run(SECONDS(1) - 1);
    CHECK_EQ(counts.timer_virqs, 100);
    CALL(d->vcpus[0], sched_op, SCHEDOP_block);
    machine_run(SECONDS(1));
    CHECK_EQ(counts.timer_virqs, 100);
}

TEST(period_out_of_range_is_refused)
{
    static const uint64_t periods[] = { 0, MILLISECONDS(1) - 1, INT64_MAX, UINT64_MAX };

    start_host(1);
    struct vcpu *v = busy_domain(1)->vcpus[0];

    machine_run(0);
    for (unsigned int i = 0; i < ARRAY_SIZE(periods); i++)
        CHECK_EQ(CALL(v, vcpu_op, VCPUOP_set_periodic_timer, 0, (unsigned long)&periods[i]),
                 -XEN_EINVAL);
}

TEST(singleshot_timer_wakes_a_guest_by_its_own_clock)
{
    struct vcpu_set_singleshot_timer request = { .timeout_abs_ns = SECONDS(501) };
    struct evtchn_bind_virq binding = { .virq = VIRQ_TIMER };

    start_host(1);
    struct vcpu *v = busy_domain(1)->vcpus[0];

    v->domain->clock_origin = -SECONDS(500);
    machine_run(0);
    CHECK_EQ(CALL(v, event_channel_op, EVTCHNOP_bind_virq, (unsigned long)&binding), 0);
    CHECK_EQ(CALL(v, vcpu_op, VCPUOP_set_singleshot_timer, 0, (unsigned long)&request), 0);
    CALL(v, sched_op, SCHEDOP_block);
    machine_run(SECONDS(1) - 1);
    CHECK(!guest_is_running(v));
    machine_run(1);
    CHECK(guest_is_running(v));
}

TEST(deadlines_beyond_the_clock_never_come)
{
    start_host(1);
    struct vcpu *v = busy_domain(1)->vcpus[0];

    v->domain->clock_origin = SECONDS(500);
    machine_run(0);
    CALL(v, set_timer_op, UINT64_MAX);
    CALL(v, set_timer_op, INT64_MAX);
    machine_run(SECONDS(1000));
    CHECK_EQ(counts.timer_virqs, 0);
}
