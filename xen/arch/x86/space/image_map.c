/*
 * The mapping of the hypervisor's image. head.S makes it before any C code can run, with L1 tables
 * that lie side by side, so the PTE of any page of the image is found with no walk.
 */
#include "arch/x86/hw/image.h"
#include "arch/x86/hw/layout.h"
#include "arch/x86/space/hypervisor_map.h"
#include "arch/x86/space/rights.h"

ASM_VISIBLE PAGE_ALIGNED pte_t image_l3[TABLE_ENTRIES];
ASM_VISIBLE PAGE_ALIGNED pte_t image_l2[TABLE_ENTRIES];
ASM_VISIBLE PAGE_ALIGNED pte_t image_l1[IMAGE_L1_TABLES * TABLE_ENTRIES];

static pte_t *image_pte(const void *address)
{
    return &image_l1[((unsigned long)address - IMAGE_START) >> PAGE_SHIFT];
}

mfn_t space_image_mfn(const void *address)
{
    return pte_mfn(*image_pte(address));
}

static void protect_part(const char *start, const char *end, pte_t flags)
{
    for (pte_t *pte = image_pte(start); pte < image_pte(end); pte++)
        WRITE_ONCE(*pte, pte_make(pte_mfn(*pte), flags));
}

void space_protect_image(void)
{
    protect_part(image_start, boot_data_start, TEXT);
    protect_part(boot_data_start, text_start, READ_WRITE);
    protect_part(text_start, rodata_start, TEXT);
    protect_part(rodata_start, data_start, READ_ONLY);
    protect_part(data_start, image_end, READ_WRITE);
}

void space_unmap_image_page(const void *address)
{
    WRITE_ONCE(*image_pte(address), 0);
}
