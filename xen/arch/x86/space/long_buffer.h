/*
 * The firmware and the CPU's microcode loader want their data at adjacent addresses, and it may be
 * longer than a page. The *long buffer* is a range of addresses for that, backed by single frames.
 * It grows to the largest size asked for and never shrinks, since no hypervisor mapping is ever
 * removed (F5). Only dom0's requests use it, one at a time.
 */
#pragma once

#include "lib/types.h"

/* Gives `size` zeroed bytes, aligned to a page. Fails with -XEN_ERESTART while they are in use. */
MUST_CHECK int long_buffer_take(size_t size, void **buffer);
void long_buffer_release(void);
