/*
 * The errata that matter to a PV host. A source names the vendor's notice, where its number is
 * known, and the file of Linux 6.12 or Xen 4.20, below arch/x86, against which the row was checked.
 *
 * Alder Lake and Raptor Lake need no row, though their INVLPG can miss a global page while PCIDs
 * are on: tlb_cr4() never sets PGE and PCIDE together.
 */
#include "arch/x86/cpu/errata/errata_table.h"

#define LINUX_AMD "Linux kernel/cpu/amd.c"

/* clang-format off */

#define CPUS(...) (const struct affected_cpus[]){ __VA_ARGS__, { 0 } }

#define MODELS(family, first, last)            { family, first, last, ANY_STEPPING, NEVER_FIXED }
#define MODELS_BEFORE(family, first, last, fix) { family, first, last, ANY_STEPPING, fix }
#define BEFORE(family, model, stepping, fix)   { family, model, model, stepping, fix }
#define FAMILY(family)                         MODELS(family, 0x00, 0xff)

#define ZEN_1 MODELS(0x17, 0x00, 0x2f), MODELS(0x17, 0x50, 0x5f)
#define ZEN_2 MODELS(0x17, 0x30, 0x4f), MODELS(0x17, 0x60, 0xaf)
#define ZEN_4 MODELS(0x19, 0x10, 0x1f), MODELS(0x19, 0x60, 0xaf)

const struct erratum errata[] = {
    {
        "tsc-deadline", "the TSC-deadline timer is unreliable; the APIC counts down instead",
        "Linux kernel/apic/apic.c", VENDOR_INTEL,
        CPUS(BEFORE(6, 0x3c, ANY_STEPPING, 0x22),       /* Haswell */
             BEFORE(6, 0x45, ANY_STEPPING, 0x20),
             BEFORE(6, 0x46, ANY_STEPPING, 0x17),
             BEFORE(6, 0x3f, 2, 0x3a),
             BEFORE(6, 0x3f, 4, 0x0f),
             BEFORE(6, 0x3d, ANY_STEPPING, 0x25),       /* Broadwell */
             BEFORE(6, 0x47, ANY_STEPPING, 0x17),
             BEFORE(6, 0x4f, ANY_STEPPING, 0x0b000020),
             BEFORE(6, 0x56, 2, 0x00000011),
             BEFORE(6, 0x56, 3, 0x0700000e),
             BEFORE(6, 0x56, 4, 0x0f00000c),
             BEFORE(6, 0x56, 5, 0x0e000003),
             BEFORE(6, 0x4e, ANY_STEPPING, 0xb2),       /* Skylake */
             BEFORE(6, 0x5e, ANY_STEPPING, 0xb2),
             BEFORE(6, 0x55, 3, 0x01000136),
             BEFORE(6, 0x55, 4, 0x02000014),
             BEFORE(6, 0x8e, ANY_STEPPING, 0x52),       /* Kaby Lake */
             BEFORE(6, 0x9e, ANY_STEPPING, 0x52)),
        .withheld = FEATURE(TSC_DEADLINE),
    },
    {
        /* Each revision here is one above the last that Intel withdrew. */
        "early-ibrs", "this microcode's IBRS and IBPB can crash the host; they are not used",
        "Linux kernel/cpu/intel.c", VENDOR_INTEL,
        CPUS(BEFORE(6, 0x2d, 6, 0x61c),                 /* Sandy Bridge */
             BEFORE(6, 0x2d, 7, 0x713),
             BEFORE(6, 0x3e, 4, 0x42b),                 /* Ivy Bridge */
             BEFORE(6, 0x3c, 3, 0x24),                  /* Haswell */
             BEFORE(6, 0x45, 1, 0x22),
             BEFORE(6, 0x46, 1, 0x19),
             BEFORE(6, 0x3f, 2, 0x3c),
             BEFORE(6, 0x3f, 4, 0x11),
             BEFORE(6, 0x3d, 4, 0x29),                  /* Broadwell */
             BEFORE(6, 0x47, 1, 0x1c),
             BEFORE(6, 0x4f, 1, 0x0b000026),
             BEFORE(6, 0x56, 2, 0x00000015),
             BEFORE(6, 0x56, 3, 0x07000012),
             BEFORE(6, 0x55, 3, 0x0100013f),            /* Skylake */
             BEFORE(6, 0x55, 4, 0x0200003d),
             BEFORE(6, 0x8e, 9, 0x81),                  /* Kaby Lake */
             BEFORE(6, 0x8e, 10, 0x81),
             BEFORE(6, 0x9e, 9, 0x81),
             BEFORE(6, 0x9e, 10, 0x81),
             BEFORE(6, 0x9e, 11, 0x81)),
        .withheld = FEATURE(IBRSB), .reversible = true,
    },
    {
        "flush-filter", "the TLB flush filter can keep stale entries; it is off",
        "AMD errata 63 and 122; " LINUX_AMD, VENDOR_AMD, CPUS(FAMILY(0xf)),
        .msr = MSR_AMD_HWCR, .set = BIT(6),
    },
    {
        "false-lahf", "the firmware claims LAHF for 64-bit code; guests are not told so",
        "AMD erratum 110; " LINUX_AMD, VENDOR_AMD, CPUS(MODELS(0xf, 0x00, 0x13)),
        .withheld = FEATURE(LAHF_LM),
    },
    {
        "gart-walk", "the GART reports false machine checks; they are masked",
        LINUX_AMD, VENDOR_AMD, CPUS(FAMILY(0x10)),
        .msr = MSR_AMD_MC4_MASK, .set = BIT(10),
    },
    {
        "llano-divide", "an integer division can go astray; the CPU's own fix is on",
        "AMD erratum 665; " LINUX_AMD, VENDOR_AMD, CPUS(FAMILY(0x12)),
        .msr = MSR_AMD_DECODE_CONFIG, .set = BIT(31),
    },
    {
        "way-filter", "the instruction cache's way filter slows some work; it is off",
        LINUX_AMD, VENDOR_AMD, CPUS(MODELS(0x15, 0x02, 0x1f)),
        .msr = MSR_AMD_FETCH_CONFIG, .set = 0x1e,
    },
    {
        "hidden-topology", "the firmware may hide the leaf that names siblings; it is shown",
        "Xen cpu/amd.c", VENDOR_AMD, CPUS(MODELS(0x15, 0x10, 0x1f)),
        .msr = MSR_AMD_EXTENDED_FEATURES, .set = BIT(54),
    },
    {
        "locked-write", "a guest's locked instruction can hang the core; the CPU's own fix is on",
        "AMD erratum 793, CVE-2013-6885; " LINUX_AMD, VENDOR_AMD, CPUS(MODELS(0x16, 0x00, 0x0f)),
        .msr = MSR_AMD_LOAD_STORE_CONFIG, .set = BIT(15),
    },
    {
        "fp-divider", "the floating-point divider leaks its last state; the CPU's own fix is on",
        "AMD-SB-7053; " LINUX_AMD, VENDOR_AMD, CPUS(ZEN_1),
        .msr = MSR_AMD_FPU_CONFIG, .set = BIT(9),
    },
    {
        "false-branches", "branches are predicted where there is none; that is off",
        LINUX_AMD, VENDOR_AMD, CPUS(ZEN_2),
        .msr = MSR_AMD_DECODE_CONFIG_2, .set = BIT(1),
    },
    {
        "op-cache", "a corrupt op cache can run a guest's code in ring 0; the CPU's own fix is on",
        "AMD-SB-7052; " LINUX_AMD, VENDOR_AMD, CPUS(ZEN_2),
        .msr = MSR_AMD_BRANCH_CONFIG, .set = BIT(33),
    },
    {
        "zenbleed", "vector registers leak; the CPU's own fix is on, which is slower than microcode",
        LINUX_AMD, VENDOR_AMD,
        CPUS(MODELS_BEFORE(0x17, 0x30, 0x3f, 0x0830107b),
             MODELS_BEFORE(0x17, 0x60, 0x67, 0x0860010c),
             MODELS_BEFORE(0x17, 0x68, 0x6f, 0x08608107),
             MODELS_BEFORE(0x17, 0x70, 0x7f, 0x08701033),
             MODELS_BEFORE(0x17, 0xa0, 0xaf, 0x08a00009),
             ZEN_2),
        .msr = MSR_AMD_DECODE_CONFIG, .set = BIT(9), .reversible = true,
    },
    {
        "shared-btb", "a thread can fetch wrong instruction bytes; the CPU's own fix is on",
        "AMD erratum 1485; " LINUX_AMD, VENDOR_AMD, CPUS(ZEN_4),
        .msr = MSR_AMD_BRANCH_CONFIG, .set = BIT(5),
    },
    {
        /* The MSR hides it from a process's own CPUID too. */
        "rdseed", "RDSEED's numbers are not random; it is hidden",
        LINUX_AMD, VENDOR_AMD,
        CPUS(BEFORE(0x17, 0x47, 0, NEVER_FIXED),        /* Zen 2 */
             BEFORE(0x1a, 0x02, 1, 0x0b00215a),         /* Zen 5 */
             BEFORE(0x1a, 0x08, 1, 0x0b008121),
             BEFORE(0x1a, 0x11, 0, 0x0b101054),
             BEFORE(0x1a, 0x24, 0, 0x0b204037),
             BEFORE(0x1a, 0x44, 0, 0x0b404035),
             BEFORE(0x1a, 0x44, 1, 0x0b404108),
             BEFORE(0x1a, 0x60, 0, 0x0b600037),
             BEFORE(0x1a, 0x68, 0, 0x0b608038),
             BEFORE(0x1a, 0x70, 0, 0x0b700037),
             MODELS(0x1a, 0x00, 0x2f), MODELS(0x1a, 0x40, 0x4f), MODELS(0x1a, 0x60, 0x7f),
             MODELS(0x1a, 0xd0, 0xd7)),
        .msr = MSR_AMD_LEAF_7_FEATURES, .clear = BIT(18), .withheld = FEATURE(RDSEED),
    },
};

/* clang-format on */

const unsigned int errata_count = ARRAY_SIZE(errata);

_Static_assert(ARRAY_SIZE(errata) <= MAX_ERRATA, "raise MAX_ERRATA");
