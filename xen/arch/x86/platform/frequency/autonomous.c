/*
 * Intel's HWP and AMD's CPPC. Both take a range of levels and a preference, and choose for
 * themselves. They need nothing from dom0, and no timer. Only the order of their fields differs.
 */
#include "arch/x86/cpu/features.h"
#include "arch/x86/platform/frequency/frequency.h"
#include "arch/x86/platform/platform.h"

/* Leaf 6, EAX. */
#define HAS_HWP            BIT(7)
#define HAS_HWP_INTERRUPTS BIT(8)
#define HAS_HWP_WINDOW     BIT(9)
#define HAS_HWP_THRIFT     BIT(10)

#define HAS_CPPC BIT(27) /* leaf 0x80000008, EBX */

/* It cannot be turned off again, and P-states have no effect. So the firmware's choice stands. */
static bool turn_on(uint32_t msr)
{
    uint64_t value;

    return hw_try_read_msr(msr, &value) &&
           ((value & 1) || (frequency_options.allows_autonomous && hw_try_write_msr(msr, 1)));
}

static bool start_hwp(struct frequency *f)
{
    uint32_t offers = cpu_features.reported.basic[LEAF_POWER].a;
    uint64_t levels;

    if (!(offers & HAS_HWP) || !turn_on(MSR_HWP_ENABLE) ||
        !hw_try_read_msr(MSR_HWP_LEVELS, &levels))
        return false;
    if (offers & HAS_HWP_INTERRUPTS)
        hw_try_write_msr(MSR_HWP_INTERRUPTS, 0);
    f->highest = levels;
    f->nominal = levels >> 8;
    f->efficient = levels >> 16;
    f->lowest = levels >> 24;
    f->has_thrift = offers & HAS_HWP_THRIFT;
    f->has_window = offers & HAS_HWP_WINDOW;
    return true;
}

static bool start_cppc(struct frequency *f)
{
    uint64_t levels;

    if (!(cpu_features.reported.extended[8].b & HAS_CPPC) || !turn_on(MSR_AMD_CPPC_ENABLE) ||
        !hw_try_read_msr(MSR_AMD_CPPC_LEVELS, &levels))
        return false;
    f->lowest = levels;
    f->efficient = levels >> 8;
    f->nominal = levels >> 16;
    f->highest = levels >> 24;
    f->has_thrift = true;
    return true;
}

/* The nominal level is taken to be the TSC's rate, so frequencies are estimates. */
static uint32_t khz_of(const struct frequency *f, unsigned int level)
{
    return platform_tsc_khz() * level / f->nominal;
}

static uint8_t level_of(const struct frequency *f, uint32_t khz)
{
    uint64_t level = DIV_ROUND_UP((uint64_t)khz * f->nominal, platform_tsc_khz());

    return MIN(MAX(level, f->lowest), f->highest);
}

bool autonomous_start(struct frequency *f)
{
    if (!(cpu_features.vendor == VENDOR_AMD ? start_cppc(f) : start_hwp(f)) || !f->nominal ||
        f->lowest > f->highest || !f->highest)
        return false;
    f->autonomous = true;
    f->states[f->count++].khz = khz_of(f, f->highest);
    f->states[f->count++].khz = khz_of(f, f->lowest);
    return true;
}

void autonomous_follow_settings(struct frequency *f)
{
    const struct frequency_settings *settings = &f->settings;
    struct level_request request = { .min = level_of(f, settings->min_khz),
                                     .max = level_of(f, settings->max_khz),
                                     .thrift = THRIFT_BALANCED };

    if (settings->governor == GOVERNOR_PERFORMANCE) {
        request.min = request.max;
        request.thrift = 0;
    } else if (settings->governor == GOVERNOR_POWERSAVE) {
        request.max = request.min;
        request.thrift = UINT8_MAX;
    } else if (settings->governor == GOVERNOR_USERSPACE) {
        uint8_t chosen = level_of(f, settings->chosen_khz);

        request.min = request.max = MIN(MAX(chosen, request.min), request.max);
    }
    __atomic_store(&f->request, &request, __ATOMIC_RELAXED);
}

void autonomous_apply(const struct frequency *own)
{
    struct level_request request;

    __atomic_load(&own->request, &request, __ATOMIC_RELAXED);

    /* Turbo is whatever lies above the nominal level. */
    bool capped = own->has_turbo && !READ_ONCE(own->settings.turbo);
    uint64_t max = capped ? MIN(request.max, own->nominal) : request.max;
    uint64_t min = MIN(request.min, max), desired = MIN(request.desired, max);
    uint64_t thrift = own->has_thrift ? request.thrift : 0;
    uint64_t hints = desired << 16 | thrift << 24 | (uint64_t)request.window << 32;

    if (cpu_features.vendor == VENDOR_AMD)
        hw_try_write_msr(MSR_AMD_CPPC_REQUEST, max | min << 8 | hints);
    else
        hw_try_write_msr(MSR_HWP_REQUEST, min | max << 8 | hints);
}
