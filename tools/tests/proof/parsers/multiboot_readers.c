/* Multiboot 1's information, and one tag of Multiboot 2's. */
#include "multiboot_sources.h"

#define LARGEST_MAP_1 96
#define LARGEST_TAG   64
#define LARGEST_MAP_2 64

/*
 * Multiboot 1 has no length, only 32-bit addresses. So memory has 4 GiB here, and the structure,
 * the list of modules and the memory map take turns to end with it.
 */
#define MEMORY_SIZE GIB(4)

static void read_version_1(paddr_t address, size_t modules, size_t map_size)
{
    struct information *given = (void *)(direct_map + address);

    given->module_count = modules;
    given->modules = MEMORY_SIZE - modules * sizeof(struct module_1);
    given->memory_map_size = map_size;
    given->memory_map = MEMORY_SIZE - map_size;
    multiboot1_read(address, &handed_over);
}

static void read_modules_1(size_t count)
{
    read_version_1(0, count, 0);
}

static void read_map_1(size_t size)
{
    read_version_1(0, 0, size);
}

static void read_structure_1(size_t size)
{
    read_version_1(MEMORY_SIZE - size, 0, 0);
}

static void read_tag_of_type(struct tag *tag, size_t size, uint32_t type)
{
    struct basic_memory basic;

    tag->type = type;
    tag->size = size;
    read_tag(tag, &handed_over, &basic);
    /*@ assert handed_over.module_count <= MAX_MODULES; */
}

static void read_other_tag(size_t size)
{
    struct tag *tag = any_bytes(size);

    read_tag_of_type(tag, size, any_between(0, TAG_MEMORY_MAP - 1));
    read_tag_of_type(tag, size, any_between(TAG_MEMORY_MAP + 1, UINT32_MAX));
}

static void read_maps(struct tag *tag, size_t size)
{
    read_tag_of_type(tag, size, TAG_MEMORY_MAP);
    read_tag_of_type(tag, size, TAG_EFI_MEMORY_MAP);
    reserve_runtime_regions(&handed_over);
    handed_over.efi_descriptor_size = 0;
}

/* A map's entries may be too small, too large, or of a size that fits, and each of those is a case.
 */
static void read_map_tag(size_t size)
{
    struct tag *tag = any_bytes(size);
    struct map *map = (void *)tag->body;

    if (size < sizeof(*tag) + sizeof(*map)) {
        read_maps(tag, size);
        return;
    }

    size_t smallest = sizeof(struct e820_entry), room = size - sizeof(*tag) - sizeof(*map);

    map->entry_size = any_between(0, smallest - 1);
    read_maps(tag, size);
    map->entry_size = any_between(MAX(room + 1, smallest), UINT32_MAX);
    read_maps(tag, size);
    if (room < smallest)
        return;

    size_t entry_size = any_between(smallest, room);

    /*@ split entry_size; */
    map->entry_size = entry_size;
    read_maps(tag, size);
}

/* Whatever earlier tags may have left. */
static void fill_with_anything(void)
{
    make_any(handed_over.memory.entries);
    handed_over.memory.count = any_between(0, RAW_MAP_MAX);
    handed_over.memory.overflowed = any;
    handed_over.module_count = any_between(0, MAX_MODULES);
    handed_over.has_rsdp = any;
}

static void prove(void)
{
    fill_with_anything();
    direct_map = any_bytes(MEMORY_SIZE);
    if (any)
        for_sizes(sizeof(struct information), sizeof(struct information), read_structure_1);
    else if (any)
        for_sizes(0, MAX_MODULES + 1, read_modules_1);
    else if (any)
        for_sizes(0, LARGEST_MAP_1, read_map_1);
    else if (any)
        for_sizes(sizeof(struct tag), LARGEST_TAG, read_other_tag);
    else
        for_sizes(sizeof(struct tag), LARGEST_MAP_2, read_map_tag);
}
