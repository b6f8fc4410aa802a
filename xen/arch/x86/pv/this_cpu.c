/* Common code's view of the CPU that it runs on. */
#include "arch/x86/hw/hw.h"
#include "arch/x86/tlb/tlb.h"
#include "common/arch.h"

unsigned int arch_cpu_id(void)
{
    return hw_this_cpu()->id;
}

struct vcpu *arch_current(void)
{
    return hw_this_cpu()->vcpu;
}

void arch_spin_relax(void)
{
    tlb_serve_requests();
    hw_pause();
}

void arch_kick_cpu(unsigned int cpu)
{
    hw_send_ipi(cpu, VECTOR_KICK);
}

void arch_work_spend(unsigned int cycles)
{
    struct cpu_local *cpu = hw_this_cpu();

    /* Boot code spends without end, and must not wrap around. */
    if (cpu->work_left > 0)
        cpu->work_left -= (int)MIN(cycles, (unsigned int)INT32_MAX);
}

bool arch_work_exhausted(void)
{
    return hw_this_cpu()->work_left <= 0;
}
