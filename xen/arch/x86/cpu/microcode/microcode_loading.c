/* What Intel's and AMD's CPUs need in order to name their microcode, and to take an update. */
#include "arch/x86/cpu/microcode/microcode.h"

#include "arch/x86/cpu/features.h"
#include "arch/x86/hw/firmware/amd_microcode.h"
#include "arch/x86/hw/hw.h"

/* From Zen 3 on, an update may name the oldest revision that can take it. */
#define AMD_OLDEST_REVISION 12
#define FAMILY_ZEN_3        0x19

static bool is_intel(void)
{
    return cpu_features.vendor == VENDOR_INTEL;
}

static uint64_t read_or_zero(uint32_t msr)
{
    uint64_t value;

    return hw_try_read_msr(msr, &value) ? value : 0;
}

uint32_t microcode_revision(void)
{
    if (cpu_features.vendor == VENDOR_AMD)
        return read_or_zero(MSR_MICROCODE_REVISION);

    /* It is CPUID that puts the revision there. */
    hw_try_write_msr(MSR_MICROCODE_REVISION, 0);
    hw_cpuid(1, 0);
    return read_or_zero(MSR_MICROCODE_REVISION) >> 32;
}

uint32_t microcode_platform(void)
{
    return is_intel() ? BIT(read_or_zero(MSR_PLATFORM_ID) >> 50 & 7) : 0;
}

struct blob microcode_find_update(struct blob file)
{
    uint32_t signature = hw_cpuid(1, 0).a;

    if (is_intel())
        return intel_find_update(file, signature, microcode_platform());
    return cpu_features.vendor == VENDOR_AMD ? amd_find_update(file, signature) : EMPTY_BLOB;
}

const char *microcode_hazard(struct blob update)
{
    uint32_t present = microcode_revision(), wanted = blob_word(update, UPDATE_REVISION);
    uint32_t oldest = blob_word(update, AMD_OLDEST_REVISION);

    if (cpu_features.vendor != VENDOR_AMD)
        return NULL;
    if (cpu_features.family == 0x10 &&
        (present == 0x01000098 || present == 0x0100009f || present == 0x010000af))
        return "this CPU can hang if its present revision is replaced";

    /* The field once held a checksum. A revision differs from the update's only in its last byte.
     */
    if (cpu_features.family >= FAMILY_ZEN_3 && oldest >> 8 == wanted >> 8 && present < oldest)
        return "it needs newer firmware";
    return NULL;
}

bool microcode_apply(struct blob update, bool even_if_older)
{
    uint32_t wanted = blob_word(update, UPDATE_REVISION), present = microcode_revision();

    /* AMD's threads share the revision number, but each needs its own load. */
    if (is_intel() && (wanted > present || even_if_older)) {
        hw_flush_caches();
        hw_try_write_msr(MSR_INTEL_MICROCODE_LOAD, (uintptr_t)update.bytes + INTEL_HEADER_SIZE);
    } else if (!is_intel() && (wanted >= present || even_if_older)) {
        hw_load_amd_microcode(update.bytes, update.size);
    }
    present = microcode_revision();
    return even_if_older ? present == wanted : present >= wanted;
}
