/* What it takes to leave evidence of a failure. */
#pragma once

#include "lib/types.h"

/* The caller's registers after the call: only those that a call preserves. */
struct register_snapshot {
    unsigned long rip, rsp, rflags, rbx, rbp, r12, r13, r14, r15;
};

void hw_snapshot_registers(struct register_snapshot *snapshot);

/* The function must not return. */
NORETURN void hw_run_on_stack(const void *argument, void (*function)(const void *), void *top);

void hw_flush_cache_line(const void *address);
