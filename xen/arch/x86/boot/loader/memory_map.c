/*
 * Turns the firmware's memory map into one that is sorted, has no overlaps and has no two
 * neighbours of one type. A byte is RAM only if no entry calls it anything else.
 */
#include "arch/x86/boot/loader/memory_map.h"

#define E820_NONE              0
#define E820_PERSISTENT        7
#define E820_LEGACY_PERSISTENT 12

/* Loaders add types of their own, such as GRUB's for UEFI code, which dom0 would not know. */
static uint32_t known_type(uint32_t type)
{
    if ((type >= E820_RAM && type <= E820_UNUSABLE) || type == E820_PERSISTENT ||
        type == E820_LEGACY_PERSISTENT)
        return type;
    return E820_RESERVED;
}

void memory_map_add(struct raw_memory_map *raw, uint64_t start, uint64_t size, uint32_t type)
{
    size = MIN(size, UINT64_MAX - start);
    if (size == 0)
        return;

    if (raw->count == RAW_MAP_MAX)
        raw->overflowed = true;
    else
        raw->entries[raw->count++] = (struct e820_entry){ start, size, known_type(type) };
}

/* The stretch from `start` to the next address at which an entry begins or ends. */
static struct e820_entry stretch_from(const struct raw_memory_map *raw, uint64_t start)
{
    uint64_t end = UINT64_MAX;
    uint32_t type = E820_NONE;

    for (unsigned int i = 0; i < raw->count; i++) {
        const struct e820_entry *entry = &raw->entries[i];

        if (entry->start > start) {
            end = MIN(end, entry->start);
        } else if (entry->start + entry->size > start) {
            end = MIN(end, entry->start + entry->size);
            type = MAX(type, entry->type);
        }
    }
    return (struct e820_entry){ start, end - start, type };
}

static bool append(struct firmware_info *info, struct e820_entry stretch)
{
    if (info->memory_map_entries) {
        struct e820_entry *last = &info->memory_map[info->memory_map_entries - 1];

        if (last->type == stretch.type && last->start + last->size == stretch.start) {
            last->size += stretch.size;
            return true;
        }
    }
    if (info->memory_map_entries == E820_MAX)
        return false;

    info->memory_map[info->memory_map_entries++] = stretch;
    return true;
}

bool memory_map_sanitise(const struct raw_memory_map *raw, struct firmware_info *info)
{
    info->memory_map_entries = 0;

    for (uint64_t address = 0; address < UINT64_MAX;) {
        struct e820_entry stretch = stretch_from(raw, address);

        if (stretch.type != E820_NONE && !append(info, stretch))
            return false;
        address += stretch.size;
    }
    return true;
}

unsigned int memory_map_ram(const struct firmware_info *info, unsigned long frame_limit,
                            struct frame_range *ram)
{
    unsigned int count = 0;

    for (unsigned int i = 0; i < info->memory_map_entries; i++) {
        const struct e820_entry *entry = &info->memory_map[i];
        unsigned long first = (entry->start >> PAGE_SHIFT) + (PAGE_OFFSET(entry->start) != 0);
        unsigned long end = MIN((entry->start + entry->size) >> PAGE_SHIFT, frame_limit);

        if (entry->type == E820_RAM && first < end)
            ram[count++] = (struct frame_range){ as_mfn(first), as_mfn(end) };
    }
    return count;
}
