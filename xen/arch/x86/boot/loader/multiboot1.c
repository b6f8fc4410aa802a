/* Reads the information of a Multiboot 1 loader: one structure that points to others. */
#include "arch/x86/boot/loader/boot_info.h"

#include "common/mem/heap.h"

#define HAS_BASIC_MEMORY BIT(0)
#define HAS_COMMAND_LINE BIT(2)
#define HAS_MODULES      BIT(3)
#define HAS_MEMORY_MAP   BIT(6)
#define HAS_LOADER_NAME  BIT(9)
#define HAS_FRAMEBUFFER  BIT(12)

struct information {
    uint32_t flags;
    uint32_t lower_memory, upper_memory;
    uint32_t boot_device;
    uint32_t command_line;
    uint32_t module_count, modules;
    uint32_t symbols[4];
    uint32_t memory_map_size, memory_map;
    uint32_t drives_size, drives, bios_configuration;
    uint32_t loader_name;
    uint32_t apm_table, vbe[4];
    struct multiboot_framebuffer framebuffer;
} PACKED;

struct module {
    uint32_t start, end, command_line, reserved;
} PACKED;

struct map_entry {
    uint32_t length; /* of the rest of the entry */
    uint64_t start, size;
    uint32_t type;
} PACKED;

static const char *string_at(uint32_t address)
{
    return address ? direct_map + address : "";
}

static void read_modules(const struct information *given, struct boot_info *info)
{
    const struct module *modules = (const void *)(direct_map + given->modules);

    for (uint32_t i = 0; i < given->module_count && !info->problem; i++)
        boot_info_add_module(info, modules[i].start, modules[i].end,
                             string_at(modules[i].command_line));
}

static void read_memory_map(const struct information *given, struct boot_info *info)
{
    for (size_t offset = 0; offset + sizeof(struct map_entry) <= given->memory_map_size;) {
        const struct map_entry *entry = (const void *)(direct_map + given->memory_map + offset);
        size_t length = sizeof(entry->length) + entry->length;

        if (length < sizeof(*entry)) {
            info->problem = "The boot loader's memory map has an entry that is too short";
            return;
        }
        memory_map_add(&info->memory, entry->start, entry->size, entry->type);
        offset += length;
    }
}

void multiboot1_read(paddr_t address, struct boot_info *info)
{
    const struct information *given = (const void *)(direct_map + address);

    if (given->flags & HAS_LOADER_NAME)
        info->loader_name = string_at(given->loader_name);
    if (given->flags & HAS_COMMAND_LINE)
        info->command_line = string_at(given->command_line);
    if (given->flags & HAS_MODULES)
        read_modules(given, info);
    if (given->flags & HAS_FRAMEBUFFER)
        boot_info_set_screen(info, &given->framebuffer);
    if (given->flags & HAS_MEMORY_MAP)
        read_memory_map(given, info);
    if (given->flags & HAS_BASIC_MEMORY && info->memory.count == 0)
        boot_info_add_basic_memory(info, given->lower_memory, given->upper_memory);
}
