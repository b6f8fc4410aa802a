/* Turns Intel's transactional memory on or off, by `tsx=` and the CPU's weaknesses. */
#pragma once

#include "lib/options.h"

extern enum choice tsx_option;

/* Decides, and sets the boot CPU up. Returns whether TSX is then off so that TAA is closed. */
bool tsx_init(void);
void tsx_init_cpu(void);

/* Whether a control can make transactions abort. TSX's instructions then exist even if hidden. */
bool tsx_has_control(void);
