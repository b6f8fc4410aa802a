/*
 * The hypervisor's own mappings. They carry PTE_GLOBAL, which counts only in global mode. After
 * boot they only grow, below L4 entries that never change.
 */
#pragma once

#include "arch/x86/hw/x86.h"

/* Slots 256, 257 and 260 to 271, for roots to copy. Slot 256 has PTE_USER and no PTE_GLOBAL. */
extern pte_t hypervisor_l4[TABLE_ENTRIES];

/* For each frame below frame_count, the guest's number for it. All ones at first, and in holes. */
extern unsigned long *m2p_table;

/* The first frame of the 2 MiB that hold m2p_table's entries from index * 2^18 on. */
mfn_t m2p_extent(unsigned long index);
unsigned long m2p_extent_count(void);

mfn_t image_mfn(const void *address);

/* Map device registers uncached, or firmware's memory cached, for good. NULL on failure. */
void *map_device(paddr_t address, size_t size);
void *map_firmware(paddr_t address, size_t size);

/* The top of a CPU's stack. */
struct stack_top *stack_top_of(unsigned int cpu);

/* Maps a CPU's stack, unless it already is. It stays if it goes offline. */
MUST_CHECK int map_cpu_area(unsigned int cpu);

/* For boot alone, which flushes the TLB after each of these. */

/* RAM from here up is not used: frame numbers must fit in 32 bits, and RAM in the direct map. */
#define MAX_FRAMES (1UL << 30)

/* Gives each part of the image its rights. Until then it is all writable and executable. */
void protect_image(void);

/*
 * Builds the direct map, the frame table and the M2P for these sorted ranges, with frames from the
 * early heap. Until then the direct map covers exactly the first 4 GiB, RAM or not. Each returns
 * false if the early heap runs out.
 */
struct frame_range;
MUST_CHECK bool map_ram(const struct frame_range *ram, unsigned int ranges);
MUST_CHECK bool map_frame_tables(const struct frame_range *ram, unsigned int ranges);

void unmap_image_page(const void *address);
