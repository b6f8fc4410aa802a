/*
 * Finds ACPI after a Multiboot 1 boot from UEFI, which hands over neither the root pointer nor the
 * UEFI tables that lead to it. Such firmware keeps the pointer among the ACPI tables themselves.
 */
#include "arch/x86/boot/boot.h"

#include "arch/x86/space/hypervisor_map.h"
#include "lib/string.h"

#define RSDP_SIGNATURE "RSD PTR "
#define RSDP_ALIGNMENT 4
#define MOST_SEARCHED  MIB(4) /* of each range */

static bool is_rsdp(const uint8_t *bytes)
{
    uint8_t sum = 0;

    if (memcmp(bytes, RSDP_SIGNATURE, strlen(RSDP_SIGNATURE)) != 0)
        return false;
    for (unsigned int i = 0; i < RSDP_SIZE; i++)
        sum += bytes[i];
    return sum == 0;
}

static paddr_t search_range(const struct e820_entry *range, uint8_t *copy)
{
    size_t size = MIN(range->size, MOST_SEARCHED);
    const uint8_t *bytes = space_map_firmware(range->start, size);

    for (size_t offset = 0; bytes && offset + RSDP_SIZE <= size; offset += RSDP_ALIGNMENT) {
        if (is_rsdp(&bytes[offset])) {
            memcpy(copy, &bytes[offset], RSDP_SIZE);
            return range->start + offset;
        }
    }
    return 0;
}

paddr_t find_rsdp_among_tables(uint8_t copy[RSDP_SIZE])
{
    paddr_t found = 0;

    for (unsigned int i = 0; i < firmware.memory_map_entries && !found; i++) {
        if (firmware.memory_map[i].type == E820_ACPI)
            found = search_range(&firmware.memory_map[i], copy);
    }
    return found;
}
