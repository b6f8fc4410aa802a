/* Finds a CPU's update in the vendors' microcode files. No size in them is trusted. */
#include "arch/x86/cpu/microcode/microcode.h"

#define INTEL_VERSION           0
#define INTEL_CPU               12
#define INTEL_PLATFORMS         24
#define INTEL_DATA_SIZE         28
#define INTEL_TOTAL_SIZE        32
#define INTEL_DEFAULT_DATA_SIZE 2000
#define INTEL_MORE_CPUS_HEADER  20
#define INTEL_MORE_CPUS_ENTRY   12

#define AMD_MAGIC          0x00414d44
#define AMD_SECTION_HEADER 8
#define AMD_CPU_TABLE      0
#define AMD_PATCH          1
#define AMD_CPU_ENTRY      16
#define AMD_CPU_CLASS      12
#define AMD_PATCH_CLASS    24
#define AMD_PATCH_HEADER   64

static struct blob newer(struct blob best, struct blob update)
{
    bool is_newer = blob_word(update, UPDATE_REVISION) > blob_word(best, UPDATE_REVISION);

    return !best.size || is_newer ? update : best;
}

static bool sums_to_zero(struct blob blob)
{
    uint32_t sum = 0;

    for (size_t offset = 0; offset < blob.size; offset += 4)
        sum += blob_word(blob, offset);
    return sum == 0;
}

/* An update that names no platform suits all. */
static bool is_for_platform(uint32_t platforms, uint32_t platform)
{
    return !platforms || platforms & platform;
}

static bool intel_update_suits(struct blob update, size_t more_cpus, uint32_t signature,
                               uint32_t platform)
{
    size_t entry = more_cpus + INTEL_MORE_CPUS_HEADER;

    if (blob_word(update, INTEL_CPU) == signature &&
        is_for_platform(blob_word(update, INTEL_PLATFORMS), platform))
        return true;
    for (uint32_t left = blob_word(update, more_cpus); left && entry < update.size; left--) {
        if (blob_word(update, entry) == signature &&
            is_for_platform(blob_word(update, entry + 4), platform))
            return true;
        entry += INTEL_MORE_CPUS_ENTRY;
    }
    return false;
}

struct blob intel_find_update(struct blob file, uint32_t signature, uint32_t platform)
{
    struct blob best = EMPTY_BLOB;
    size_t offset = 0;

    while (blob_word(file, offset + INTEL_VERSION) == 1) {
        size_t data_size = blob_word(file, offset + INTEL_DATA_SIZE);
        size_t core_size = INTEL_HEADER_SIZE + (data_size ? data_size : INTEL_DEFAULT_DATA_SIZE);
        size_t total_size = data_size ? blob_word(file, offset + INTEL_TOTAL_SIZE) : core_size;
        struct blob update = blob_slice(file, offset, total_size);

        if (update.size < core_size)
            break;
        if (intel_update_suits(update, core_size, signature, platform) &&
            sums_to_zero(blob_slice(update, 0, core_size)))
            best = newer(best, update);
        offset += update.size;
    }
    return best;
}

/* CPUs that take the same patches form a class. Gives 0 if the table lacks this one. */
static uint16_t amd_class_of(struct blob table, uint32_t signature)
{
    for (size_t entry = 0; entry < table.size; entry += AMD_CPU_ENTRY) {
        if (blob_word(table, entry) == signature)
            return blob_word(table, entry + AMD_CPU_CLASS);
    }
    return 0;
}

/* A file is a run of containers: each a magic word, a table of CPUs, and patches. */
struct blob amd_find_update(struct blob file, uint32_t signature)
{
    struct blob best = EMPTY_BLOB;
    uint16_t class = 0;
    size_t offset = 0;

    if (blob_word(file, 0) != AMD_MAGIC)
        return EMPTY_BLOB;
    while (offset < file.size) {
        if (blob_word(file, offset) == AMD_MAGIC)
            offset += 4;

        uint32_t type = blob_word(file, offset);
        struct blob body =
            blob_slice(file, offset + AMD_SECTION_HEADER, blob_word(file, offset + 4));

        if (!body.size || type > AMD_PATCH)
            break;
        if (type == AMD_CPU_TABLE)
            class = amd_class_of(body, signature);
        else if (class && body.size > AMD_PATCH_HEADER &&
                 (uint16_t)blob_word(body, AMD_PATCH_CLASS) == class)
            best = newer(best, body);
        offset += AMD_SECTION_HEADER + body.size;
    }
    return best;
}
