/* The least of the machine that locks, the console, events and hypfs need. Guest memory is ours. */
#pragma once

#include "common/arch.h"
#include "common/hypercall.h"

#define BAD_ADDRESS 0x10 /* guest copies fail in the first page */

extern __thread unsigned int rig_cpu;
extern __thread long rig_work_left;
extern nanos_t rig_now;

/* Calls a hypercall until it is done, with a fresh budget each time. */
long rig_call(long (*hypercall)(struct vcpu *, unsigned long *), struct vcpu *v,
              unsigned long *args);

#define HYPERCALL(handler, v, ...)                                                                 \
    rig_call(handler, v, (unsigned long[HYPERCALL_ARGS]){ __VA_ARGS__ })
