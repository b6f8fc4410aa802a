/* Reading a 64-bit PV kernel: its loadable segments and its Xen notes. */
#pragma once

#include "lib/types.h"

#define ELF_MAX_SEGMENTS 16
#define ELF_NO_ADDRESS   (~0UL)

struct elf_segment {
    const void *bytes; /* file_size of them, inside the image; the rest is zero */
    size_t file_size, memory_size;
    unsigned long address; /* virt_base plus the segment's offset in the guest's memory */
};

struct elf_kernel {
    struct elf_segment segments[ELF_MAX_SEGMENTS];
    unsigned int segment_count;

    /* virt_base <= start <= entry < end, and every segment lies in [start, end). */
    unsigned long virt_base, start, end, entry;

    unsigned long hypercall_page; /* a whole page in [start, end), or ELF_NO_ADDRESS */
    unsigned long p2m_base;       /* INIT_P2M, unchecked; or ELF_NO_ADDRESS */
    bool initrd_by_pfn;           /* MOD_START_PFN: the initrd need not be mapped */
    bool refuses_dom0;            /* its notes say that it can only be a guest */
};

bool elf_has_magic(const void *image, size_t size);

/* Trusts nothing in the image. On failure, `why` completes the sentence "The kernel ...". */
bool elf_read_kernel(const void *image, size_t size, struct elf_kernel *kernel, char *why,
                     size_t why_size);
