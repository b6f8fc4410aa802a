/*
 * The callback frame: what the hypervisor pushes on a guest kernel's stack when it enters that
 * kernel for a system call, an exception or an event. It stands in for what a real CPU would push.
 *
 *     higher addresses    SS, RSP, RFLAGS, CS, RIP    the tail, in a real CPU's order
 *                         0, 1 or 4 extra words       an error code, or the failsafe's selectors
 *     the new RSP         R11, RCX                    so that SYSRET can enter the kernel
 */
#pragma once

#include "lib/types.h"

#define CALLBACK_MAX_EXTRA_WORDS 4

/* Where the tail's `cs` word holds the event mask of the interrupted code. */
#define CALLBACK_MASK_SHIFT 32

/* The kernel really runs in ring 3. If it was interrupted, `cs` shows ring 0, as it expects. */
struct callback_tail {
    uint64_t rip, cs, rflags, rsp, ss;
};

/* This is the longest form. With fewer extra words, the tail moves down to follow them. */
struct callback_frame {
    uint64_t rcx, r11;
    uint64_t extra[CALLBACK_MAX_EXTRA_WORDS];
    struct callback_tail room_for_tail;
};

#define CALLBACK_TAIL_OFFSET(extra_words)                                                          \
    (offsetof(struct callback_frame, extra) + (extra_words) * sizeof(uint64_t))
#define CALLBACK_FRAME_SIZE(extra_words)                                                           \
    (CALLBACK_TAIL_OFFSET(extra_words) + sizeof(struct callback_tail))

static inline struct callback_tail *callback_tail_of(struct callback_frame *frame,
                                                     unsigned int extra_words)
{
    return (struct callback_tail *)((char *)frame + CALLBACK_TAIL_OFFSET(extra_words));
}
