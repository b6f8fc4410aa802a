/* The scheduler. Nothing here waits: a caller that needs a vCPU to stop restarts its hypercall. */
#pragma once

#include "common/domain.h"

void sched_init_cpu(unsigned int cpu);

/* Whether this CPU must call schedule() before it enters a guest or halts. One load. */
bool sched_is_due(void);

/* Picks this CPU's next vCPU, or none, and calls arch_switch_vcpu(). No lock may be held. */
void schedule(void);

/* Pauses nest. They return at once, and the vCPUs stop soon after. */
void vcpu_pause(struct vcpu *v);
void vcpu_unpause(struct vcpu *v);
void domain_pause(struct domain *d);
void domain_unpause(struct domain *d);

/* Whether the vCPU, or each of the domain's, is off every CPU with its state saved. */
bool vcpu_is_stopped(const struct vcpu *v);
bool domain_is_stopped(const struct domain *d);

/* A vCPU runs only while it is up. */
void vcpu_set_up(struct vcpu *v, bool up);
bool vcpu_is_up(const struct vcpu *v);

/* Ends a block or a poll, and interrupts the vCPU if it runs on another CPU. */
void vcpu_kick(struct vcpu *v);

/* Wakes the vCPUs that poll, because a port became pending, masked or not. Cheap if none does. */
void domain_wake_pollers(struct domain *d);

/* Unmasks events, and blocks the calling vCPU unless one is pending. */
void vcpu_block(struct vcpu *v);
void vcpu_yield(struct vcpu *v);

/* The CPU on which the vCPU runs, or last ran. */
unsigned int vcpu_cpu(const struct vcpu *v);
