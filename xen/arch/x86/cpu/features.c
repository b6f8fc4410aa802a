/* Reads the boot CPU's identity and features. */
#include "arch/x86/cpu/features.h"
#include "lib/string.h"

/* What a CPU has that does not say. */
#define DEFAULT_PHYSICAL_BITS 36

struct cpu_features cpu_features;

static void read_subleaves(struct cpuid_table *table, uint32_t leaf)
{
    for (uint32_t subleaf = 0; cpuid_find_leaf(table, leaf, subleaf); subleaf++)
        *cpuid_find_leaf(table, leaf, subleaf) = hw_cpuid(leaf, subleaf);
}

static void read_table(struct cpuid_table *table)
{
    memset(table, 0, sizeof(*table));
    for (uint32_t leaf = 0; leaf < ARRAY_SIZE(table->basic); leaf++) {
        if (leaf_has_subleaves(leaf))
            read_subleaves(table, leaf);
        else
            table->basic[leaf] = hw_cpuid(leaf, 0);
    }
    for (uint32_t i = 0; i < ARRAY_SIZE(table->extended); i++)
        table->extended[i] = hw_cpuid(LEAF_EXTENDED + i, 0);

    /* Past the last leaf of a range, CPUID may have repeated another instead of giving zeros. */
    cpuid_apply_limits(table);

    /* An outer hypervisor may hide XSAVE and still show the leaf that describes it. */
    if (!cpuid_has(table, FEATURE(XSAVE)))
        cpuid_set_feature(table, FEATURE(XSAVEOPT), false);
    if (cpuid_has(table, FEATURE(ARCH_CAPS)))
        cpuid_set_arch_capabilities(table, hw_read_msr(MSR_ARCH_CAPABILITIES));
}

static enum cpu_vendor decode_vendor(struct cpuid_leaf leaf)
{
    const uint32_t name[] = { leaf.b, leaf.d, leaf.c };

    if (!memcmp(name, "GenuineIntel", sizeof(name)))
        return VENDOR_INTEL;
    if (!memcmp(name, "AuthenticAMD", sizeof(name)) || !memcmp(name, "HygonGenuine", sizeof(name)))
        return VENDOR_AMD;
    return VENDOR_OTHER;
}

static void decode_signature(struct cpu_features *cpu, uint32_t signature)
{
    cpu->stepping = signature & 0xf;
    cpu->model = signature >> 4 & 0xf;
    cpu->family = signature >> 8 & 0xf;
    if (cpu->family == 0x6 || cpu->family == 0xf)
        cpu->model |= (signature >> 16 & 0xf) << 4;
    if (cpu->family == 0xf)
        cpu->family += signature >> 20 & 0xff;
}

void cpu_features_detect(void)
{
    struct cpu_features *cpu = &cpu_features;

    read_table(&cpu->cpuid);
    cpu->vendor = decode_vendor(cpu->cpuid.basic[0]);
    decode_signature(cpu, cpu->cpuid.basic[1].a);
    cpu->physical_bits = cpu->cpuid.extended[8].a & 0xff;
    if (!cpu->physical_bits)
        cpu->physical_bits = DEFAULT_PHYSICAL_BITS;
}

void cpu_features_probe_platform_info(void)
{
    uint64_t value;

    /* The MSR's other bits give clock ratios, which are no feature. */
    if (cpu_features.vendor == VENDOR_INTEL && hw_try_read_msr(MSR_PLATFORM_INFO, &value))
        cpu_features.cpuid.platform_info = value & PLATFORM_INFO_CPUID_FAULTING;
}
