/* The log on a VGA text screen or a linear framebuffer, until dom0 takes it. */
#pragma once

#include "lib/abi.h"

/* Where the screen's memory lies. False if there is no screen that `console=` wants. */
bool screen_find_memory(const struct dom0_vga_console_info *info, paddr_t *start, size_t *size);

/* `memory` maps that range for good. Keeps `info`, and leaves the cursor's place there for dom0. */
void screen_init(struct dom0_vga_console_info *info, void *memory);
