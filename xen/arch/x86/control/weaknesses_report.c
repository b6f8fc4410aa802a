/*
 * Gives a verdict on each known hardware weakness. Whether the CPU has it is cpu/weaknesses.c's to
 * say. Whether it is covered depends on nearly every layer: on the host's defences, on the
 * isolation policy, on the checks of page tables and on what guests are given. Nothing here changes
 * the machine, and docs/security.md explains each name.
 */
#include "arch/x86/control/weaknesses_report.h"
#include "arch/x86/cpu/defences.h"
#include "arch/x86/cpu/errata/errata.h"
#include "arch/x86/cpu/features.h"
#include "arch/x86/cpu/weaknesses.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/mm/mm.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/xpti/isolation_policy.h"
#include "common/console/console.h"

#define OPTION_SRBDS_UNGUARDED BIT(0)
#define OPTION_GDS_UNGUARDED   BIT(4)

static const char no_microcode[] = "the microcode has no defence";
static const char turned_off[] = "turned off by spec-ctrl=";

struct verdict {
    enum exposure exposure;
    const char *detail;
};

static struct verdict verdict(enum exposure exposure, const char *detail)
{
    return (struct verdict){ exposure, detail };
}

static struct verdict by_verw(bool microcode_clears)
{
    if (!microcode_clears)
        return verdict(OPEN, no_microcode);
    return defences.clear_buffers ? verdict(COVERED, "VERW") : verdict(OPEN, turned_off);
}

static struct verdict by_microcode(bool has_control, uint64_t unguarded)
{
    uint64_t options;

    if (!has_control || !hw_try_read_msr(MSR_MICROCODE_OPTIONS, &options))
        return verdict(OPEN, no_microcode);
    return options & unguarded ? verdict(OPEN, "the firmware turned the microcode's defence off")
                               : verdict(COVERED, "microcode");
}

static struct verdict judge_meltdown(void)
{
    const struct isolation_request defaults = { CHOICE_DEFAULT, CHOICE_DEFAULT };

    if (!xpti_decide_isolation(false, defaults).xpti)
        return verdict(OPEN, "XPTI is off for guests");
    if (!xpti_decide_isolation(true, defaults).xpti)
        return verdict(PARTLY_COVERED, "XPTI is off for dom0");
    return verdict(COVERED, "XPTI");
}

static struct verdict judge_spectre_v2(void)
{
    if (defences.barrier_on_switch)
        return verdict(COVERED, "retpolines, and IBPB between vCPUs");
    return verdict(PARTLY_COVERED, cpu_has(IBRSB) || cpu_has(IBPB)
                                       ? "retpolines; IBPB is turned off by spec-ctrl="
                                       : "retpolines; the microcode has no IBPB");
}

static struct verdict judge_return_stack(void)
{
    if (!defences.refill_on_switch)
        return verdict(OPEN, turned_off);
    if (!cpu_has(SMEP))
        return verdict(PARTLY_COVERED, "refilled between vCPUs; the CPU has no SMEP");
    return verdict(COVERED, "SMEP, and a refill between vCPUs");
}

static struct verdict judge_retbleed(void)
{
    if (defences.forced_control & SPEC_CTRL_IBRS)
        return verdict(COVERED, "enhanced IBRS");
    return verdict(OPEN, "returns are not guarded");
}

static struct verdict judge_bhi(void)
{
    if (defences.forced_control & SPEC_CTRL_BHI_DIS_S)
        return verdict(COVERED, "BHI_DIS_S");
    if (!affected_by_retbleed() || (defences.forced_control & SPEC_CTRL_RRSBA_DIS_S))
        return verdict(COVERED, "retpolines");
    return verdict(OPEN, "branch history is not cleared");
}

static struct verdict judge_store_bypass(void)
{
    if (defences.forced_control & SPEC_CTRL_SSBD)
        return verdict(COVERED, "SSBD is always on");
    if (cpuid_has(&default_cpu_policy.cpuid, FEATURE(SSBD)))
        return verdict(PARTLY_COVERED, "each guest chooses SSBD for itself");
    return verdict(OPEN, "guests have no SSBD");
}

static struct verdict judge_zenbleed(void)
{
    if (erratum_state("zenbleed") == ERRATUM_FIXED_BY_MICROCODE)
        return verdict(COVERED, "microcode");
    if (erratum_state("zenbleed") == ERRATUM_WORKED_AROUND)
        return verdict(COVERED, "the CPU's own fix");
    return verdict(OPEN, "unless the microcode has the fix");
}

static struct weakness weakness(const char *name, bool affected, struct verdict if_affected)
{
    if (!affected)
        return (struct weakness){ name, NOT_AFFECTED, "" };
    return (struct weakness){ name, if_affected.exposure, if_affected.detail };
}

void weaknesses_assess(struct weakness list[WEAKNESSES])
{
    const struct verdict undefended = verdict(OPEN, "no defence in the hypervisor");
    const struct weakness all[] = {
        weakness("meltdown", affected_by_meltdown(), judge_meltdown()),
        weakness("l1tf", affected_by_l1tf(),
                 l1tf_is_checked(false) ? verdict(COVERED, "guests' page tables are checked")
                                        : verdict(OPEN, "pv-l1tf is off for guests")),
        weakness("spectre-v1", true, verdict(PARTLY_COVERED, "guests' indices are masked")),
        weakness("spectre-v2", true, judge_spectre_v2()),
        weakness("return-stack", true, judge_return_stack()),
        weakness("retbleed", affected_by_retbleed(), judge_retbleed()),
        weakness("bhi", affected_by_bhi(), judge_bhi()),
        weakness("its", affected_by_its(), undefended),
        weakness("srso", affected_by_srso(), undefended),
        weakness("mds", affected_by_mds(), by_verw(cpu_has(MD_CLEAR))),
        weakness("taa", affected_by_taa(),
                 defences.tsx_disabled ? verdict(COVERED, "TSX is disabled")
                                       : by_verw(cpu_has(MD_CLEAR))),
        weakness("mmio-stale-data", affected_by_mmio_stale_data(),
                 verdict(COVERED, "no guest is given a device")),
        weakness("rfds", affected_by_rfds(), by_verw(cpu_has(RFDS_CLEAR))),
        weakness("tsa", affected_by_tsa(), by_verw(cpu_has(VERW_CLEAR))),
        weakness("sibling-threads", cpus_threads_per_core() > 1, verdict(OPEN, "boot with smt=0")),
        weakness("store-bypass", affected_by_store_bypass(), judge_store_bypass()),
        weakness("lazy-fpu", affected_by_meltdown(), verdict(COVERED, "eager switching")),
        weakness("srbds", affected_by_srbds(),
                 by_microcode(cpu_has(SRBDS_CTRL), OPTION_SRBDS_UNGUARDED)),
        weakness("gds", affected_by_gds(),
                 defences.avx_withheld
                     ? verdict(COVERED, "guests get no AVX; see spec-ctrl=gds-mit")
                     : by_microcode(cpu_has(GDS_CTRL), OPTION_GDS_UNGUARDED)),
        weakness("zenbleed", affected_by_zenbleed(), judge_zenbleed()),
        weakness("divider", affected_by_divider_leak(), undefended),
        weakness("device-dma", true,
                 verdict(OPEN, "DMA is not translated: dom0 and its devices are trusted")),
    };

    _Static_assert(ARRAY_SIZE(all) == WEAKNESSES, "the count in the header is out of date");
    for (size_t i = 0; i < WEAKNESSES; i++)
        list[i] = all[i];
}

const char *exposure_name(enum exposure exposure)
{
    static const char *const names[] = {
        [NOT_AFFECTED] = "not affected",
        [COVERED] = "covered",
        [PARTLY_COVERED] = "partly covered",
        [OPEN] = "open",
    };

    return names[exposure];
}

void weaknesses_log(void)
{
    struct weakness list[WEAKNESSES];

    weaknesses_assess(list);
    printk("Hardware weaknesses, with microcode %#x:", defences.microcode);
    for (size_t i = 0; i < WEAKNESSES; i++)
        if (list[i].exposure != NOT_AFFECTED)
            printk("  %s: %s (%s)", list[i].name, exposure_name(list[i].exposure), list[i].detail);
}
