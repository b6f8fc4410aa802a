/* The scheduler's promises, on a host whose guests are always busy. */
#include <stdlib.h>

#include "common/control/control.h"
#include "common/event/event.h"
#include "sched/busy_host.h"

#define CHECK_NEAR(actual, expected, percent)                                                      \
    do {                                                                                           \
        if (labs((actual) - (expected)) * 100 > (expected) * (percent))                            \
            CHECK_EQ(actual, expected);                                                            \
    } while (0)

static void pin(struct vcpu *v, unsigned long cpu_bits)
{
    struct cpu_set set = { .bits = { cpu_bits } };

    CHECK_EQ(vcpu_set_affinity(v, &set, NULL), 0);
}

static void check_one_to_two(unsigned int cpu_total, unsigned int vcpus)
{
    start_host(cpu_total);
    struct domain *light = busy_domain(vcpus), *heavy = busy_domain(vcpus);

    sched_set_share(heavy, 2 * SCHED_DEFAULT_WEIGHT, 0);
    machine_run(SECONDS(10));
    CHECK_NEAR(cpu_time(heavy), 2 * cpu_time(light), 5);
    CHECK_EQ(cpu_time(heavy) + cpu_time(light), cpu_total * SECONDS(10));
}

TEST(weights_hold_on_one_cpu)
{
    check_one_to_two(1, 1);
}

TEST(weights_hold_across_two_cpus)
{
    check_one_to_two(2, 2);
}

TEST(weights_hold_when_vcpus_do_not_divide_among_cpus)
{
    check_one_to_two(4, 3);
}

TEST(weights_hold_across_64_cpus)
{
    machine.frames = 8192;
    check_one_to_two(64, 64);
}

TEST(three_equal_vcpus_share_two_cpus_equally)
{
    struct domain *domains[3];

    start_host(2);
    for (unsigned int i = 0; i < 3; i++)
        domains[i] = busy_domain(1);
    machine_run(SECONDS(9));
    for (unsigned int i = 0; i < 3; i++)
        CHECK_NEAR(cpu_time(domains[i]), SECONDS(6), 2);
}

TEST(only_the_last_seconds_of_an_unequal_past_are_paid_back)
{
    start_host(2);
    struct domain *alone = busy_domain(1), *crowd = busy_domain(4);

    pin(alone->vcpus[0], BIT(0));
    for_each_vcpu (v, crowd)
        pin(v, BIT(1));
    machine_run(SECONDS(100));
    pin(alone->vcpus[0], BIT(0) | BIT(1));
    for_each_vcpu (v, crowd)
        pin(v, BIT(0) | BIT(1));
    machine_run(SECONDS(4));

    nanos_t before = cpu_time(alone);

    machine_run(SECONDS(10));
    CHECK_NEAR(cpu_time(alone) - before, SECONDS(4), 5);
}

TEST(cap_of_25_holds_on_an_idle_host)
{
    start_host(2);
    struct domain *d = busy_domain(2);

    machine_run(SECONDS(100));
    sched_set_share(d, SCHED_DEFAULT_WEIGHT, 25);

    nanos_t before = cpu_time(d);

    machine_run(SECONDS(4));
    CHECK_NEAR(cpu_time(d) - before, SECONDS(1), 2);

    sched_set_share(d, SCHED_DEFAULT_WEIGHT, 0);
    before = cpu_time(d);
    machine_run(SECONDS(1));
    CHECK_EQ(cpu_time(d) - before, SECONDS(2));
}

TEST(cap_of_25_is_reached_beside_a_busy_domain)
{
    start_host(1);
    struct domain *capped = busy_domain(1);

    busy_domain(1);
    sched_set_share(capped, SCHED_DEFAULT_WEIGHT, 25);
    machine_run(SECONDS(4));
    CHECK_NEAR(cpu_time(capped), SECONDS(1), 5);
}

TEST(cap_above_one_cpu_holds)
{
    start_host(4);
    struct domain *d = busy_domain(4);

    sched_set_share(d, SCHED_DEFAULT_WEIGHT, 150);
    machine_run(SECONDS(4));
    CHECK_NEAR(cpu_time(d), SECONDS(6), 2);
}

TEST(hard_affinity_holds_while_other_cpus_idle)
{
    start_host(4);
    struct domain *d = busy_domain(3);

    for_each_vcpu (v, d)
        pin(v, BIT(2));
    machine_run(SECONDS(3));
    CHECK_EQ(sched_idle_time(2), 0);
    CHECK_EQ(cpu_time(d), SECONDS(3));
}

TEST(affinity_with_no_online_cpu_is_refused)
{
    struct cpu_set absent = { .bits = { BIT(5) } };

    start_host(2);
    CHECK_EQ(vcpu_set_affinity(busy_domain(1)->vcpus[0], &absent, NULL), -XEN_EINVAL);
}

TEST(soft_affinity_chooses_among_idle_cpus)
{
    struct cpu_set soft = { .bits = { BIT(3) } };

    start_host(4);
    struct vcpu *v = busy_domain(1)->vcpus[0];

    machine_run(0);
    CHECK_EQ(vcpu_set_affinity(v, NULL, &soft), 0);
    CALL(v, sched_op, SCHEDOP_block);
    vcpu_kick(v);
    machine_run(0);
    CHECK(cpus[3].vcpu == v);
}

TEST(pin_override_ends_with_the_old_affinity)
{
    struct cpu_set hard, soft;

    start_host(4);
    struct vcpu *v = busy_domain(1)->vcpus[0];

    pin(v, BIT(1));
    CHECK_EQ(vcpu_override_pin(v, 3), 0);
    machine_run(0);
    CHECK(cpus[3].vcpu == v);
    vcpu_get_affinity(v, &hard, &soft);
    CHECK_EQ(vcpu_set_affinity(v, &hard, NULL), -XEN_EBUSY);
    CHECK_EQ(vcpu_override_pin(v, -1), 0);
    machine_run(0);
    CHECK(cpus[1].vcpu == v);
}

TEST(woken_vcpu_does_not_wait_out_a_slice)
{
    start_host(2);
    struct vcpu *v = busy_domain(1)->vcpus[0];

    machine_run(0);
    CALL(v, sched_op, SCHEDOP_block);
    busy_domain(5);
    machine_run(SECONDS(1));
    for (unsigned int round = 0; round < 500; round++) {
        machine_run(MICROSECONDS(3000 + round * 37));
        vcpu_kick(v);

        nanos_t woken_at = machine.now;

        for (machine_run(0); !guest_is_running(v); machine_run(MICROSECONDS(50)))
            CHECK(machine.now - woken_at <= POOL_0->ratelimit);
        machine_run(MICROSECONDS(100));
        CALL(v, sched_op, SCHEDOP_block);
    }
}

TEST(a_long_sleep_saves_up_little_cpu_time)
{
    start_host(1);
    struct domain *sleeper = busy_domain(1);

    machine_run(0);
    busy_domain(1);
    CALL(sleeper->vcpus[0], sched_op, SCHEDOP_block);
    machine_run(SECONDS(60));
    vcpu_kick(sleeper->vcpus[0]);
    machine_run(SECONDS(10));

    /* Only the last two seconds of the sleep are made up for. */
    CHECK(cpu_time(sleeper) >= SECONDS(5) && cpu_time(sleeper) <= SECONDS(6));
}

TEST(an_idle_cpu_takes_no_interrupt_and_a_lone_vcpu_one_a_second)
{
    start_host(3);
    busy_domain(2);
    machine_run(MILLISECONDS(10500));
    for (unsigned int cpu = 0; cpu < 3; cpu++)
        CHECK_EQ(fake_cpus[cpu].timer_interrupts, cpus[cpu].vcpu ? 10 : 0);
}

TEST(cpu_that_falls_idle_takes_a_waiter_at_once)
{
    start_host(2);
    struct domain *d = busy_domain(3);

    machine_run(0);
    CALL(cpus[1].vcpu, sched_op, SCHEDOP_block);
    machine_run(MILLISECONDS(1));
    CHECK_EQ(cpu_time(d), MILLISECONDS(2));
}

TEST(yield_lets_a_waiter_run)
{
    start_host(1);
    struct domain *d = busy_domain(2);

    machine_run(0);
    CALL(d->vcpus[0], sched_op, SCHEDOP_yield);
    CHECK(guest_is_running(d->vcpus[1]));
}

TEST(block_with_a_pending_event_returns_at_once)
{
    start_host(1);
    struct vcpu *v = busy_domain(1)->vcpus[0];

    machine_run(0);
    v->info->evtchn_upcall_pending = 1;
    CALL(v, sched_op, SCHEDOP_block);
    CHECK(guest_is_running(v));
    CHECK_EQ(v->pv->regs.rip, GUEST_EVENT_CALLBACK);
}

TEST(poll_ends_with_its_port_or_its_deadline)
{
    evtchn_port_t port = 1;
    struct sched_poll poll = { .ports.p = &port, .nr_ports = 1, .timeout = MILLISECONDS(5) };

    start_host(1);
    struct vcpu *v = busy_domain(1)->vcpus[0];

    machine_run(0);
    CHECK_EQ(CALL(v, event_channel_op, EVTCHNOP_bind_ipi, GUEST_DATA), 0);
    CHECK_EQ(CALL(v, sched_op, SCHEDOP_poll, (unsigned long)&poll), 0);
    machine_run(MILLISECONDS(5) - 1);
    CHECK(!guest_is_running(v));
    machine_run(1);

    poll.timeout = 0;
    CHECK_EQ(CALL(v, sched_op, SCHEDOP_poll, (unsigned long)&poll), 0);
    machine_run(SECONDS(1));
    CHECK(!guest_is_running(v));
    event_send_port(v->domain, port);
    machine_run(0);

    CHECK_EQ(CALL(v, sched_op, SCHEDOP_poll, (unsigned long)&poll), 0);
    port = 5000;
    CHECK_EQ(CALL(v, sched_op, SCHEDOP_poll, (unsigned long)&poll), -XEN_EINVAL);
}

static void start_polling(struct vcpu *v, evtchn_port_t *ports, unsigned int count)
{
    struct sched_poll poll = { .ports.p = ports, .nr_ports = count };

    CHECK_EQ(CALL(v, sched_op, SCHEDOP_poll, (unsigned long)&poll), 0);
    CHECK(vcpu_is_blocked(v));
}

TEST(an_event_wakes_only_those_who_poll_its_port)
{
    evtchn_port_t ports[] = { 1, 2, 3 };

    start_host(4);
    struct domain *d = busy_domain(4);

    machine_run(0);
    for (unsigned int i = 0; i < ARRAY_SIZE(ports); i++) {
        CHECK_EQ(CALL(d->vcpus[0], event_channel_op, EVTCHNOP_bind_ipi, GUEST_DATA), 0);
        bitmap_set(d->shared->evtchn_mask, ports[i]);
    }
    start_polling(d->vcpus[0], &ports[0], 1);
    start_polling(d->vcpus[1], &ports[1], 1);
    start_polling(d->vcpus[2], &ports[1], 1);
    event_send_port(d, ports[1]);
    CHECK(vcpu_is_blocked(d->vcpus[0]));
    CHECK(!vcpu_is_blocked(d->vcpus[1]) && !vcpu_is_blocked(d->vcpus[2]));

    bitmap_clear(d->shared->evtchn_pending, ports[1]);
    start_polling(d->vcpus[3], &ports[1], 2);
    event_send_port(d, ports[2]);
    CHECK(vcpu_is_blocked(d->vcpus[0]) && !vcpu_is_blocked(d->vcpus[3]));
    event_send_port(d, ports[0]);
    CHECK(!vcpu_is_blocked(d->vcpus[0]));
}

static void check_time_record_is_renewed_each_second(struct vcpu *v)
{
    for (unsigned int second = 0; second < 5; second++) {
        struct vcpu_time_info before = v->info->time;

        machine_run(SECONDS(1));
        CHECK_EQ(v->info->time.version, before.version + 2);
        CHECK(v->info->time.tsc_timestamp > before.tsc_timestamp);
    }
}

TEST(a_busy_vcpu_gets_a_time_record_each_second_and_an_idle_one_needs_no_timer)
{
    struct cpu_set other = { 0 };

    start_host(2);
    struct vcpu *v = busy_domain(1)->vcpus[0];

    machine_run(MILLISECONDS(500));
    check_time_record_is_renewed_each_second(v);

    bitmap_set(other.bits, !vcpu_cpu(v));
    CHECK_EQ(vcpu_set_affinity(v, &other, NULL), 0);
    check_time_record_is_renewed_each_second(v);

    uint32_t version = v->info->time.version;

    CALL(v, sched_op, SCHEDOP_block);
    machine_run(SECONDS(1));
    CHECK(!cpus[0].timers.timers.first && !cpus[1].timers.timers.first);
    vcpu_kick(v);
    machine_run(MILLISECONDS(500));
    CHECK_EQ(v->info->time.version, version + 2);
    check_time_record_is_renewed_each_second(v);
}

TEST(the_assists_of_32_bit_kernels_are_accepted)
{
    start_host(1);
    struct vcpu *v = busy_domain(1)->vcpus[0];

    machine_run(0);
    CHECK_EQ(CALL(v, vm_assist, VMASST_CMD_enable, VMASST_TYPE_4gb_segments), 0);
    CHECK_EQ(CALL(v, vm_assist, VMASST_CMD_enable, VMASST_TYPE_4gb_segments_notify), 0);
    CHECK_EQ(CALL(v, vm_assist, VMASST_CMD_disable, VMASST_TYPE_4gb_segments_notify), 0);
    CHECK_EQ(v->domain->vm_assists, BIT(VMASST_TYPE_4gb_segments));
}

TEST(runstate_area_accounts_for_every_moment)
{
    struct vcpu_runstate_info area = { 0 };
    struct vcpu_register_runstate_memory_area request = { .addr.v = &area };

    start_host(1);
    struct vcpu *v = busy_domain(2)->vcpus[0];

    machine_run(0);
    CALL(v, vm_assist, VMASST_CMD_enable, VMASST_TYPE_runstate_update_flag);
    CALL(v, vcpu_op, VCPUOP_register_runstate_memory_area, 0, (unsigned long)&request);
    CALL(v, sched_op, SCHEDOP_yield);
    CHECK_EQ(area.state, RUNSTATE_runnable);
    for (machine_run(SECONDS(1)); !guest_is_running(v);)
        machine_run(MILLISECONDS(1));
    CHECK_EQ(area.state, RUNSTATE_running);
    CHECK_EQ(area.time[RUNSTATE_running] + area.time[RUNSTATE_runnable], area.state_entry_time);
    CHECK_NEAR((nanos_t)area.time[RUNSTATE_running], MILLISECONDS(500), 5);
}

TEST(cpu_goes_offline_and_gets_its_pinned_vcpu_back)
{
    start_host(2);
    struct domain *d = busy_domain(2);

    pin(d->vcpus[1], BIT(1));
    machine_run(MILLISECONDS(1));
    CHECK_EQ(sched_disable_cpu(0), -XEN_EBUSY);
    CHECK_EQ(sched_disable_cpu(1), -XEN_ERESTART);
    machine_run(0);
    CHECK_EQ(sched_disable_cpu(1), 0);
    timers_adopt(1);

    unsigned int switches = counts.switches[1];

    machine_run(SECONDS(1));
    CHECK_EQ(counts.switches[1], switches);
    CHECK(counts.switches[0] > 50);

    timers_init_cpu(1);
    sched_init_cpu(1);
    machine_run(MILLISECONDS(50));
    CHECK(cpus[1].vcpu == d->vcpus[1]);
}

TEST(abandoned_freeze_leaks_no_pause)
{
    start_host(2);
    struct vcpu *v = busy_domain(2)->vcpus[1];

    machine_run(0);
    CHECK_EQ(vcpu_freeze(v), -XEN_ERESTART);
    CHECK_EQ(vcpu_freeze(v), -XEN_ERESTART);
    machine_run(MILLISECONDS(1));
    CHECK(vcpu_is_stopped(v));
    machine_run(SECONDS(1));
    CHECK(guest_is_running(v));
}

TEST(freeze_restarted_on_another_cpu_ends_at_the_thaw)
{
    start_host(3);
    struct vcpu *v = busy_domain(2)->vcpus[1];

    machine_run(0);
    CHECK_EQ(vcpu_freeze(v), -XEN_ERESTART);
    machine_run(MILLISECONDS(1));
    cpu_enter(2);
    CHECK_EQ(vcpu_freeze(v), 0);
    CHECK_EQ(vcpu_thaw(v, 7), 7);
    machine_run(0);
    CHECK(guest_is_running(v));
    machine_run(SECONDS(1));
    CHECK(guest_is_running(v));
}

#define RACING_CPUS   3
#define RACING_ROUNDS 20000

static void act_on_loaded_vcpu(struct vcpu *v, unsigned int choice)
{
    if (choice == 0)
        vcpu_block(v);
    else if (choice == 1)
        vcpu_yield(v);
    else if (choice == 2)
        vcpu_set_singleshot_timer(v, arch_now() + MILLISECONDS(1));
}

static void act_on_domain(struct domain *d, unsigned int *seed)
{
    struct vcpu *v = d->vcpus[rand_r(seed) % d->vcpu_count];

    switch (rand_r(seed) % 8) {
    case 0:
        pin(v, 1 + rand_r(seed) % (BIT(RACING_CPUS) - 1));
        break;
    case 1:
        if (domain_freeze(d) == 0)
            domain_thaw(d, 0);
        break;
    case 2:
        sched_set_share(d, 1 + rand_r(seed) % 1000, rand_r(seed) % 2 * 50);
        break;
    case 3:
        spin_lock(&control_lock);
        if (rand_r(seed) % 20 == 0 || d->dying)
            domain_destroy(d);
        spin_unlock(&control_lock);
        break;
    default:
        vcpu_kick(v);
    }
}

static void race(unsigned int cpu)
{
    unsigned int seed = cpu, created = 0;

    for (unsigned int round = 0; round < RACING_ROUNDS; round++) {
        struct domain *d = domain_get_from(1);

        __atomic_add_fetch(&machine.now, MICROSECONDS(500), __ATOMIC_SEQ_CST);
        if (d) {
            act_on_domain(d, &seed);
            domain_put(d);
        } else if (cpu == 0 && created++ < 1000) {
            spin_lock(&control_lock);
            busy_domain(5);
            spin_unlock(&control_lock);
        }
        cpu_step();
        cpu_enter(cpu);
        if (this_cpu()->vcpu)
            act_on_loaded_vcpu(this_cpu()->vcpu, rand_r(&seed) % 6);
        cpu_step();
        cpu_enter(cpu);
    }
}

/* The busy host checks that no vCPU is on two CPUs, and ASan that none outlives its domain.
 */
TEST(racing_cpus_neither_share_nor_lose_a_vcpu)
{
    start_host(RACING_CPUS);

    long objects = machine.objects;
    unsigned long frames = heap_free_frames();

    machine_run_in_threads(race);
    for_each_domain (d) {
        if (d != dom0)
            guest_destroy(d);
    }
    machine_run(0);
    CHECK_EQ(machine.objects, objects);
    CHECK_EQ(heap_free_frames(), frames);
}
