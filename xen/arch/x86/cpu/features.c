/* Reads the boot CPU's identity and features. */
#include "arch/x86/hw/hw.h"
#include "lib/string.h"

#define ARCH_CAPABILITY_RDCL_NO BIT(0)

struct cpu_features cpu_features;

static enum cpu_vendor read_vendor(void)
{
    struct cpuid_leaf leaf = hw_cpuid(0, 0);
    const uint32_t name[] = { leaf.b, leaf.d, leaf.c };

    if (!memcmp(name, "GenuineIntel", sizeof(name)))
        return VENDOR_INTEL;
    if (!memcmp(name, "AuthenticAMD", sizeof(name)) || !memcmp(name, "HygonGenuine", sizeof(name)))
        return VENDOR_AMD;
    return VENDOR_OTHER;
}

/* Past the last leaf of a range, CPUID repeats another leaf instead of giving zeros. */
static struct cpuid_leaf leaf_or_zeros(uint32_t leaf, uint32_t subleaf)
{
    if (leaf > hw_cpuid(leaf & 0x80000000, 0).a)
        return (struct cpuid_leaf){ 0 };
    return hw_cpuid(leaf, subleaf);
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
    struct cpuid_leaf basic = hw_cpuid(1, 0);
    struct cpuid_leaf structured = leaf_or_zeros(7, 0);
    struct cpuid_leaf extended = leaf_or_zeros(0x80000001, 0);
    unsigned int physical_bits = leaf_or_zeros(0x80000008, 0).a & 0xff;

    cpu->vendor = read_vendor();
    decode_signature(cpu, basic.a);
    cpu->physical_bits = physical_bits ? physical_bits : 36;

    cpu->pcid = basic.c & BIT(17);
    cpu->x2apic = basic.c & BIT(21);
    cpu->tsc_deadline = basic.c & BIT(24);
    cpu->xsave = basic.c & BIT(26);
    cpu->virtualised = basic.c & BIT(31);
    cpu->fsgsbase = structured.b & BIT(0);
    cpu->smep = structured.b & BIT(7);
    cpu->invpcid = structured.b & BIT(10);
    cpu->smap = structured.b & BIT(20);
    cpu->xsaveopt = cpu->xsave && (leaf_or_zeros(0xd, 1).a & BIT(0));
    cpu->gigabyte_pages = extended.d & BIT(26);
    cpu->rdtscp = extended.d & BIT(27);
    cpu->invariant_tsc = leaf_or_zeros(0x80000007, 0).d & BIT(8);

    cpu->arch_capabilities = structured.d & BIT(29) ? hw_read_msr(MSR_ARCH_CAPABILITIES) : 0;
    cpu->meltdown =
        cpu->vendor != VENDOR_AMD && !(cpu->arch_capabilities & ARCH_CAPABILITY_RDCL_NO);
}
