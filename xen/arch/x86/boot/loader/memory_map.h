/* Making sense of the firmware's memory map. */
#pragma once

#include "arch/x86/platform/firmware/firmware.h"
#include "common/mem/early_heap.h"

#define RAW_MAP_MAX 1024

/* The entries as they were given: in any order, overlapping, and at any byte. */
struct raw_memory_map {
    struct e820_entry entries[RAW_MAP_MAX];
    unsigned int count;
    bool overflowed;
};

void memory_map_add(struct raw_memory_map *raw, uint64_t start, uint64_t size, uint32_t type);

/* Fills info->memory_map. False if its top was cut off, because it needs over E820_MAX entries. */
bool memory_map_sanitise(const struct raw_memory_map *raw, struct firmware_info *info);

/* Lists the whole frames of RAM below `limit`, in at most E820_MAX ranges, and counts the ranges.
 */
unsigned int memory_map_ram(const struct firmware_info *info, unsigned long frame_limit,
                            struct frame_range *ram);
