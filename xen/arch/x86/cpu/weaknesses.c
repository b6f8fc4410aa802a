/*
 * Judges the CPU by what it says of itself and by its family. Where that leaves doubt, it counts as
 * affected. Nothing here changes the machine, and docs/security.md explains each name.
 */
#include "arch/x86/cpu/weaknesses.h"
#include "arch/x86/cpu/defences.h"
#include "arch/x86/mm/mm.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/xpti/policy.h"
#include "common/console/console.h"

#define OPTION_SRBDS_UNGUARDED BIT(0)
#define OPTION_GDS_UNGUARDED   BIT(4)

static const char no_microcode[] = "the microcode has no defence";
static const char turned_off[] = "turned off by spec-ctrl=";

/* An unknown vendor gets Intel's weaknesses. */
static bool like_intel(void)
{
    return cpu_features.vendor != VENDOR_AMD;
}

static bool amd_family(unsigned int first, unsigned int last)
{
    return !like_intel() && cpu_features.family >= first && cpu_features.family <= last;
}

static bool is_zen_2(void)
{
    return amd_family(0x17, 0x17) && cpu_features.model >= 0x30;
}

/* Intel's big cores from Skylake to Rocket Lake. */
static bool is_skylake_era(void)
{
    return like_intel() && host_has(AVX2) && host_has(CLFLUSHOPT) && !host_has(SERIALIZE);
}

static bool has_mds(void)
{
    return like_intel() && !host_has(MDS_NO);
}

static bool has_taa(void)
{
    return like_intel() && (host_has(RTM) || host_has(TSX_CTRL)) && !host_has(TAA_NO);
}

/* It affects Atom cores from Goldmont on: they have SHA and no AVX, or sit in hybrid CPUs. */
static bool has_rfds(void)
{
    bool atom = (host_has(SHA) && !host_has(AVX)) || host_has(HYBRID);

    return like_intel() && !host_has(RFDS_NO) && (atom || host_has(RFDS_CLEAR));
}

static bool has_tsa(void)
{
    return amd_family(0x19, 0x19) && !(host_has(TSA_SQ_NO) && host_has(TSA_L1_NO));
}

/* An outer hypervisor may show an older model than the one that it runs on. */
bool gds_lacks_microcode(void)
{
    return like_intel() && host_has(AVX) && !host_has(GDS_NO) && !host_has(GDS_CTRL) &&
           (is_skylake_era() || cpu_features.virtualised);
}

bool verw_closes_a_leak(void)
{
    bool taa_is_live = has_taa() && !speculation.tsx_disabled;

    return ((has_mds() || taa_is_live) && host_has(MD_CLEAR)) ||
           (has_rfds() && host_has(RFDS_CLEAR)) || (has_tsa() && host_has(VERW_CLEAR));
}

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
    return cpu_features.clear_buffers ? verdict(COVERED, "VERW") : verdict(OPEN, turned_off);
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

    if (!policy_decide(false, defaults).xpti)
        return verdict(OPEN, "XPTI is off for guests");
    if (!policy_decide(true, defaults).xpti)
        return verdict(PARTLY_COVERED, "XPTI is off for dom0");
    return verdict(COVERED, "XPTI");
}

static struct verdict judge_spectre_v2(void)
{
    if (speculation.barrier_on_switch)
        return verdict(COVERED, "retpolines, and IBPB between vCPUs");
    return verdict(PARTLY_COVERED, host_has(IBRSB) || host_has(IBPB)
                                       ? "retpolines; IBPB is turned off by spec-ctrl="
                                       : "retpolines; the microcode has no IBPB");
}

static struct verdict judge_return_stack(void)
{
    if (!speculation.refill_on_switch)
        return verdict(OPEN, turned_off);
    if (!cpu_features.smep)
        return verdict(PARTLY_COVERED, "refilled between vCPUs; the CPU has no SMEP");
    return verdict(COVERED, "SMEP, and a refill between vCPUs");
}

/* Such a CPU may predict a return like an indirect branch, which undoes a retpoline. */
static bool has_retbleed(void)
{
    if (like_intel())
        return host_has(RSBA) || host_has(RRSBA) || (is_skylake_era() && !host_has(EIBRS));
    return amd_family(0x15, 0x18) && !host_has(BTC_NO);
}

static struct verdict judge_retbleed(void)
{
    if (speculation.forced_control & SPEC_CTRL_IBRS)
        return verdict(COVERED, "enhanced IBRS");
    return verdict(OPEN, "returns are not guarded");
}

static struct verdict judge_bhi(void)
{
    if (speculation.forced_control & SPEC_CTRL_BHI_DIS_S)
        return verdict(COVERED, "BHI_DIS_S");
    if (!has_retbleed() || (speculation.forced_control & SPEC_CTRL_RRSBA_DIS_S))
        return verdict(COVERED, "retpolines");
    return verdict(OPEN, "branch history is not cleared");
}

static struct verdict judge_store_bypass(void)
{
    if (speculation.forced_control & SPEC_CTRL_SSBD)
        return verdict(COVERED, "SSBD is always on");
    if (policy_has(&default_policy, FEATURE(SSBD)))
        return verdict(PARTLY_COVERED, "each guest chooses SSBD for itself");
    return verdict(OPEN, "guests have no SSBD");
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
    bool no_stale_mmio = host_has(SBDR_SSDP_NO) && host_has(FBSDP_NO) && host_has(PSDP_NO);
    const struct weakness all[] = {
        weakness("meltdown", cpu_features.meltdown, judge_meltdown()),
        weakness("l1tf", cpu_has_l1tf(),
                 l1tf_is_checked(false) ? verdict(COVERED, "guests' page tables are checked")
                                        : verdict(OPEN, "pv-l1tf is off for guests")),
        weakness("spectre-v1", true, verdict(PARTLY_COVERED, "guests' indices are masked")),
        weakness("spectre-v2", true, judge_spectre_v2()),
        weakness("return-stack", true, judge_return_stack()),
        weakness("retbleed", has_retbleed(), judge_retbleed()),
        weakness("bhi", like_intel() && !host_has(BHI_NO), judge_bhi()),
        weakness("its", host_has(EIBRS) && !host_has(ITS_NO) && !host_has(BHI_CTRL), undefended),
        weakness("srso", amd_family(0x17, 0x1a) && !host_has(SRSO_NO), undefended),
        weakness("mds", has_mds(), by_verw(host_has(MD_CLEAR))),
        weakness("taa", has_taa(),
                 speculation.tsx_disabled ? verdict(COVERED, "TSX is disabled")
                                          : by_verw(host_has(MD_CLEAR))),
        weakness("mmio-stale-data", like_intel() && !no_stale_mmio,
                 verdict(COVERED, "no guest is given a device")),
        weakness("rfds", has_rfds(), by_verw(host_has(RFDS_CLEAR))),
        weakness("tsa", has_tsa(), by_verw(host_has(VERW_CLEAR))),
        weakness("sibling-threads", cpus_threads_per_core() > 1, verdict(OPEN, "boot with smt=0")),
        weakness("store-bypass", !host_has(SSB_NO) && !host_has(INTEL_SSB_NO),
                 judge_store_bypass()),
        weakness("lazy-fpu", cpu_features.meltdown, verdict(COVERED, "eager switching")),
        weakness("srbds", host_has(SRBDS_CTRL) || (has_mds() && host_has(RDRAND)),
                 by_microcode(host_has(SRBDS_CTRL), OPTION_SRBDS_UNGUARDED)),
        weakness("gds", host_has(GDS_CTRL) || gds_lacks_microcode(),
                 speculation.avx_withheld
                     ? verdict(COVERED, "guests get no AVX; see spec-ctrl=gds-mit")
                     : by_microcode(host_has(GDS_CTRL), OPTION_GDS_UNGUARDED)),
        weakness("zenbleed", is_zen_2(), verdict(OPEN, "unless the microcode has the fix")),
        weakness("divider", amd_family(0x17, 0x18) && !is_zen_2(), undefended),
        weakness("device-dma", true, verdict(OPEN, "no IOMMU: dom0 and its devices are trusted")),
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
    printk("Hardware weaknesses, with microcode %#x:", speculation.microcode);
    for (size_t i = 0; i < WEAKNESSES; i++)
        if (list[i].exposure != NOT_AFFECTED)
            printk("  %s: %s (%s)", list[i].name, exposure_name(list[i].exposure), list[i].detail);
}
