/* What the two proofs about Multiboot share. */
#pragma once

#include "inputs.h"

#include "arch/x86/boot/loader/boot_info.c"
#include "arch/x86/boot/loader/memory_map.c"
#include "arch/x86/boot/loader/multiboot2.c"
#include "lib/string.c"

/* Both versions have these. */
#define module          module_1
#define read_memory_map read_memory_map_1
#include "arch/x86/boot/loader/multiboot1.c"

char *direct_map;
static struct boot_info handed_over;
