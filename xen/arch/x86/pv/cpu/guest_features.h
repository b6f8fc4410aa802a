/*
 * Which CPU features a PV guest can have, as lists for cpu_policy.c alone. The first two follow the
 * A and a marks in the cpufeatureset.h of any release that is served, except that TSX is on by
 * default only with `tsx=1`.
 */
#pragma once

#include "arch/x86/cpu/cpuid_table.h"

#define F FEATURE
#define L LATER_FEATURE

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
    F(AVX512_FP16), L(ADDR_MSK_EXT), L(SHA512), L(SM3), L(SM4), L(AVX_IFMA), L(NO_NEST_BP),
    L(AMD_FSRS), L(AMD_FSRC), L(FSRSC), L(AMD_PREFETCHI), L(AVX_VNNI_INT8), L(AVX_NE_CONVERT),
    L(AVX_VNNI_INT16), L(PREFETCHI),
};

static const uint16_t features_on_request[] = {
    F(HLE), F(MOVDIRI), F(MOVDIR64B), F(ITSC), F(AVX512_VP2INTERSECT), F(TSXLDTRK), F(RTM),
    L(CMPCCXADD), L(AVX512_BMM),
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
    F(TSA_L1_NO), L(EPSF),
};

/* clang-format on */

#undef F
#undef L
