/*
 * The log lines that say why a request about memory was refused. The checks only say yes or no, so
 * that a request which succeeds pays nothing. These look for the cause afterwards, under the same
 * hold of the lock, and decide nothing.
 */
#pragma once

#include "arch/x86/mm/frames.h"

/* Why the frame could not be held as this type. TYPE_NONE stands for a plain reference. */
COLD const char *frame_obstacle(struct mm_locked mm, mfn_t mfn, enum frame_type wanted);

/* Logs "frame N cannot be USE: CAUSE", and gives -XEN_EINVAL. */
COLD int refuse_frame(struct mm_locked mm, mfn_t mfn, const char *use, const char *cause);

/* The same, with frame_obstacle() for the cause. */
COLD int refuse_type(struct mm_locked mm, mfn_t mfn, const char *use, enum frame_type wanted);

/* Logs "LN entry PTE refused: CAUSE", and gives `error`. */
COLD int refuse_pte(struct mm_locked mm, pte_t pte, unsigned int level, int error,
                    const char *cause);

/* For a leaf whose frame should be the locked domain's, and could not be referenced. */
COLD void log_refused_leaf(struct mm_locked mm, pte_t pte);
COLD void log_refused_branch(struct mm_locked mm, pte_t pte, unsigned int level);
