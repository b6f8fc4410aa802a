#include "base_rig.h"

#include <sched.h>
#include <string.h>
#include "common/cpu.h"
#include "common/port/guest_copy.h"
#include "common/port/processor.h"
#include "common/port/time.h"
#include "common/work.h"

__thread unsigned int rig_cpu;
__thread long rig_work_left = WORK_BUDGET;
nanos_t rig_now;

long rig_call(long (*hypercall)(struct vcpu *, unsigned long *), struct vcpu *v,
              unsigned long *args)
{
    long result;

    do {
        rig_work_left = WORK_BUDGET;
        result = hypercall(v, args);
    } while (result == -XEN_ERESTART);
    return result;
}

struct cpu *this_cpu(void)
{
    return &cpus[rig_cpu];
}

void arch_spin_relax(void)
{
    sched_yield();
}

nanos_t arch_now(void)
{
    return rig_now;
}

nanos_t arch_wallclock(void)
{
    return SECONDS(1709251199) + rig_now; /* starts at 2024-02-29 23:59:59 */
}

void work_spend(unsigned int cycles)
{
    rig_work_left -= cycles;
}

bool work_exhausted(void)
{
    return rig_work_left <= 0;
}

int copy_from_guest(void *to, gva_t from, size_t size)
{
    if (from < PAGE_SIZE)
        return -XEN_EFAULT;
    memcpy(to, (const void *)from, size);
    return 0;
}

int copy_to_guest(gva_t to, const void *from, size_t size)
{
    if (to < PAGE_SIZE)
        return -XEN_EFAULT;
    memcpy((void *)to, from, size);
    return 0;
}
