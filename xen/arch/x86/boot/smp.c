/*
 * Starts the CPUs other than the first. They share one trampoline, so they start one at a time: at
 * boot, or later under the control lock.
 */
#include "arch/x86/boot/smp.h"

#include "arch/x86/boot/long_mode.h"
#include "arch/x86/cpu/microcode.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/pv/pv.h"
#include "arch/x86/space/hypervisor_map.h"
#include "arch/x86/xpti/xpti.h"
#include "common/cpu.h"
#include "common/mem/early_heap.h"
#include "common/mem/heap.h"
#include "common/port/processor.h"
#include "common/port/time.h"
#include "common/sched/sched.h"
#include "common/timer.h"
#include "lib/string.h"

/* Generous, since a CPU may be a thread that a busy host has yet to run. */
#define WAKE_TIMEOUT SECONDS(10)

/* Where the video memory and the ROMs begin. */
#define LOW_MEMORY_END 0xa0000

enum trampoline_page {
    TRAMPOLINE_CODE,
    TRAMPOLINE_L4,
    TRAMPOLINE_L3,
    TRAMPOLINE_L2,
    TRAMPOLINE_PAGES
};

extern const char trampoline_start[], trampoline_end[], trampoline_stack[], trampoline_entry[];

static mfn_t trampoline = INVALID_MFN;

void smp_reserve_trampoline(void)
{
    trampoline = early_alloc(TRAMPOLINE_PAGES, 1, LOW_MEMORY_END >> PAGE_SHIFT);
}

static NORETURN void secondary_main(void)
{
    unsigned int cpu = this_cpu()->id;

    xpti_start_cpu();
    microcode_load();
    cpu_state_init_cpu();
    platform_init_cpu();
    sched_init_cpu(cpu);
    bitmap_set_atomic(online_cpus.bits, cpu);
    pv_run();
}

static void *trampoline_page(enum trampoline_page page)
{
    return mfn_to_virt(trampoline + page);
}

/* Where a word of the trampoline lies in its copy. */
static unsigned long *trampoline_word(const char *original)
{
    return (unsigned long *)((char *)trampoline_page(TRAMPOLINE_CODE) +
                             (original - trampoline_start));
}

/* Written afresh for each start, since dom0 may map the first MiB. */
static void write_trampoline(unsigned int cpu)
{
    pte_t *l4 = trampoline_page(TRAMPOLINE_L4);
    pte_t *l3 = trampoline_page(TRAMPOLINE_L3);
    pte_t *l2 = trampoline_page(TRAMPOLINE_L2);

    memcpy(l4, hypervisor_l4, PAGE_SIZE);
    hw_zero_page(l3);
    hw_zero_page(l2);
    l4[0] = pte_make(trampoline + TRAMPOLINE_L3, BOOT_TABLE);
    l3[0] = pte_make(trampoline + TRAMPOLINE_L2, BOOT_TABLE);
    l2[0] = pte_make(0, BOOT_TABLE | PTE_LARGE);

    memcpy(trampoline_page(TRAMPOLINE_CODE), trampoline_start, trampoline_end - trampoline_start);
    *trampoline_word(trampoline_entry) = (unsigned long)secondary_main;
    *trampoline_word(trampoline_stack) = (unsigned long)stack_top_of(cpu);
    FULL_FENCE();
}

/* False if the CPU has already taken it, and so will come online. */
static bool withdraw_stack(void)
{
    return __atomic_exchange_n(trampoline_word(trampoline_stack), 0, __ATOMIC_SEQ_CST) != 0;
}

int smp_start_cpu(unsigned int cpu)
{
    nanos_t deadline;
    int error;

    if (trampoline == INVALID_MFN)
        return -XEN_ENOMEM;

    error = map_cpu_area(cpu);
    if (!error)
        error = xpti_prepare_cpu(cpu);
    if (!error)
        error = sched_prepare_cpu(cpu);
    if (error)
        return error;

    timers_init_cpu(cpu);
    write_trampoline(cpu);
    platform_wake_cpu(cpu, trampoline << PAGE_SHIFT);

    deadline = arch_now() + WAKE_TIMEOUT;
    while (!bitmap_test(online_cpus.bits, cpu)) {
        if (arch_now() > deadline && withdraw_stack())
            return -XEN_ETIMEDOUT;
        arch_spin_relax();
    }
    return 0;
}
