/*
 * The M2P, or machine-to-physical table.
 *
 * A domain's frames are scattered, but its kernel wants memory that counts from zero. So it numbers
 * its pages itself, with *pfns*, and keeps its own list of the machine frame number, or *mfn*, of
 * each, for writing PTEs. To read a PTE back it needs the inverse. That is the M2P: one array for
 * the whole host, indexed by mfn, which every guest kernel may read.
 *
 * A frame's owner may put any value there, so no protection rests on it. The hypervisor reads it
 * only to say which pages are dirty. A frame that no domain owns has INVALID_PFN.
 */
#pragma once

#include "arch/x86/space/hypervisor_map.h"

static inline pfn_t m2p_read(mfn_t mfn)
{
    return as_pfn(READ_ONCE(m2p_table[mfn_number(mfn)]));
}

static inline void m2p_write(mfn_t mfn, pfn_t pfn)
{
    WRITE_ONCE(m2p_table[mfn_number(mfn)], pfn_number(pfn));
}

/* Numbers adjacent frames from pfn up, or gives them all INVALID_PFN. */
void m2p_write_run(mfn_t first, unsigned long count, pfn_t pfn);

/* Whether the frame holds a part of the M2P itself. */
bool is_m2p_frame(mfn_t mfn);
