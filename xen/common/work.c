/* Counts an entry's work against its budget. */
#include "common/work.h"

#include "common/cpu.h"

void work_spend(unsigned int cycles)
{
    struct cpu *cpu = this_cpu();

    /* Boot code spends without end, and must not wrap around. */
    if (cpu->work_left > 0)
        cpu->work_left -= (int)MIN(cycles, (unsigned int)INT32_MAX);
}

bool work_exhausted(void)
{
    return this_cpu()->work_left <= 0;
}
