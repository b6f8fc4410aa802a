/* Where vCPUs run: cores before siblings, warm caches, and soft affinity. */
#include <string.h>

#include "sched/busy_host.h"

static void start_threaded_host(unsigned int cores)
{
    machine.threads_per_core = 2;
    start_host(2 * cores);
}

static unsigned int busy_cores(void)
{
    unsigned int count = 0;

    for (unsigned int cpu = 0; cpu < cpu_count; cpu++) {
        bool is_first = cpus[cpu].vcpu;

        for (unsigned int earlier = 0; earlier < cpu; earlier++)
            is_first &= !(cpus[earlier].vcpu && arch_cpus_share_core(earlier, cpu));
        count += is_first;
    }
    return count;
}

static void prefer(struct vcpu *v, unsigned long cpu_bits)
{
    struct cpu_set soft = { .bits = { cpu_bits } };

    CHECK_EQ(vcpu_set_affinity(v, NULL, &soft), 0);
}

TEST(idle_cores_are_used_before_idle_siblings)
{
    start_threaded_host(4);
    for (unsigned int guests = 1; guests <= 4; guests++) {
        busy_domain(1);
        machine_run(0);
        CHECK_EQ(busy_cores(), guests);
    }
}

TEST(siblings_part_when_a_core_falls_idle)
{
    start_threaded_host(2);
    struct domain *d = busy_domain(3);

    machine_run(MILLISECONDS(100));
    for_each_vcpu (v, d) {
        unsigned int on_its_core = 0;

        for_each_vcpu (other, d)
            on_its_core += arch_cpus_share_core(vcpu_cpu(v), vcpu_cpu(other));
        if (on_its_core == 1)
            vcpu_pause(v);
    }
    machine_run(0);
    CHECK_EQ(busy_cores(), 1);
    machine_run(MILLISECONDS(50));
    CHECK_EQ(busy_cores(), 2);
}

TEST(a_vcpu_wakes_where_it_last_ran)
{
    struct cpu_set third = { .bits = { BIT(2) } }, all = { .bits = { ~0UL } };

    start_host(4);
    struct vcpu *v = busy_domain(1)->vcpus[0];

    CHECK_EQ(vcpu_set_affinity(v, &third, NULL), 0);
    machine_run(0);
    CHECK_EQ(vcpu_set_affinity(v, &all, NULL), 0);
    CALL(v, sched_op, SCHEDOP_block);
    machine_run(SECONDS(1));
    vcpu_kick(v);
    machine_run(0);
    CHECK(cpus[2].vcpu == v);
}

TEST(vcpus_that_divide_evenly_among_cpus_stay_there)
{
    unsigned int homes[8], moves = 0;

    start_host(2);
    struct domain *d = busy_domain(8);

    machine_run(SECONDS(5));
    for (unsigned int look = 0; look <= 1000; look++) {
        for_each_vcpu (v, d) {
            moves += look && homes[v->id] != vcpu_cpu(v);
            homes[v->id] = vcpu_cpu(v);
        }
        machine_run(MILLISECONDS(5));
    }
    CHECK(moves < 50); /* in 1,000 turns */
}

TEST(soft_affinity_moves_a_busy_vcpu)
{
    start_host(8);
    struct domain *d = busy_domain(2);

    machine_run(SECONDS(1));
    for_each_vcpu (v, d)
        prefer(v, 0xf0);
    machine_run(0);
    for_each_vcpu (v, d)
        CHECK(vcpu_cpu(v) >= 4 && guest_is_running(v));
}

TEST(a_vcpu_returns_to_its_soft_affinity_when_there_is_room)
{
    start_host(2);
    struct domain *d = busy_domain(2);

    for_each_vcpu (v, d)
        prefer(v, BIT(0));
    machine_run(SECONDS(1));
    CHECK(cpus[0].vcpu && cpus[1].vcpu);
    vcpu_pause(cpus[0].vcpu);
    machine_run(MILLISECONDS(50));
    CHECK(cpus[0].vcpu && !cpus[1].vcpu);
}

TEST(soft_affinity_holds_on_a_crowded_host)
{
    unsigned int at_home = 0;

    start_host(4);
    struct domain *d = busy_domain(8);

    machine_run(SECONDS(1));
    for_each_vcpu (v, d)
        prefer(v, v->id < 4 ? 0xc : 0x3);
    machine_run(SECONDS(1));
    for (unsigned int look = 0; look < 100; look++) {
        machine_run(MILLISECONDS(7));
        for_each_vcpu (v, d)
            at_home += (vcpu_cpu(v) >= 2) == (v->id < 4);
    }
    CHECK(at_home >= 760);
}

TEST(a_vcpu_that_signals_another_domain_may_finish_its_batch)
{
    start_host(1);
    struct vcpu *backend = busy_domain(1)->vcpus[0];

    machine_run(0);
    CALL(backend, sched_op, SCHEDOP_block);

    struct vcpu *frontend = busy_domain(1)->vcpus[0];
    struct evtchn_alloc_unbound offer = { .dom = DOMID_SELF, .remote_dom = backend->domain->id };

    machine_run(SECONDS(1));
    CHECK_EQ(CALL(frontend, event_channel_op, EVTCHNOP_alloc_unbound, (unsigned long)&offer), 0);

    struct evtchn_bind_interdomain bind = { frontend->domain->id, offer.port, 0 };
    struct evtchn_send send = { offer.port };

    vcpu_kick(backend);
    machine_run(0);
    CHECK_EQ(CALL(backend, event_channel_op, EVTCHNOP_bind_interdomain, (unsigned long)&bind), 0);
    memset(backend->domain->shared->evtchn_pending, 0, sizeof(xen_ulong_t));
    backend->info->evtchn_pending_sel = backend->info->evtchn_upcall_pending = 0;
    CALL(backend, sched_op, SCHEDOP_block);

    CHECK_EQ(CALL(frontend, event_channel_op, EVTCHNOP_send, (unsigned long)&send), 0);
    machine_run(MILLISECONDS(1) - 1);
    CHECK(guest_is_running(frontend));
    machine_run(1);
    CHECK(guest_is_running(backend));
}
