/* What Linux's ACPI code asks and tells about the CPUs' idle states and P-states. */
#include "arch/x86/platform/power/processor_info.h"

#include "arch/x86/cpu/features.h"
#include "arch/x86/platform/frequency/frequency.h"
#include "arch/x86/platform/idle/idle.h"
#include "arch/x86/platform/machine.h"
#include "common/port/guest_copy.h"
#include "lib/abi.h"

#include <xen/platform.h>

#define ANY_PROCESSOR UINT32_MAX

/* The argument of ACPI's _PDC. The firmware offers only the states that these bits ask for. */
struct abilities {
    uint32_t revision, words, bits;
};

#define CAN_SET_P_STATE_BY_MSR        BIT(0)
#define CAN_HALT                      BIT(1)
#define CAN_DIFFER_IN_C1_AND_P        BIT(3)
#define CAN_DIFFER_IN_C2_AND_C3       BIT(4)
#define CAN_COORDINATE_P_STATES       BIT(5)
#define CAN_MWAIT_FOR_C1              BIT(8)
#define CAN_MWAIT_FOR_C2_AND_C3       BIT(9)
#define CAN_LEAVE_P_STATES_TO_THE_CPU BIT(11)

static int tell_abilities(gva_t buffer)
{
    struct abilities abilities;

    if (copy_from_guest(&abilities, buffer, sizeof(abilities)))
        return -XEN_EFAULT;
    if (abilities.revision != 1 || !abilities.words)
        return -XEN_EINVAL;

    abilities.bits = CAN_DIFFER_IN_C1_AND_P;
    if (idle_settings.enabled)
        abilities.bits |= CAN_HALT | CAN_DIFFER_IN_C2_AND_C3;
    if (idle_settings.enabled && mwait_is_usable())
        abilities.bits |= CAN_MWAIT_FOR_C1 | CAN_MWAIT_FOR_C2_AND_C3;

    /* Even under cpufreq=none: Linux's driver uploads no idle state unless it finds P-states. */
    if (cpu_has(EIST))
        abilities.bits |=
            CAN_SET_P_STATE_BY_MSR | CAN_COORDINATE_P_STATES | CAN_LEAVE_P_STATES_TO_THE_CPU;
    return copy_to_guest(buffer, &abilities, sizeof(abilities));
}

static int find_cpu(uint32_t acpi_id)
{
    for (unsigned int i = 0; i < acpi.cpu_count; i++) {
        if (acpi.cpus[i].acpi_id != acpi_id)
            continue;
        for_each_cpu (cpu, &started_cpus) {
            if (cpus[cpu].apic_id == acpi.cpus[i].apic_id)
                return cpu;
        }
    }
    return -1;
}

int power_take_processor_info(const struct xenpf_set_processor_pminfo *info)
{
    int cpu = find_cpu(info->id);

    if (cpu < 0 && !(info->type == XEN_PM_PDC && info->id == ANY_PROCESSOR))
        return -XEN_EINVAL;
    switch (info->type) {
    case XEN_PM_PDC:
        return tell_abilities(handle_gva(info->u.pdc));
    case XEN_PM_CX:
        return idle_take_states(cpu, &info->u.power);
    case XEN_PM_PX:
        return p_states_take(cpu, &info->u.perf);
    case XEN_PM_TX:
        return -XEN_ENOSYS;
    default:
        return -XEN_EINVAL;
    }
}

void power_amend_cpuid(uint32_t leaf, struct cpuid_leaf *result)
{
    if (!idle_settings.enabled || !mwait_is_usable() || !cpu_has(EIST))
        return;
    if (leaf == 1)
        result->c |= BIT(FEATURE(MONITOR) % 32) | BIT(FEATURE(EIST) % 32);
    else if (leaf == LEAF_MWAIT)
        *result = cpu_features.reported.basic[LEAF_MWAIT];
}
