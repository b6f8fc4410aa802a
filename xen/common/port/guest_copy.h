/* Reaching a guest's memory by its virtual addresses, through the loaded vCPU's kernel root. */
#pragma once

#include "lib/types.h"

/* They return 0 or -XEN_EFAULT. */
MUST_CHECK int copy_from_guest(void *to, gva_t from, size_t size);
MUST_CHECK int copy_to_guest(gva_t to, const void *from, size_t size);
