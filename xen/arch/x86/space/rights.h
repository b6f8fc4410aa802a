/* The rights of the hypervisor's own pages, and the source of their tables. Private to space. */
#pragma once

#include "arch/x86/space/page_tables.h"

/* Accessed and Dirty are set from the start, which spares the CPU a locked write to set them. */
#define MAPPED     (PTE_PRESENT | PTE_ACCESSED)
#define TEXT       (MAPPED | PTE_GLOBAL)
#define READ_ONLY  (TEXT | PTE_NO_EXECUTE)
#define READ_WRITE (READ_ONLY | PTE_WRITABLE | PTE_DIRTY)
#define UNCACHED   (READ_WRITE | PTE_NO_CACHE | PTE_WRITE_THROUGH)

/* A zeroed frame from the early heap or, once there is one, from the heap. */
mfn_t space_take_any_frame(void *context);

extern const struct table_source space_own_tables;
