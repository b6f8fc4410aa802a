/* Counts an entry's work against its budget. */
#include "common/work.h"

#include "common/cpu.h"

void work_spend(unsigned int cycles)
{
    struct cpu *cpu = this_cpu();
    int left = READ_ONCE(cpu->work_left);

    /* Boot code spends without end, and must not wrap around. */
    if (left > 0)
        WRITE_ONCE(cpu->work_left, left - (int)MIN(cycles, (unsigned int)INT32_MAX));
}

void work_count_spin(void)
{
    work_spend(SPIN_CYCLES);
}

void work_cut_short(unsigned int cpu)
{
    WRITE_ONCE(cpus[cpu].work_left, 0);
}

bool work_exhausted(void)
{
    return READ_ONCE(this_cpu()->work_left) <= 0;
}
