/* Frames that must not be used again: those with an error in them, and those taken offline. */
#pragma once

#include "common/mem/frame_table.h"

#define MAX_MARKED_FRAMES 4096

/* The rest of the room is kept for errors, which cannot be refused as a request can. */
#define MAX_OFFLINE_FRAMES 3072

enum frame_mark {
    MARK_NONE,
    MARK_OFFLINE, /* sound, and may be brought back */
    MARK_POISONED /* reading it raises a machine check */
};

/*
 * Retires a frame of RAM: at once if it is free, and otherwise when it is freed. A poisoned frame
 * stays so. Fails with -XEN_ENOSPC beyond the limits above.
 */
int frame_retire(mfn_t mfn, enum frame_mark mark);

/* Undoes MARK_OFFLINE, and no other. Gives the mark that the frame had. */
enum frame_mark frame_bring_back(mfn_t mfn);

enum frame_mark frame_mark_of(mfn_t mfn);

/* For the heap: the lowest marked frame from `first` up to before `end`, or INVALID_MFN. */
mfn_t first_marked_frame(mfn_t first, mfn_t end);
