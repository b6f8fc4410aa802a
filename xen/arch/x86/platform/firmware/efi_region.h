/* An entry of UEFI's memory map. */
#pragma once

#include "lib/addresses.h"

enum region_type {
    TYPE_RESERVED = 0,
    TYPE_BOOT_CODE = 3,
    TYPE_BOOT_DATA = 4,
    TYPE_RUNTIME_CODE = 5,
    TYPE_RUNTIME_DATA = 6,
    TYPE_ACPI_TABLES = 9,
    TYPE_ACPI_STORAGE = 10,
    TYPE_DEVICE = 11,
    TYPE_DEVICE_PORTS = 12
};

#define ATTRIBUTE_RUNTIME BIT(63)

/* A larger runtime region is taken for damage. */
#define MAX_REGION_FRAMES BIT(32 - PAGE_SHIFT)

struct efi_region {
    uint32_t type;
    uint64_t start, virtual_start, frames, attributes;
};

/* Some firmware forgets the attribute on regions whose type says as much. */
static inline bool efi_is_runtime(struct efi_region region)
{
    return region.attributes & ATTRIBUTE_RUNTIME || region.type == TYPE_RUNTIME_CODE ||
           region.type == TYPE_RUNTIME_DATA;
}
