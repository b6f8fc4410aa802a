/* Domain 1, with two processes that share a kernel whose text is one aligned extent. */
#pragma once

#include "mm/world.h"

/* The slots that lead to the text: in an L4, in the L3 and in the L2. */
#define LAST_SLOT  (TABLE_ENTRIES - 1)
#define IMAGE_SLOT (TABLE_ENTRIES - 2)
#define TEXT_SLOT  8

/* The processes' pinned L4s, the kernel's tables by level, and the first frame of the text. */
extern mfn_t roots[2], tables[TOP_LEVEL], text;

/* Gives the domain's first vCPU. */
struct vcpu *build_kernel(struct isolation isolation);

pte_t link_of(mfn_t mfn);
pte_t text_pte(unsigned int index);

/* The domain's next change of root tries to fold the text, however recently the last did. */
void skip_wait_for_folds(struct domain *d);
