/*
 * Which CPU features a PV guest can have, as lists for cpu_policy.c alone. The first two follow the
 * A and a marks in <xen/arch-x86/cpufeatureset.h>, except that TSX is never on by default.
 */
#pragma once

#include "arch/x86/cpu/cpuid_table.h"

#define F FEATURE

/* clang-format off */

static const uint16_t features_by_default[] = {
    F(FPU), F(DE), F(TSC), F(MSR), F(PAE), F(MCE), F(CX8), F(APIC), F(SEP), F(MCA), F(CMOV), F(PAT),
    F(CLFLUSH), F(ACPI), F(MMX), F(FXSR), F(SSE), F(SSE2), F(SS), F(HTT), F(SSE3), F(PCLMULQDQ),
    F(SSSE3), F(FMA), F(CX16), F(SSE4_1), F(SSE4_2), F(MOVBE), F(POPCNT), F(AESNI), F(XSAVE),
    F(AVX), F(F16C), F(RDRAND), F(HYPERVISOR), F(SYSCALL), F(NX), F(MMXEXT), F(FFXSR), F(RDTSCP),
    F(LM), F(3DNOWEXT), F(3DNOW), F(LAHF_LM), F(CMP_LEGACY), F(ABM), F(SSE4A), F(MISALIGNSSE),
    F(3DNOWPREFETCH), F(XOP), F(FMA4), F(TBM), F(DBEXT), F(XSAVEOPT), F(XSAVEC), F(XGETBV1),
    F(FSGSBASE), F(BMI1), F(AVX2), F(BMI2), F(ERMS), F(AVX512F), F(AVX512DQ), F(RDSEED), F(ADX),
    F(AVX512_IFMA), F(CLFLUSHOPT), F(CLWB), F(AVX512PF), F(AVX512ER), F(AVX512CD), F(SHA),
    F(AVX512BW), F(AVX512VL), F(PREFETCHWT1), F(AVX512_VBMI), F(AVX512_VBMI2), F(GFNI), F(VAES),
    F(VPCLMULQDQ), F(AVX512_VNNI), F(AVX512_BITALG), F(AVX512_VPOPCNTDQ), F(RDPID), F(CLDEMOTE),
    F(CLZERO), F(RSTR_FP_ERR_PTRS), F(IBPB), F(SSB_NO), F(BTC_NO), F(IBPB_RET), F(AVX512_4VNNIW),
    F(AVX512_4FMAPS), F(FSRM), F(MD_CLEAR), F(SERIALIZE), F(IBRSB), F(STIBP), F(ARCH_CAPS), F(SSBD),
    F(AVX_VNNI), F(AVX512_BF16), F(FZRM), F(FSRS), F(FSRCS), F(LFENCE_DISPATCH), F(VERW_CLEAR),
    F(NSCB), F(SBPB), F(IBPB_BRTYPE), F(SRSO_NO), F(SRSO_US_NO), F(INTEL_PSFD), F(MCDT_NO),
    F(RDCL_NO), F(EIBRS), F(INTEL_SSB_NO), F(MDS_NO), F(IF_PSCHANGE_MC_NO), F(TAA_NO),
    F(SBDR_SSDP_NO), F(FBSDP_NO), F(PSDP_NO), F(FB_CLEAR), F(BHI_NO), F(PBRSB_NO), F(GDS_NO),
    F(RFDS_NO), F(RFDS_CLEAR), F(ITS_NO), F(TSA_SQ_NO), F(TSA_L1_NO),
};

static const uint16_t features_on_request[] = {
    F(HLE), F(MOVDIRI), F(MOVDIR64B), F(ITSC), F(AVX512_VP2INTERSECT), F(TSXLDTRK), F(RTM),
};

/* These warn of a quirk or describe the topology, so a guest may have them on any host. */
static const uint16_t features_always_possible[] = {
    F(HTT), F(CMP_LEGACY), F(HYPERVISOR), F(FDP_EXCP_ONLY), F(NO_FPU_SEL), F(RSBA), F(RRSBA),
    F(RTM_ALWAYS_ABORT),
};

/*
 * These promise no instruction, and Xen or its tools set them where the CPU does not. A CPU
 * policy loses them where the host lacks them, and is not refused.
 */
static const uint16_t features_dropped_quietly[] = {
    F(OSXSAVE), F(OSPKE), F(X2APIC), F(ITSC), F(ARCH_CAPS), F(LFENCE_DISPATCH), F(NSCB),
    F(MD_CLEAR), F(FB_CLEAR), F(RFDS_CLEAR), F(VERW_CLEAR), F(IBPB_RET), F(IBPB_BRTYPE), F(BTC_NO),
    F(SRSO_NO), F(SRSO_US_NO), F(GDS_NO), F(RFDS_NO), F(BHI_NO), F(ITS_NO), F(TSA_SQ_NO),
    F(TSA_L1_NO),
};

/* A feature is listed before those that need it, so one pass settles them all. */
static const struct {
    uint16_t feature, needs;
} feature_dependencies[] = {
    { F(SSSE3), F(SSE3) }, { F(SSE4_1), F(SSSE3) }, { F(SSE4_2), F(SSE4_1) },
    { F(XSAVEOPT), F(XSAVE) }, { F(XSAVEC), F(XSAVE) }, { F(XGETBV1), F(XSAVE) },
    { F(AVX), F(XSAVE) }, { F(FMA), F(AVX) }, { F(FMA4), F(AVX) }, { F(F16C), F(AVX) },
    { F(XOP), F(AVX) }, { F(AVX2), F(AVX) }, { F(VAES), F(AVX2) }, { F(VPCLMULQDQ), F(AVX2) },
    { F(AVX_VNNI), F(AVX2) }, { F(AVX512F), F(AVX2) },
    { F(AVX512DQ), F(AVX512F) }, { F(AVX512_IFMA), F(AVX512F) }, { F(AVX512PF), F(AVX512F) },
    { F(AVX512ER), F(AVX512F) }, { F(AVX512CD), F(AVX512F) }, { F(AVX512BW), F(AVX512F) },
    { F(AVX512VL), F(AVX512F) }, { F(AVX512_VNNI), F(AVX512F) }, { F(AVX512_4VNNIW), F(AVX512F) },
    { F(AVX512_4FMAPS), F(AVX512F) }, { F(AVX512_VPOPCNTDQ), F(AVX512F) },
    { F(AVX512_VP2INTERSECT), F(AVX512F) }, { F(AVX512_VBMI), F(AVX512BW) },
    { F(AVX512_VBMI2), F(AVX512BW) }, { F(AVX512_BITALG), F(AVX512BW) },
    { F(AVX512_BF16), F(AVX512BW) }, { F(TSXLDTRK), F(RTM) },
    { F(STIBP), F(IBRSB) }, { F(SSBD), F(IBRSB) }, { F(INTEL_PSFD), F(IBRSB) },
    { F(EIBRS), F(IBRSB) }, { F(SBPB), F(IBPB) },
};

/* clang-format on */

#undef F
