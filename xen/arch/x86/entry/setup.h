/* Preparing a CPU for entries, as boot code needs it. */
#pragma once

/*
 * Builds the IDT and loads it, so that a fault panics and the hw_try_* functions work. The boot
 * CPU calls it as soon as it runs in the image, on a GDT of its own that has SELECTOR_CODE.
 */
void entry_init_early(void);
