/* The caller's registers, for a panic that no trap caused. */
#pragma once

/* Only those that a call preserves: the others hold nothing of the caller's. */
struct register_snapshot {
    unsigned long rip, rsp, rflags, rbx, rbp, r12, r13, r14, r15;
};

void hw_snapshot_registers(struct register_snapshot *snapshot);
