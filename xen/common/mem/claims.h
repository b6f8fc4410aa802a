/*
 * The toolstack may *claim* memory for a domain before it builds it, so that two builds at once do
 * not both fail halfway. A claim is only a number. Every allocation first adds itself to the same
 * sum, as a *promise*, and goes ahead only if the heap covers that. So neither a domain nor the
 * hypervisor, which keeps tables on the guests' behalf, gets what has been claimed.
 */
#pragma once

#include "lib/types.h"

MUST_CHECK bool promise_try(unsigned long frames);
void promise_end(unsigned long frames);

/* The domains' claims, and the allocations that are under way. */
unsigned long promised_frames(void);

/* As heap_alloc() at any address, for the hypervisor's own use. */
mfn_t heap_alloc_unclaimed(unsigned int order);
