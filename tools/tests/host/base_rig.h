/* The least of the machine that locks, the console, events and hypfs need. Guest memory is ours. */
#pragma once

#include "common/cpu.h"
#include "common/domain/hypercall.h"
#include "common/event/vcpu_timers.h"
#include "common/lifecycle/lifecycle.h"
#include "common/port/control_calls.h"
#include "common/port/device_events.h"
#include "common/port/guest_copy.h"
#include "common/port/guest_frames.h"
#include "common/port/power.h"
#include "common/port/processor.h"
#include "common/port/time.h"
#include "common/port/vcpu.h"
#include "common/work.h"

#define BAD_ADDRESS 0x10 /* guest copies fail in the first page */

extern __thread unsigned int rig_cpu;
extern __thread long rig_work_left;
extern nanos_t rig_now;

/* Calls a hypercall until it is done, with a fresh budget each time. */
long rig_call(long (*hypercall)(struct vcpu *, unsigned long *), struct vcpu *v,
              unsigned long *args);

#define HYPERCALL(handler, v, ...)                                                                 \
    rig_call(handler, v, (unsigned long[HYPERCALL_ARGS]){ __VA_ARGS__ })
