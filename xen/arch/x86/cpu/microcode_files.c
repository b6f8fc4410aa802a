/* Finds a CPU's update in the vendors' microcode files, and those in an initrd. No size is trusted.
 */
#include "arch/x86/cpu/microcode.h"
#include "lib/string.h"

#define CPIO_HEADER_SIZE 110
#define CPIO_FILE_SIZE   54
#define CPIO_NAME_SIZE   94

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

static const struct blob nothing;

/* Empty unless all of it is there. */
static struct blob slice(struct blob blob, size_t offset, size_t size)
{
    if (!size || offset > blob.size || size > blob.size - offset)
        return nothing;
    return (struct blob){ blob.bytes + offset, size };
}

uint32_t blob_word(struct blob blob, size_t offset)
{
    uint32_t word = 0;

    if (slice(blob, offset, sizeof(word)).size)
        memcpy(&word, blob.bytes + offset, sizeof(word));
    return word;
}

/* Eight hexadecimal digits. Anything else gives a size that fits nowhere. */
static size_t cpio_number(const uint8_t *digits)
{
    size_t value = 0;

    for (unsigned int i = 0; i < 8; i++) {
        unsigned int letter = digits[i] | 0x20;

        if (digits[i] >= '0' && digits[i] <= '9')
            value = value * 16 + digits[i] - '0';
        else if (letter >= 'a' && letter <= 'f')
            value = value * 16 + letter - 'a' + 10;
        else
            return BIT(48);
    }
    return value;
}

/* Goes on through archives that follow each other, as Debian puts one in front for each vendor. */
struct blob cpio_find_file(struct blob archive, const char *path)
{
    size_t offset = 0;

    while (slice(archive, offset, CPIO_HEADER_SIZE).size) {
        const uint8_t *header = archive.bytes + offset;

        if (!blob_word(archive, offset)) {
            offset += 4;
            continue;
        }
        if (memcmp(header, "070701", 6) != 0 && memcmp(header, "070702", 6) != 0)
            break;

        size_t name_size = cpio_number(header + CPIO_NAME_SIZE);
        size_t file_size = cpio_number(header + CPIO_FILE_SIZE);
        size_t file_offset = ALIGN_UP(offset + CPIO_HEADER_SIZE + name_size, 4);
        struct blob name = slice(archive, offset + CPIO_HEADER_SIZE, name_size);

        if (name.size == strlen(path) + 1 && !memcmp(name.bytes, path, name.size))
            return slice(archive, file_offset, file_size);
        offset = ALIGN_UP(file_offset + file_size, 4);
    }
    return nothing;
}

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
    struct blob best = nothing;
    size_t offset = 0;

    while (blob_word(file, offset + INTEL_VERSION) == 1) {
        size_t data_size = blob_word(file, offset + INTEL_DATA_SIZE);
        size_t core_size = INTEL_HEADER_SIZE + (data_size ? data_size : INTEL_DEFAULT_DATA_SIZE);
        size_t total_size = data_size ? blob_word(file, offset + INTEL_TOTAL_SIZE) : core_size;
        struct blob update = slice(file, offset, total_size);

        if (update.size < core_size)
            break;
        if (intel_update_suits(update, core_size, signature, platform) &&
            sums_to_zero(slice(update, 0, core_size)))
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
    struct blob best = nothing;
    uint16_t class = 0;
    size_t offset = 0;

    if (blob_word(file, 0) != AMD_MAGIC)
        return nothing;
    while (offset < file.size) {
        if (blob_word(file, offset) == AMD_MAGIC)
            offset += 4;

        uint32_t type = blob_word(file, offset);
        struct blob body = slice(file, offset + AMD_SECTION_HEADER, blob_word(file, offset + 4));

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
