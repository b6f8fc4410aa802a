/*
 * Hiding TSX from CPUID does not stop a guest from using it, so it is turned off in the CPU. There
 * are two controls, of which a CPU has at most one: TSX_CTRL from Cascade Lake on, and
 * TSX_FORCE_ABORT in Skylake's later microcode.
 */
#include "arch/x86/cpu/tsx.h"
#include "arch/x86/cpu/features.h"
#include "arch/x86/cpu/spec_ctrl_option.h"
#include "common/console/console.h"

#define TSX_ABORT BIT(0)
#define TSX_HIDE  BIT(1)
#define TSX_ALLOW BIT(2) /* in TSX_FORCE_ABORT, where the microcode turns TSX off by default */

enum choice tsx_option;

/* What every CPU gets. An MSR of 0 leaves them as they are. */
static uint32_t control_msr, control_value;

static bool parse_tsx(const char *value)
{
    bool on;

    if (!parse_boolean(value, &on))
        return false;
    tsx_option = on ? CHOICE_ON : CHOICE_OFF;
    return true;
}
BOOT_OPTION("tsx", parse_tsx);

bool tsx_has_control(void)
{
    return cpu_reports(TSX_CTRL) || cpu_reports(TSX_FORCE_ABORT);
}

static bool try_control(bool on)
{
    uint32_t msr = cpu_reports(TSX_CTRL) ? MSR_TSX_CONTROL : MSR_TSX_FORCE_ABORT;
    uint32_t value;

    if (cpu_reports(TSX_CTRL))
        value = on ? 0 : TSX_ABORT | TSX_HIDE;
    else if (cpu_reports(RTM_ALWAYS_ABORT))
        value = on ? TSX_ALLOW : TSX_ABORT | TSX_HIDE;
    else
        value = on ? 0 : TSX_ABORT;

    if (!tsx_has_control() || !hw_try_write_msr(msr, value))
        return false;
    control_msr = msr;
    control_value = value;
    cpu_features_detect();
    return true;
}

bool tsx_init(void)
{
    bool against_taa = cpu_reports(TSX_CTRL) && !cpu_has(TAA_NO) && !spec_ctrl_option.all_off;

    if (tsx_option == CHOICE_ON) {
        try_control(true);
        if (!cpu_has(RTM) || cpu_reports(RTM_ALWAYS_ABORT))
            log_at(LOG_WARNING, "tsx=1 is not honoured: this CPU has no TSX that works");
        return false;
    }
    if (tsx_option == CHOICE_DEFAULT && !against_taa)
        return false;

    /* TSX_FORCE_ABORT leaves lock elision working, and with it TAA. */
    if (try_control(false))
        return control_msr == MSR_TSX_CONTROL;
    if (tsx_option == CHOICE_OFF && (cpu_reports(RTM) || cpu_reports(HLE)))
        log_at(LOG_WARNING, "tsx=0 only hides TSX from guests: this CPU cannot turn it off");
    return false;
}

void tsx_init_cpu(void)
{
    if (control_msr)
        hw_try_write_msr(control_msr, control_value);
}
