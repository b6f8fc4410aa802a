/* Plans dom0's start of day, in the order that the ABI gives in xen.h. It touches no memory. */
#include "arch/x86/boot/dom0/plan.h"

#include "arch/x86/hw/layout.h"
#include "arch/x86/hw/x86.h"

/* The mapping ends on such a boundary, and has at least this much spare after the stack. */
#define MAPPING_ALIGNMENT (MIB(4) >> PAGE_SHIFT)
#define MAPPING_PADDING   (KIB(512) >> PAGE_SHIFT)

#define LOWER_HALF_END 0x0000800000000000

/* Pages are numbered as in an address space of 64 bits, so no sum of two can overflow. */
#define PAGE_OF(address)  ((address) >> PAGE_SHIFT)
#define ADDRESS_SPACE_END BIT(64 - PAGE_SHIFT)

static struct pfn_range take(unsigned long *next, unsigned long count)
{
    struct pfn_range range = { as_pfn(*next), count };

    *next += count;
    return range;
}

/* The L3, L2 and L1 tables that mapping these pages takes. */
static unsigned long tables_for(unsigned long first_page, unsigned long count)
{
    unsigned long last_page = first_page + count - 1, tables = 0;

    for (unsigned int shift = 9; shift <= 27; shift += 9)
        tables += (last_page >> shift) - (first_page >> shift) + 1;
    return tables;
}

static bool is_guest_range(unsigned long start, unsigned long pages)
{
    unsigned long end = PAGE_OF(start) + pages;

    return start >= HYPERVISOR_END ? end <= ADDRESS_SPACE_END : end <= PAGE_OF(LOWER_HALF_END);
}

static bool share_l4_slot(unsigned long one, unsigned long one_pages, unsigned long other,
                          unsigned long other_pages)
{
    return table_index(one, 4) <= table_index(other + (other_pages - 1) * PAGE_SIZE, 4) &&
           table_index(other, 4) <= table_index(one + (one_pages - 1) * PAGE_SIZE, 4);
}

/* The tables lie inside what they map, so their number is found by raising it until it fits. */
static void plan_tables(unsigned long virt_base, unsigned long first, struct dom0_layout *layout)
{
    unsigned long base = PAGE_OF(virt_base), needed = 1;

    do {
        layout->tables = (struct pfn_range){ as_pfn(first), needed };
        layout->stack = as_pfn(first + needed);
        layout->mapped_end =
            ALIGN_UP(base + pfn_number(layout->stack) + 1 + MAPPING_PADDING, MAPPING_ALIGNMENT) -
            base;
        needed = 1 + tables_for(base, layout->mapped_end);
    } while (needed > layout->tables.count);
}

const char *dom0_plan_layout(const struct elf_kernel *kernel, size_t initrd_size,
                             unsigned long pages, struct dom0_layout *layout)
{
    unsigned long initrd_pages = DIV_ROUND_UP(initrd_size, PAGE_SIZE);
    unsigned long p2m_pages = DIV_ROUND_UP(MAX(pages, 1) * sizeof(mfn_t), PAGE_SIZE);
    bool p2m_apart = kernel->p2m_base != ELF_NO_ADDRESS;
    unsigned long next = PAGE_OF(kernel->end - 1 - kernel->virt_base) + 1;

    *layout = (struct dom0_layout){ .kernel_end = next };
    if (!kernel->initrd_by_pfn)
        layout->initrd = take(&next, initrd_pages);
    if (!p2m_apart) {
        layout->p2m = take(&next, p2m_pages);
        layout->p2m_address = as_gva(kernel->virt_base + pfn_number(layout->p2m.first) * PAGE_SIZE);
    }
    layout->start_info = take(&next, 1).first;
    plan_tables(kernel->virt_base, next, layout);

    next = layout->mapped_end;
    if (kernel->initrd_by_pfn)
        layout->initrd = take(&next, initrd_pages);
    if (p2m_apart) {
        layout->p2m = take(&next, p2m_pages);
        layout->p2m_address = as_gva(kernel->p2m_base);
        layout->p2m_tables = take(&next, tables_for(PAGE_OF(kernel->p2m_base), p2m_pages));
    }
    layout->end = next;

    if (PAGE_OFFSET(kernel->virt_base) || !is_guest_range(kernel->virt_base, layout->mapped_end))
        return "asks for a base address that a PV guest cannot have";
    if (p2m_apart &&
        (PAGE_OFFSET(kernel->p2m_base) || !is_guest_range(kernel->p2m_base, p2m_pages) ||
         share_l4_slot(kernel->p2m_base, p2m_pages, kernel->virt_base, layout->mapped_end)))
        return "has an INIT_P2M note with an unusable address";
    return NULL;
}
