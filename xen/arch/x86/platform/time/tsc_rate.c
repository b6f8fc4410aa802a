/*
 * Finds the TSC's rate: by asking an outer hypervisor or the CPU, or else by measuring it against
 * the PM timer, the HPET or the PIT. None of those is used again after boot.
 */
#include "arch/x86/cpu/features.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/platform/time/clock.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/mem/heap.h"
#include "lib/string.h"

#define MIN_TSC_HZ 10000000UL
#define MAX_TSC_HZ 50000000000UL

/* A measurement ends when its error is below one part in this many, or after so many TSC ticks. */
#define PRECISION       10000
#define MAX_MEASUREMENT 1000000000UL
#define STANDSTILL      1000 /* samples without a tick */

#define CPUID_TSC_RATIO         0x15
#define CPUID_HYPERVISOR        0x40000000
#define CPUID_KVM_FEATURES      0x40000001
#define CPUID_HYPERVISOR_TIMING 0x40000010
#define KVM_HAS_CLOCK           BIT(3)

#define PM_TIMER_HZ 3579545

#define HPET_PERIOD        1 /* indices of 32-bit words */
#define HPET_CONFIG        4
#define HPET_COUNTER       60
#define HPET_ENABLE        1
#define HPET_SIZE          1024
#define HPET_MAX_PERIOD    100000000
#define FEMTOS_IN_A_SECOND 1000000000000000UL

#define PIT_HZ           1193182
#define PIT_CHANNEL_0    0x40
#define PIT_COMMAND      0x43
#define PIT_LATCH        0x00
#define PIT_FREE_RUNNING 0x34 /* channel 0, both bytes, rate generator */
#define PIT_ONE_SHOT     0x30

static volatile uint32_t *hpet;

struct sample {
    uint32_t count;
    uint64_t tsc, tsc_error;
};

/* The best of a few, since an SMI or an outer hypervisor can stretch any one. */
static struct sample take_sample(const struct counter *counter)
{
    struct sample best = { .tsc_error = UINT64_MAX };

    for (unsigned int i = 0; i < 4; i++) {
        uint64_t before = hw_read_tsc();
        uint32_t count = counter->read();
        uint64_t error = (hw_read_tsc() - before) / 2;

        if (error < best.tsc_error)
            best = (struct sample){ count, before + error, error };
    }
    return best;
}

static struct tick_ratio measure_once(const struct counter *counter)
{
    struct sample first = take_sample(counter), last = first;
    struct tick_ratio ratio = { 0 };

    for (unsigned int samples = 0; ratio.ticks || samples < STANDSTILL; samples++) {
        struct sample next = take_sample(counter);

        ratio.ticks += (next.count - last.count) & counter->mask;
        ratio.tsc_ticks = next.tsc - first.tsc;
        last = next;

        bool precise = ratio.tsc_ticks / PRECISION > first.tsc_error + last.tsc_error;

        if (ratio.ticks >= PRECISION && (precise || ratio.tsc_ticks > MAX_MEASUREMENT))
            break;
        if (ratio.tsc_ticks > 4 * MAX_MEASUREMENT)
            break;
    }
    return ratio;
}

static bool is_slower(struct tick_ratio left, struct tick_ratio right)
{
    return (__uint128_t)left.ticks * right.tsc_ticks < (__uint128_t)right.ticks * left.tsc_ticks;
}

/* A long stall can hide a wrap, which makes the counter look slow: the fastest run counts. */
bool counter_measure(const struct counter *counter, struct tick_ratio *ratio)
{
    *ratio = measure_once(counter);
    for (unsigned int run = 1; run < 3 && ratio->ticks; run++) {
        struct tick_ratio again = measure_once(counter);

        if (is_slower(*ratio, again))
            *ratio = again;
    }
    return ratio->ticks >= PRECISION;
}

static uint64_t measure_against(const struct counter *counter, uint64_t hz)
{
    struct tick_ratio ratio;

    return counter_measure(counter, &ratio) ? ratio.tsc_ticks * hz / ratio.ticks : 0;
}

static uint32_t read_pm_timer(void)
{
    return hw_in(acpi.pm_timer.address, 4);
}

static uint64_t rate_by_pm_timer(void)
{
    if (!acpi.pm_timer.address || acpi.pm_timer.space != ACPI_SPACE_PORT)
        return 0;
    return measure_against(&(struct counter){ read_pm_timer, 0xffffff }, PM_TIMER_HZ);
}

static uint32_t read_hpet(void)
{
    return hpet[HPET_COUNTER];
}

static uint64_t rate_by_hpet(void)
{
    hpet = acpi.hpet ? space_map_device(acpi.hpet, HPET_SIZE) : NULL;

    uint32_t period = hpet ? hpet[HPET_PERIOD] : 0;

    if (!period || period > HPET_MAX_PERIOD)
        return 0;
    hpet[HPET_CONFIG] |= HPET_ENABLE;
    return measure_against(&(struct counter){ read_hpet, UINT32_MAX }, FEMTOS_IN_A_SECOND / period);
}

static uint32_t read_pit(void)
{
    hw_out(PIT_COMMAND, 1, PIT_LATCH);

    uint32_t low = hw_in(PIT_CHANNEL_0, 1);

    return ~(hw_in(PIT_CHANNEL_0, 1) << 8 | low);
}

static void start_pit(unsigned int mode)
{
    hw_out(PIT_COMMAND, 1, mode);
    hw_out(PIT_CHANNEL_0, 1, 0);
    hw_out(PIT_CHANNEL_0, 1, 0);
}

static uint64_t rate_by_pit(void)
{
    start_pit(PIT_FREE_RUNNING);
    return measure_against(&(struct counter){ read_pit, UINT16_MAX }, PIT_HZ);
}

static uint64_t rate_by_cpuid(void)
{
    if (hw_cpuid(0, 0).a < CPUID_TSC_RATIO)
        return 0;

    struct cpuid_leaf ratio = hw_cpuid(CPUID_TSC_RATIO, 0);

    return ratio.a ? (uint64_t)ratio.c * ratio.b / ratio.a : 0;
}

/* KVM's time record has the layout of Xen's. */
static uint64_t rate_by_kvm_clock(void)
{
    volatile struct vcpu_time_info *record = page_alloc();
    uint64_t hz = 0;

    if (record && hw_try_write_msr(MSR_KVM_CLOCK, mfn_to_paddr(virt_to_mfn((void *)record)) | 1)) {
        hw_write_msr(MSR_KVM_CLOCK, 0);
        if (record->tsc_to_system_mul)
            hz = ((uint64_t)SECONDS(1) << 32) / record->tsc_to_system_mul;
        hz = record->tsc_shift < 0 ? hz << -record->tsc_shift : hz >> record->tsc_shift;
    }
    page_free((void *)record);
    return hz;
}

static uint64_t rate_by_hypervisor(void)
{
    if (!cpu_has(HYPERVISOR))
        return 0;

    struct cpuid_leaf leaf = hw_cpuid(CPUID_HYPERVISOR, 0);
    const uint32_t name[] = { leaf.b, leaf.c, leaf.d };
    bool is_kvm = !memcmp(name, "KVMKVMKVM\0\0", sizeof(name));
    bool is_vmware = !memcmp(name, "VMwareVMware", sizeof(name));
    uint64_t hz;

    if ((is_kvm || is_vmware) && leaf.a >= CPUID_HYPERVISOR_TIMING)
        return hw_cpuid(CPUID_HYPERVISOR_TIMING, 0).a * 1000UL;
    if (is_kvm && hw_cpuid(CPUID_KVM_FEATURES, 0).a & KVM_HAS_CLOCK)
        return rate_by_kvm_clock();
    if (!memcmp(name, "Microsoft Hv", sizeof(name)) && hw_try_read_msr(MSR_HYPERV_TSC_RATE, &hz))
        return hz;
    return 0;
}

uint64_t tsc_find_rate(const char **source)
{
    static const struct {
        const char *name;
        uint64_t (*rate)(void);
    } sources[] = {
        { "the outer hypervisor", rate_by_hypervisor },
        { "CPUID", rate_by_cpuid },
        { "the ACPI PM timer", rate_by_pm_timer },
        { "the HPET", rate_by_hpet },
        { "the PIT", rate_by_pit },
    };

    for (unsigned int i = 0; i < ARRAY_SIZE(sources); i++) {
        uint64_t hz = sources[i].rate();

        if (hz >= MIN_TSC_HZ && hz <= MAX_TSC_HZ) {
            /* Ends the periodic tick that the firmware or the measurement started. */
            start_pit(PIT_ONE_SHOT);
            *source = sources[i].name;
            return hz;
        }
    }
    return 0;
}
