/* CPU pools, through the calls that xl makes. */
#include "common/control/control.h"
#include "common/sched/toolstack.h"
#include "sched/busy_host.h"

static struct xen_sysctl_cpupool_op reply;
static unsigned long reply_cpus;

static int pool_op(uint32_t op, uint32_t pool, uint32_t argument)
{
    reply = (struct xen_sysctl_cpupool_op){ .op = op,
                                            .cpupool_id = pool,
                                            .sched_id = XEN_SCHEDULER_CREDIT2,
                                            .domid = argument,
                                            .cpu = argument,
                                            .cpumap = { .bitmap.p = (uint8_t *)&reply_cpus,
                                                        .nr_bits = 64 } };

    int result = sysctl_cpupool_op(dom0, &reply);

    machine_run(0);
    return result;
}

#define POOL_OP(name, pool, argument) pool_op(XEN_SYSCTL_CPUPOOL_OP_##name, pool, argument)

/* Pool 1 gets CPUs 2 and 3 of four. */
static void start_split_host(void)
{
    start_host(4);
    CHECK_EQ(POOL_OP(CREATE, POOL_ANY, 0), 0);
    CHECK_EQ(reply.cpupool_id, 1);
    for (unsigned int cpu = 2; cpu < 4; cpu++) {
        CHECK_EQ(POOL_OP(RMCPU, 0, cpu), 0);
        CHECK_EQ(POOL_OP(ADDCPU, 1, cpu), 0);
    }
}

static struct domain *busy_domain_in(uint32_t pool, unsigned int vcpus)
{
    struct xen_domctl_createdomain config = guest_config(vcpus);

    config.cpupool_id = pool;

    struct domain *d = guest_build(DOMID_INVALID, &config);

    guest_release(d);
    return d;
}

TEST(a_domain_uses_all_of_its_pool_and_no_more)
{
    start_split_host();
    struct domain *d = busy_domain_in(1, 4);
    struct xen_domctl_getdomaininfo info;

    machine_run(SECONDS(1));
    CHECK_EQ(cpu_time(d), SECONDS(2));
    CHECK_EQ(sched_idle_time(0) + sched_idle_time(1), SECONDS(2));
    domain_get_info(d, &info);
    CHECK_EQ(info.cpupool, 1);
}

TEST(a_running_domain_moves_and_loses_its_pins)
{
    struct cpu_set first = { .bits = { BIT(0) } }, hard, soft;

    start_split_host();
    struct domain *d = busy_domain(2);

    CHECK_EQ(vcpu_set_affinity(d->vcpus[0], &first, &first), 0);
    machine_run(SECONDS(1));
    CHECK_EQ(POOL_OP(MOVEDOMAIN, 1, d->id), 0);
    CHECK(cpus[2].vcpu && cpus[3].vcpu && !cpus[0].vcpu && !cpus[1].vcpu);
    vcpu_get_affinity(d->vcpus[0], &hard, &soft);
    CHECK_EQ(hard.bits[0] & soft.bits[0], ~0UL);
    CHECK_EQ(vcpu_set_affinity(d->vcpus[0], &first, NULL), -XEN_EINVAL);
    CHECK_EQ(vcpu_override_pin(d->vcpus[0], 0), -XEN_EINVAL);
}

TEST(a_removed_cpu_runs_nothing_until_it_is_added)
{
    start_split_host();
    struct domain *crowd = busy_domain(4);

    busy_domain_in(1, 4);
    CHECK_EQ(POOL_OP(RMCPU, 1, POOL_ANY), 0);
    machine_run(SECONDS(1));
    CHECK_EQ(sched_idle_time(3), SECONDS(1));
    CHECK_EQ(pool_op(XEN_SYSCTL_CPUPOOL_OP_ADDCPU, 0, POOL_ANY), 0);
    CHECK(cpus[3].vcpu->domain == crowd);
}

TEST(pools_are_listed_in_the_order_of_their_ids)
{
    start_split_host();
    struct vcpu *caller = busy_domain(1)->vcpus[0];

    CHECK_EQ(POOL_OP(CREATE, 70, 0), 0);
    CHECK_EQ(POOL_OP(CREATE, 70, 0), -XEN_EEXIST);
    CHECK_EQ(POOL_OP(RMCPU, 0, 1), 0);
    CHECK(cpus[0].vcpu == caller);
    CHECK_EQ(POOL_OP(INFO, 0, 0), 0);
    CHECK(reply.n_dom == 2 && reply_cpus == 0x1);
    CHECK_EQ(POOL_OP(INFO, 1, 0), 0);
    CHECK(reply.n_dom == 0 && reply_cpus == 0xc);
    CHECK_EQ(POOL_OP(INFO, 2, 0), 0);
    CHECK(reply.cpupool_id == 70 && reply_cpus == 0);
    CHECK_EQ(POOL_OP(INFO, 71, 0), -XEN_ENOENT);
    CHECK_EQ(POOL_OP(FREEINFO, 0, 0), 0);
    CHECK_EQ(reply_cpus, 0x2);
}

TEST(no_domain_is_ever_left_without_a_cpu)
{
    start_split_host();
    struct domain *d = busy_domain_in(1, 1), *created;
    struct xen_domctl_createdomain config = guest_config(1);

    CHECK_EQ(POOL_OP(RMCPU, 0, 0), -XEN_EINVAL);
    CHECK_EQ(POOL_OP(MOVEDOMAIN, 1, 0), -XEN_EINVAL);
    CHECK_EQ(POOL_OP(RMCPU, 1, 2), 0);
    CHECK_EQ(POOL_OP(RMCPU, 1, 3), -XEN_EBUSY);
    CHECK_EQ(sched_disable_cpu(3), -XEN_ENODEV);
    CHECK_EQ(POOL_OP(DESTROY, 1, 0), -XEN_EBUSY);

    CHECK_EQ(POOL_OP(CREATE, 2, 0), 0);
    CHECK_EQ(POOL_OP(MOVEDOMAIN, 2, d->id), -XEN_ENOENT);
    config.cpupool_id = 2;
    CHECK_EQ(domain_create(DOMID_INVALID, &config, &created), -XEN_EINVAL);
    CHECK(logged("CPU pool 2 has no CPU"));

    guest_destroy(d);
    CHECK_EQ(POOL_OP(RMCPU, 1, 3), 0);
    CHECK_EQ(POOL_OP(DESTROY, 1, 0), 0);
    CHECK_EQ(POOL_OP(DESTROY, 1, 0), -XEN_ENOENT);
}

TEST(only_a_free_cpu_that_is_online_can_be_added)
{
    start_split_host();
    CHECK_EQ(POOL_OP(ADDCPU, 1, 1), -XEN_ENODEV);
    CHECK_EQ(POOL_OP(ADDCPU, 1, POOL_ANY), -XEN_ENODEV);
    CHECK_EQ(POOL_OP(ADDCPU, 1, 4), -XEN_EINVAL);
    CHECK_EQ(POOL_OP(RMCPU, 1, 1), -XEN_ENODEV);
    CHECK_EQ(sched_disable_cpu(1), 0);
    CHECK_EQ(POOL_OP(ADDCPU, 1, 1), -XEN_ENODEV);
}

TEST(each_pool_has_a_rate_limit_which_the_boot_line_sets_first)
{
    struct xen_sysctl_scheduler_op request = { .cpupool_id = 1,
                                               .sched_id = XEN_SCHEDULER_CREDIT2,
                                               .cmd = XEN_SYSCTL_SCHEDOP_putinfo,
                                               .u.sched_credit2.ratelimit_us = 5000 };

    CHECK(!machine_option("sched_ratelimit_us", "99"));
    CHECK(machine_option("sched_ratelimit_us", "2000"));
    start_split_host();
    CHECK_EQ(sysctl_scheduler_op(&request), 0);
    CHECK_EQ(pool_find(1)->ratelimit, MILLISECONDS(5));
    CHECK_EQ(POOL_0->ratelimit, MILLISECONDS(2));
}

TEST(there_are_at_most_as_many_pools_as_a_host_may_have_cpus)
{
    start_host(1);
    for (unsigned int count = 1; count < MAX_POOLS; count++)
        CHECK_EQ(POOL_OP(CREATE, count, 0), 0);
    CHECK_EQ(POOL_OP(CREATE, POOL_ANY, 0), -XEN_ENOSPC);
}
