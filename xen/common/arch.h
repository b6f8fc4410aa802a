/* Every call from common code up into the architecture. Host tests replace what they need. */
#pragma once

#include "common/domain.h"

struct xen_domctl;
struct xen_domctl_createdomain;
struct xen_sysctl;

/* This CPU. */

unsigned int arch_cpu_id(void);

/* The ACPI id above the APIC id, as VCPUOP_get_physid gives them. */
uint64_t arch_cpu_physical_id(unsigned int cpu);

/* The loaded vCPU, or NULL while idle. */
struct vcpu *arch_current(void);

/* The body of every spin loop: serves TLB flush requests. */
void arch_spin_relax(void);

/* Makes another CPU leave its guest or its halt, and look at its pending work. */
void arch_kick_cpu(unsigned int cpu);

/* Counts work against WORK_BUDGET. Ask after each item, so that every restart makes progress. */
void arch_work_spend(unsigned int cycles);
bool arch_work_exhausted(void);

/* For panics: these take no lock, and work at any point of boot. */
void arch_print_registers(void);
void arch_delay(nanos_t duration);
void arch_print_backtrace(void);
void arch_stop_other_cpus(void);

/* Time and power. */

/* Never runs backwards, even across CPUs. 0 before the clock is calibrated. */
nanos_t arch_now(void);

/* Nanoseconds since 1970. */
nanos_t arch_wallclock(void);

/* Asks for a call of timers_interrupt() on this CPU. It may come early. */
void arch_program_timer(nanos_t deadline);

/* Rewrites info->time and, if v is loaded, its copy at time_area. */
void arch_update_vcpu_time(struct vcpu *v);
void arch_update_wallclock(struct domain *d);

NORETURN void arch_reboot(void);
NORETURN void arch_power_off(void);
NORETURN void arch_halt(void);

/* Domains and vCPUs. */

/* Before the vCPUs, the shared page, events and grants. */
int arch_domain_init(struct domain *d, const struct xen_domctl_createdomain *config);

/* Once v->info points into the shared page or another frame of the domain. */
int arch_vcpu_init(struct vcpu *v);

/*
 * Gives back a dying, stopped domain's memory. May return -XEN_ERESTART. A domain holds one
 * reference to itself while it owns any frame, so frames that others map keep it listed.
 */
int arch_domain_relinquish(struct domain *d);

/* These also undo an init that failed or never ran. */
void arch_vcpu_destroy(struct vcpu *v);
void arch_domain_destroy(struct domain *d);

/* Saves `from` and loads `to`. Either may be NULL, and they differ. No lock is held. */
void arch_switch_vcpu(struct vcpu *from, struct vcpu *to);

/*
 * For a stopped vCPU, under its domain's lock. Setting may return -XEN_ERESTART, and on success
 * sets v->initialised. The caller acts on VGCF_online.
 */
int arch_vcpu_set_context(struct vcpu *v, const struct vcpu_guest_context *context);
void arch_vcpu_get_context(struct vcpu *v, struct vcpu_guest_context *context);
int arch_vcpu_reset(struct vcpu *v);

/* Call after v->info has changed, with v loaded here or stopped. */
void arch_vcpu_info_moved(struct vcpu *v);
void arch_vcpu_send_nmi(struct vcpu *v);
void arch_print_vcpu(struct vcpu *v);

/* Whether the loaded vCPU would take an event or an NMI if it ran now. */
bool arch_vcpu_has_upcall(const struct vcpu *v);

/* The commands that common code does not know; -XEN_ENOSYS if they do not either. */
int arch_domctl(struct domain *d,
                struct xen_domctl *op); /* d is stopped, if the command needs it */
bool arch_domctl_needs_pause(const struct xen_domctl *op);
int arch_sysctl(struct xen_sysctl *op); /* physinfo and topology too */

/* Guest memory, through the loaded vCPU's kernel root. They return 0 or -XEN_EFAULT. */

MUST_CHECK int copy_from_guest(void *to, gva_t from, size_t size);
MUST_CHECK int copy_to_guest(gva_t to, const void *from, size_t size);

/* Frames. Each of these takes the domain's mm lock. */

/*
 * References a frame that d owns, and if `writable` holds it in the writable type too. The end of
 * a writable reference marks the frame dirty, so its holder need not mark each write.
 */
MUST_CHECK int arch_frame_get(struct domain *d, mfn_t mfn, bool writable);
void arch_frame_put(struct domain *d, mfn_t mfn, bool writable);

/*
 * A zeroed frame that d may map but not give back or retype, and that is not counted in its pages;
 * or INVALID_MFN. The caller ends its own use with arch_frame_put(d, mfn, true).
 */
mfn_t arch_frame_alloc_shared(struct domain *d);

/*
 * Write and clear the PTE of a grant mapping in the loaded vCPU's domain. They take GNTMAP_* flags
 * and return GNTST_*. They neither flush nor reference the frame: that belongs to the handle.
 */
int arch_grant_map(struct vcpu *v, uint64_t host_address, unsigned int flags, mfn_t mfn);
int arch_grant_unmap(struct vcpu *v, uint64_t host_address, unsigned int flags, mfn_t mfn);

/* When this returns, no CPU can use a translation that d's tables held before. */
void arch_flush_domain(struct domain *d);

/* Call after writing to a frame of d on its behalf. Takes no lock. */
void arch_mark_dirty(struct domain *d, mfn_t mfn);

/* Physical interrupts. Called under the domain's LOCK_EVENTS. */

int arch_pirq_bind(struct domain *d, unsigned int pirq, unsigned int port, struct vcpu *v);
void arch_pirq_unbind(struct domain *d, unsigned int pirq);
void arch_pirq_move(struct domain *d, unsigned int pirq, struct vcpu *v);
