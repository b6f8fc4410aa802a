/*
 * The hypercall page. A guest does not know which instruction makes a hypercall. It sets a page
 * aside, has the hypervisor fill that with a stub for each number, and calls those.
 */
#pragma once

#include "common/domain/domain.h"

void hypercall_page_fill(void *page);

/* Fills a frame of d. Returns false if it is not d's, or if d could not write to it itself. */
bool install_hypercall_page(struct domain *d, mfn_t mfn);
