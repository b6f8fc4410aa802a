/* The records of the physical CPUs. The boot CPU is online from the start. */
#include "common/cpu.h"
#include "common/port/processor.h"

struct cpu cpus[MAX_CPUS];
struct cpu_set online_cpus = { .bits = { BIT(0) } };
struct cpu_set started_cpus = { .bits = { BIT(0) } };
unsigned int cpu_count = 1;
unsigned int parked_cpu_count;

void request_schedule(unsigned int cpu)
{
    STORE_RELEASE(cpus[cpu].schedule_due, true);
    if (cpu != this_cpu()->id)
        arch_kick_cpu(cpu);
}

bool schedule_is_due(void)
{
    return READ_ONCE(this_cpu()->schedule_due);
}
