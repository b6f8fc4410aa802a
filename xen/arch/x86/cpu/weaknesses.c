/*
 * Judges the CPU by what it says of itself and by its family. Where that leaves doubt, it counts as
 * affected. A feature whose name ends in _NO is the CPU's own claim to be immune.
 *
 * Withholding a feature by an option cures nothing, so the signs of a weakness are taken from what
 * the CPU reports.
 */
#include "arch/x86/cpu/weaknesses.h"
#include "arch/x86/cpu/features.h"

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
    return like_intel() && cpu_reports(AVX2) && cpu_reports(CLFLUSHOPT) && !cpu_reports(SERIALIZE);
}

bool affected_by_meltdown(void)
{
    return like_intel() && !cpu_has(RDCL_NO);
}

bool affected_by_l1tf(void)
{
    /* Atoms up to Goldmont Plus, and Xeon Phi. */
    static const uint8_t immune_models[] = { 0x1c, 0x26, 0x27, 0x35, 0x36, 0x37, 0x4a, 0x4c, 0x4d,
                                             0x57, 0x5a, 0x5c, 0x5d, 0x5f, 0x6e, 0x75, 0x7a, 0x85 };

    if (cpu_features.vendor != VENDOR_INTEL || cpu_has(RDCL_NO))
        return false;
    for (unsigned int i = 0; i < ARRAY_SIZE(immune_models); i++) {
        if (cpu_features.family == 6 && cpu_features.model == immune_models[i])
            return false;
    }
    return true;
}

bool affected_by_mds(void)
{
    return like_intel() && !cpu_has(MDS_NO);
}

/* A CPU that has TSX_CTRL has TSX too, even while that control hides it from CPUID. */
bool affected_by_taa(void)
{
    return like_intel() && (cpu_reports(RTM) || cpu_reports(TSX_CTRL)) && !cpu_has(TAA_NO);
}

bool affected_by_mmio_stale_data(void)
{
    return like_intel() && !(cpu_has(SBDR_SSDP_NO) && cpu_has(FBSDP_NO) && cpu_has(PSDP_NO));
}

/* It affects Atom cores from Goldmont on: they have SHA and no AVX, or sit in hybrid CPUs. */
bool affected_by_rfds(void)
{
    bool atom = (cpu_reports(SHA) && !cpu_reports(AVX)) || cpu_reports(HYBRID);

    return like_intel() && !cpu_has(RFDS_NO) && (atom || cpu_reports(RFDS_CLEAR));
}

bool affected_by_tsa(void)
{
    return amd_family(0x19, 0x19) && !(cpu_has(TSA_SQ_NO) && cpu_has(TSA_L1_NO));
}

bool affected_by_srbds(void)
{
    return cpu_reports(SRBDS_CTRL) || (affected_by_mds() && cpu_reports(RDRAND));
}

bool affected_by_gds(void)
{
    return cpu_reports(GDS_CTRL) || gds_lacks_microcode();
}

/* An outer hypervisor may show an older model than the one that it runs on. */
bool gds_lacks_microcode(void)
{
    return like_intel() && cpu_has(AVX) && !cpu_has(GDS_NO) && !cpu_has(GDS_CTRL) &&
           (is_skylake_era() || cpu_has(HYPERVISOR));
}

/* Such a CPU may predict a return like an indirect branch, which undoes a retpoline. */
bool affected_by_retbleed(void)
{
    if (like_intel())
        return cpu_reports(RSBA) || cpu_reports(RRSBA) || (is_skylake_era() && !cpu_has(EIBRS));
    return amd_family(0x15, 0x18) && !cpu_has(BTC_NO);
}

bool affected_by_bhi(void)
{
    return like_intel() && !cpu_has(BHI_NO);
}

bool affected_by_its(void)
{
    return cpu_reports(EIBRS) && !cpu_has(ITS_NO) && !cpu_has(BHI_CTRL);
}

bool affected_by_srso(void)
{
    return amd_family(0x17, 0x1a) && !cpu_has(SRSO_NO);
}

bool affected_by_store_bypass(void)
{
    return !cpu_has(SSB_NO) && !cpu_has(INTEL_SSB_NO);
}

bool affected_by_zenbleed(void)
{
    return is_zen_2();
}

bool affected_by_divider_leak(void)
{
    return amd_family(0x17, 0x18) && !is_zen_2();
}
