/* Where each part of dom0's start of day lies in its memory. */
#pragma once

#include "lib/formats/elf.h"

struct pfn_range {
    pfn_t first;
    unsigned long count;
};

/*
 * The pages below mapped_end appear from the kernel's virt_base on. A kernel's notes may ask for
 * the initrd to lie above them, unmapped, and for the P2M list to lie above them, mapped apart.
 * The three ends count pages from the first.
 */
struct dom0_layout {
    unsigned long kernel_end;
    struct pfn_range initrd, p2m;
    pfn_t start_info;
    struct pfn_range tables;
    pfn_t stack;
    unsigned long mapped_end;
    struct pfn_range p2m_tables; /* follow the list, if it is mapped apart */
    unsigned long end;

    gva_t p2m_address;
};

/* Plans a domain of `pages`. Gives NULL, or else what completes the sentence "The kernel ...". */
const char *dom0_plan_layout(const struct elf_kernel *kernel, size_t initrd_size,
                             unsigned long pages, struct dom0_layout *layout);
