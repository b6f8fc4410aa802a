/* The end of every CPU's start-up. */
#pragma once

#include "lib/types.h"

/* Runs guests and idles on the calling CPU, which must be fully set up. */
NORETURN void pv_run(void);
