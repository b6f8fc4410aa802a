/* NMIs from a performance counter that counts the CPU's cycles up to its overflow. */
#include "arch/x86/cpu/features.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/lapic.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/platform/watchdog/nmi_source.h"

#define SELECT_ALL_RINGS (BIT(16) | BIT(17))
#define SELECT_INTERRUPT BIT(20)
#define SELECT_ENABLE    BIT(22)

#define INTEL_LEAF         0xa
#define INTEL_LACKS_CYCLES BIT(0) /* in EBX */
#define INTEL_CYCLES       0x3c
#define AMD_COUNTERS       4
#define AMD_CYCLES         0x76

/* Every counter has this bit. It is set until the overflow, and clear for minutes after it. */
#define BEFORE_OVERFLOW BIT(39)
#define COUNTER_MASK    (BIT(48) - 1)

#define PERIOD_MILLISECONDS 100

struct counter_bank {
    uint32_t first_select, first_counter;
    unsigned int count, event;
    bool has_global_control;
};

static struct counter_bank bank;
static unsigned int chosen;

static struct counter_bank find_bank(void)
{
    if (cpu_features.vendor == VENDOR_AMD)
        return (struct counter_bank){ MSR_AMD_EVENT_SELECT_0, MSR_AMD_COUNTER_0, AMD_COUNTERS,
                                      AMD_CYCLES, false };
    if (hw_cpuid(0, 0).a < INTEL_LEAF)
        return (struct counter_bank){ 0 };

    struct cpuid_leaf leaf = hw_cpuid(INTEL_LEAF, 0);
    unsigned int version = leaf.a & 0xff, count = leaf.a >> 8 & 0xff;

    if (!version || leaf.b & INTEL_LACKS_CYCLES)
        return (struct counter_bank){ 0 };
    return (struct counter_bank){ MSR_EVENT_SELECT_0, MSR_COUNTER_0, MIN(count, 8), INTEL_CYCLES,
                                  version >= 2 };
}

/* Intel's counters take only 32 bits, and extend the sign. */
static uint64_t start_value(void)
{
    return -MIN(platform_tsc_khz() * PERIOD_MILLISECONDS, BIT(31) - 1) & COUNTER_MASK;
}

/* Some servers' firmware keeps a counter for itself, and a virtual CPU's may hold no value. */
static bool is_usable(unsigned int index)
{
    uint64_t select, value;

    return hw_try_read_msr(bank.first_select + index, &select) && !(select & SELECT_ENABLE) &&
           hw_try_write_msr(bank.first_counter + index, start_value()) &&
           hw_try_read_msr(bank.first_counter + index, &value) && value & BEFORE_OVERFLOW;
}

static bool prepare_counter(void)
{
    uint64_t enabled;

    bank = find_bank();
    for (chosen = 0; chosen < bank.count && !is_usable(chosen);)
        chosen++;
    if (chosen == bank.count)
        return false;
    return !bank.has_global_control ||
           (hw_try_read_msr(MSR_COUNTERS_ENABLE, &enabled) &&
            hw_try_write_msr(MSR_COUNTERS_ENABLE, enabled | BIT(chosen)) &&
            hw_try_write_msr(MSR_COUNTERS_CLEAR_OVERFLOW, BIT(chosen)));
}

static void rearm_counter(void)
{
    hw_write_msr(bank.first_counter + chosen, start_value());
    if (bank.has_global_control)
        hw_write_msr(MSR_COUNTERS_CLEAR_OVERFLOW, BIT(chosen));

    /* Intel's APIC masks this source each time that it fires. */
    lapic_write(LAPIC_COUNTERS, DELIVER_NMI);
    hw_write_msr(bank.first_select + chosen,
                 bank.event | SELECT_ALL_RINGS | SELECT_INTERRUPT | SELECT_ENABLE);
}

static bool counter_has_fired(void)
{
    return !(hw_read_msr(bank.first_counter + chosen) & BEFORE_OVERFLOW);
}

static void stop_counter(void)
{
    hw_write_msr(bank.first_select + chosen, 0);
    lapic_write(LAPIC_COUNTERS, DELIVER_NMI | LVT_MASKED);
}

const struct nmi_source nmi_from_counter = {
    .name = "a performance counter",
    .prepare = prepare_counter,
    .rearm = rearm_counter,
    .has_fired = counter_has_fired,
    .stop = stop_counter,
};
