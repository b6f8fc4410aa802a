/* A guest that takes a vCPU up and down as fast as it can. */
#include "sched/busy_host.h"

static unsigned int requests[2];

WRAP(void, request_schedule, unsigned int cpu)
{
    requests[cpu]++;
    real_request_schedule(cpu);
}

static void pin(struct vcpu *v, unsigned int cpu)
{
    CHECK_EQ(vcpu_set_affinity(v, &(struct cpu_set){ .bits = { BIT(cpu) } }, NULL), 0);
}

TEST(going_up_and_down_cannot_keep_another_cpu_scheduling)
{
    start_host(2);
    struct domain *restless = busy_domain(2), *neighbour = busy_domain(1);

    pin(restless->vcpus[0], 0);
    pin(restless->vcpus[1], 1);
    pin(neighbour->vcpus[0], 1);
    machine_run(SECONDS(1));

    requests[1] = 0;
    for (unsigned int round = 0; round < 1000; round++) {
        CHECK_EQ(CALL(restless->vcpus[0], vcpu_op, VCPUOP_down, 1), 0);
        machine_run(0);
        CHECK_EQ(CALL(restless->vcpus[0], vcpu_op, VCPUOP_up, 1), 0);
        machine_run(0);
    }
    CHECK(requests[1] < 30);

    /* It is up, and gets its half again. */
    nanos_t before = cpu_time(neighbour);

    machine_run(SECONDS(1));
    CHECK(cpu_time(neighbour) - before < MILLISECONDS(550));
}
