/* The guest CPU beyond its general registers: policy, FPU, debug registers and MSRs. */
#pragma once

#include "common/domain/domain.h"

struct xen_domctl_createdomain;

/* Once on the boot CPU, after speculation_init() and xpti_start_cpu(). Then cpu_state_init_cpu() on
 * every CPU. */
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

/* The rest is for the emulator, the toolstack's calls, and the files behind the calls above. */

unsigned long guest_cr0(const struct vcpu *v);
void guest_set_cr4(struct vcpu *v, unsigned long value); /* drops the bits that it may not choose */

struct xen_domctl_vcpuextstate;
void fpu_init(void);
void fpu_init_cpu(void);
int fpu_vcpu_init(struct vcpu *v);
void fpu_vcpu_destroy(struct vcpu *v);
void fpu_save(struct vcpu *v);
void fpu_load(struct vcpu *v);
bool fpu_set_xcr0(struct vcpu *v, uint64_t value);
uint64_t fpu_xcr0(const struct vcpu *v);
int fpu_check_context(const struct vcpu_guest_context *context);
void fpu_set_context(struct vcpu *v, const struct vcpu_guest_context *context);
void fpu_get_context(struct vcpu *v, struct vcpu_guest_context *context);
int fpu_get_extended(struct vcpu *v, struct xen_domctl_vcpuextstate *op);
int fpu_set_extended(struct vcpu *v, const struct xen_domctl_vcpuextstate *op);

#define BREAKPOINTS 4

struct debug_state {
    unsigned long addresses[BREAKPOINTS];
    unsigned long status, control;       /* DR6 and DR7 */
    uint32_t address_masks[BREAKPOINTS]; /* AMD's extension */
};

void debug_init_cpu(void);
void debug_reset(struct vcpu *v);
void debug_save(struct vcpu *v);
void debug_load(struct vcpu *v);
int debug_check_context(const struct vcpu_guest_context *context);
void debug_set_context(struct vcpu *v, const struct vcpu_guest_context *context);
void debug_get_context(const struct vcpu *v, struct vcpu_guest_context *context);

/* For the loaded vCPU. -XEN_ENODEV means that there is no such register. */
int debug_read(const struct vcpu *v, unsigned long number, unsigned long *value);
int debug_write(struct vcpu *v, unsigned long number, unsigned long value);

/* The MSR of each breakpoint's address mask. */
extern const uint32_t debug_mask_msrs[BREAKPOINTS];

#define MACHINE_CHECK_BANKS 2 /* as under Xen. They never hold an error. */

struct msr_state {
    uint32_t tsc_aux;
    uint32_t spec_ctrl;
    uint32_t user_cpuid_faults;
    uint64_t predictor_owner; /* for speculation_switch_to() */
};

/* For the loaded vCPU. False means #GP. */
bool guest_read_msr(struct vcpu *v, uint32_t msr, uint64_t *value);
bool guest_write_msr(struct vcpu *v, uint32_t msr, uint64_t value);

/* Fills a frame that d owns, and that may be writable, with the hypercall stubs. */
bool install_hypercall_page(struct domain *d, mfn_t mfn);

/* Whether a guest's plain CPUID traps, and so follows its policy too. */
bool host_faults_cpuid(void);

struct xen_domctl_vcpu_msrs;
void msrs_init_cpu(void);
void msrs_load(struct vcpu *v);
int msrs_get_saved(struct vcpu *v, struct xen_domctl_vcpu_msrs *op);
int msrs_set_saved(struct vcpu *v, struct xen_domctl_vcpu_msrs *op);
