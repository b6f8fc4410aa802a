/* UEFI's memory map, and the root that its runtime services run on. */
#pragma once

#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/firmware/efi_region.h"

/* False if the map does not list the address. */
bool efi_find_region(paddr_t address, struct efi_region *region);

/* Once, at boot. Gives NULL, or the reason why there can be no root. */
const char *efi_root_build(void);

/* The rest is for the one CPU that calls the firmware. */

/* Loads the root, and gives the top of the firmware's stack, which no other root maps there. */
void *efi_root_enter(void);

/* Maps a page that the firmware has touched, if it may have it. Takes no lock. */
bool efi_root_add_page(unsigned long address);
