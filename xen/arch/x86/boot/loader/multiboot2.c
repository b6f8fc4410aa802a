/* Reads the information of a Multiboot 2 loader: a list of tags, none of which is read past its
 * end. */
#include "arch/x86/boot/loader/boot_info.h"

#include "arch/x86/platform/firmware/efi_region.h"
#include "common/mem/heap.h"
#include "lib/string.h"

#define TAG_ALIGNMENT 8

enum tag_type {
    TAG_END = 0,
    TAG_COMMAND_LINE = 1,
    TAG_LOADER_NAME = 2,
    TAG_MODULE = 3,
    TAG_BASIC_MEMORY = 4,
    TAG_MEMORY_MAP = 6,
    TAG_FRAMEBUFFER = 8,
    TAG_EFI64_SYSTEM_TABLE = 12,
    TAG_OLD_RSDP = 14,
    TAG_NEW_RSDP = 15,
    TAG_EFI_MEMORY_MAP = 17,
};

struct header {
    uint32_t total_size, reserved;
};

struct tag {
    uint32_t type, size;
    char body[];
};

struct module {
    uint32_t start, end;
    char command_line[];
};

struct basic_memory {
    uint32_t lower, upper;
};

/* Both the BIOS's and UEFI's map have this form. */
struct map {
    uint32_t entry_size, version;
    char entries[];
};

/* Each reader returns false if the tag's body is malformed. */

static bool read_string(const char *body, size_t size, const char **string)
{
    if (size == 0 || body[size - 1] != '\0')
        return false;
    *string = body;
    return true;
}

static bool read_module(const struct module *module, size_t size, struct boot_info *info)
{
    const char *line;

    if (size < sizeof(*module) || !read_string(module->command_line, size - sizeof(*module), &line))
        return false;
    boot_info_add_module(info, module->start, module->end, line);
    return true;
}

static bool read_memory_map(const struct map *map, size_t size, struct boot_info *info)
{
    if (size < sizeof(*map) || map->entry_size < sizeof(struct e820_entry))
        return false;

    for (size_t i = 0; i < (size - sizeof(*map)) / map->entry_size; i++) {
        const struct e820_entry *entry = (const void *)&map->entries[i * map->entry_size];

        memory_map_add(&info->memory, entry->start, entry->size, entry->type);
    }
    return true;
}

static bool read_efi_memory_map(const struct map *map, size_t size, struct boot_info *info)
{
    if (size < sizeof(*map) || map->entry_size == 0)
        return false;

    info->efi_memory_map = map->entries;
    info->efi_memory_map_size = size - sizeof(*map);
    info->efi_descriptor_size = map->entry_size;
    return true;
}

static bool read_framebuffer(const void *body, size_t size, struct boot_info *info)
{
    struct multiboot_framebuffer framebuffer = { 0 };

    if (size < offsetof(struct multiboot_framebuffer, padding))
        return false;
    memcpy(&framebuffer, body, MIN(size, sizeof(framebuffer)));
    boot_info_set_screen(info, &framebuffer);
    return true;
}

static bool read_value(const void *body, size_t size, void *value, size_t value_size)
{
    if (size < value_size)
        return false;
    memcpy(value, body, value_size);
    return true;
}

static bool read_tag(const struct tag *tag, struct boot_info *info, struct basic_memory *basic)
{
    const void *body = tag->body;
    size_t size = tag->size - sizeof(*tag);

    switch (tag->type) {
    case TAG_COMMAND_LINE:
        return read_string(body, size, &info->command_line);
    case TAG_LOADER_NAME:
        return read_string(body, size, &info->loader_name);
    case TAG_MODULE:
        return read_module(body, size, info);
    case TAG_BASIC_MEMORY:
        return read_value(body, size, basic, sizeof(*basic));
    case TAG_MEMORY_MAP:
        return read_memory_map(body, size, info);
    case TAG_FRAMEBUFFER:
        return read_framebuffer(body, size, info);
    case TAG_EFI64_SYSTEM_TABLE:
        return read_value(body, size, &info->efi_system_table, sizeof(info->efi_system_table));
    case TAG_EFI_MEMORY_MAP:
        return read_efi_memory_map(body, size, info);
    case TAG_OLD_RSDP:
    case TAG_NEW_RSDP:
        if (size == 0)
            return true;

        /* A loader may give both, in either order. Only the new one reaches above 4 GiB. */
        if (tag->type == TAG_NEW_RSDP || !info->has_rsdp)
            memcpy(info->rsdp, body, MIN(size, RSDP_SIZE));
        info->has_rsdp = true;
        return true;
    default:
        return true;
    }
}

static bool is_called_ram(const struct raw_memory_map *raw, uint64_t start, uint64_t size)
{
    for (const struct e820_entry *entry = raw->entries; entry < raw->entries + raw->count;
         entry++) {
        if (entry->type == E820_RAM &&
            (entry->start - start < size || start - entry->start < entry->size))
            return true;
    }
    return false;
}

/* A loader may go by a region's type alone, and call it RAM although the firmware still uses it. */
static void reserve_runtime_regions(struct boot_info *info)
{
    struct efi_region region;

    if (info->efi_descriptor_size < sizeof(region))
        return;
    for (size_t i = 0; i < info->efi_memory_map_size / info->efi_descriptor_size; i++) {
        memcpy(&region, (const char *)info->efi_memory_map + i * info->efi_descriptor_size,
               sizeof(region));
        if (efi_is_runtime(region) && region.frames <= MAX_REGION_FRAMES &&
            is_called_ram(&info->memory, region.start, region.frames << PAGE_SHIFT))
            memory_map_add(&info->memory, region.start, region.frames << PAGE_SHIFT, E820_RESERVED);
    }
}

void multiboot2_read(paddr_t address, struct boot_info *info)
{
    const struct header *header = (const void *)(direct_map + address);
    struct basic_memory basic = { 0 };
    size_t offset = sizeof(*header);

    /*@ dynamic_split offset; */
    while (offset + sizeof(struct tag) <= header->total_size) {
        const struct tag *tag = (const void *)(direct_map + address + offset);

        if (tag->type == TAG_END)
            break;
        if (tag->size < sizeof(*tag) || tag->size > header->total_size - offset ||
            !read_tag(tag, info, &basic)) {
            info->problem = "The boot loader's information has a malformed tag";
            return;
        }
        offset += ALIGN_UP((size_t)tag->size, TAG_ALIGNMENT);
    }

    if (info->memory.count == 0)
        boot_info_add_basic_memory(info, basic.lower, basic.upper);
    reserve_runtime_regions(info);
}
