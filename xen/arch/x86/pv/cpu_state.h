/* The guest CPU beyond its general registers: policy, FPU, debug registers and MSRs. */
#pragma once

#include "common/domain.h"

struct xen_domctl_createdomain;

/* Once on the boot CPU, after xpti_start_cpu(). Then cpu_state_init_cpu() on every CPU. */
void cpu_state_init(void);
void cpu_state_init_cpu(void);

int cpu_state_domain_init(struct domain *d, const struct xen_domctl_createdomain *config);
int cpu_state_vcpu_init(struct vcpu *v); /* also sets the first v->pv->cr4 */

/* These also undo an init that failed or never ran. */
void cpu_state_vcpu_destroy(struct vcpu *v);
void cpu_state_domain_destroy(struct domain *d);

/* The two halves of a context switch, CR0.TS and predictor barriers included. */
void cpu_state_save(struct vcpu *v);
void cpu_state_load(struct vcpu *v);

/* The FPU image, CR0, CR4 and debug registers of a stopped vCPU. Setting follows a good check. */
int cpu_state_check_context(const struct vcpu *v, const struct vcpu_guest_context *context);
void cpu_state_set_context(struct vcpu *v, const struct vcpu_guest_context *context);
void cpu_state_get_context(struct vcpu *v, struct vcpu_guest_context *context);

/* Sets or clears the loaded vCPU's CR0.TS. */
void fpu_set_trapped(struct vcpu *v, bool trapped);

bool debug_has_breakpoints(const struct vcpu *v);

/* Moves the CPU's DR6 into the guest's, after a #DB that is the guest's. */
void debug_note_trap(struct vcpu *v);
void debug_note_single_step(struct vcpu *v);
