/* The end of the boot. It frees the boot-only part of the image, so it is not in that part. */
#include "arch/x86/boot/boot.h"

#include "arch/x86/boot/memory_options.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/image.h"
#include "arch/x86/platform/watchdog/watchdog.h"
#include "arch/x86/pv/run.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/console/console.h"
#include "common/lifecycle/lifecycle.h"
#include "common/mem/heap.h"

/* No other CPU has used these pages, and no other root has been loaded here. */
static void free_boot_part(void)
{
    mfn_t first = space_image_mfn(image_start);
    size_t size = text_start - image_start;

    for (size_t offset = 0; offset < size; offset += PAGE_SIZE) {
        space_unmap_image_page(image_start + offset);
        hw_invlpg((unsigned long)image_start + offset);
    }
    memory_options_free_usable((struct frame_range){ first, mfn_add(first, size >> PAGE_SHIFT) });
    log_at(LOG_INFO, "Freed %zu KiB of boot code and data", size / KIB(1));
}

void boot_finish(struct domain *d)
{
    free_boot_part();
    heap_release_scrubbers();
    watchdog_start();
    console_give_to_dom0();
    domain_toolstack_unpause(d);
    pv_run();
}
