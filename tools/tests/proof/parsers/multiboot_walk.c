/* The walk along Multiboot 2's tags, and what is done with the command lines afterwards. */
#include "multiboot_sources.h"

#define LARGEST_INFORMATION 96
#define LONGEST_LINE        8

/* multiboot_readers.c runs these two. */

/*@ requires tag->size >= sizeof(*tag) && \valid_read((char *)tag + (0 .. tag->size - 1));
    assigns \result, *basic \from tag->size;
    ensures \result == 0 || \result == 1;
*/
static bool read_tag(const struct tag *tag, struct boot_info *info, struct basic_memory *basic);

/*@ assigns \nothing; */
static void reserve_runtime_regions(struct boot_info *info);

static void walk(size_t size)
{
    direct_map = any_bytes(size);
    ((struct header *)direct_map)->total_size = size > sizeof(struct header) ? size : any % 9;
    boot_info_read(any ? MULTIBOOT2_MAGIC : 0, 0, &handed_over);
}

static void read_line(size_t length)
{
    handed_over.loader_name = any_text(length);
    arguments_of(&handed_over, any_text(length));
}

static void prove(void)
{
    handed_over.memory.count = any_between(0, RAW_MAP_MAX);
    handed_over.memory.overflowed = any;
    handed_over.efi_system_table = any;
    if (any)
        for_sizes(sizeof(struct header), LARGEST_INFORMATION, walk);
    else
        for_sizes(0, LONGEST_LINE, read_line);
}
