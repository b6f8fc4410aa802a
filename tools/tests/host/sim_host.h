/*
 * A simulated host for the real domain, scheduler and timer code. Time moves only when a test says
 * so, a CPU schedules only after an interrupt or a hypercall, and a guest address is a pointer.
 */
#pragma once

#include "common/control/control.h"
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
#include "common/sched/sched.h"
#include "common/work.h"

#include <xen/sched.h>
#include <xen/vcpu.h>

struct sim_cpu {
    struct vcpu *loaded;
    nanos_t interrupt_at;
    bool kicked;
    unsigned int interrupts, switches;
};

struct sim_host {
    struct sim_cpu cpus[MAX_CPUS];
    nanos_t now;
    unsigned int timer_virqs, domain_virqs;
    bool port_is_pending;
    char last_log[200];

    long objects, frames;     /* allocated and not freed */
    long allocations_left;    /* before one fails; negative for none */
    unsigned int slow_rounds; /* restarts that giving back memory still needs */
};

extern struct sim_host sim;
extern _Thread_local unsigned int sim_this_cpu;

/* Starts that many CPUs, and a dom0 whose one vCPU is down. */
void sim_start(unsigned int cpu_total);

/* Serves this CPU's timer interrupt if it is due, and schedules if that is. */
void sim_step(void);
void sim_run(nanos_t duration);

/* A running domain whose vCPUs all stay busy, with no periodic timer. */
struct domain *sim_busy_domain(unsigned int vcpus);

/* Makes a hypercall on the CPU on which the vCPU is loaded. */
long sim_call(struct vcpu *v, long (*handler)(struct vcpu *, unsigned long *), unsigned long first,
              unsigned long second, unsigned long third);

/* One domctl from dom0, with no restart. */
long sim_domctl(const struct domain *d, uint32_t command, struct xen_domctl *op);

nanos_t sim_cpu_time(const struct domain *d);
bool sim_is_running(const struct vcpu *v);
