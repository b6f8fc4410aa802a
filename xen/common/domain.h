/*
 * Domains and their vCPUs. Each subsystem keeps its own state behind one pointer here. A vCPU lives
 * as long as its domain, and a domain as long as it has a reference.
 */
#pragma once

#include "common/lock.h"
#include "lib/abi.h"
#include "lib/bitmap.h"

struct vcpu {
    /* Fixed at creation. */
    struct domain *domain;
    unsigned int id;
    struct pv_vcpu *pv;
    struct mm_vcpu *mm;
    struct xpti_vcpu *xpti;
    struct sched_vcpu *sched;
    struct event_vcpu *events;

    /* In the direct map, and never NULL. It moves at most once between resets. */
    struct vcpu_info *info;

    /* Where the guest wants a second copy of info->time, or 0. */
    gva_t time_area;

    /* The TSC value from which the time records are due to be rewritten. */
    uint64_t time_refresh_tsc;

    /* Has been given a context. Guarded by the domain's lock. */
    bool initialised;
};

struct domain {
    /* Fixed at creation. */
    domid_t id;
    bool privileged; /* dom0: controls the machine and other domains */
    unsigned int vcpu_count;
    struct vcpu **vcpus;        /* all exist from the domain's creation */
    struct shared_info *shared; /* in the direct map; gone once the domain is dying and stopped */
    struct pv_domain *pv;
    struct mm_domain *mm;
    struct xpti_domain *xpti;
    struct sched_domain *sched;
    struct event_domain *events;
    struct grant_domain *grants;

    /* Guarded by lock. */
    struct spinlock lock;
    xen_domain_handle_t uuid;

    /* Set once, before any teardown. Test it under your own lock before adding to a domain. */
    bool dying;

    /* Bits named by VMASST_TYPE_*. */
    unsigned long vm_assists;

    /* Seconds that the guest's wall clock is ahead of the host's. */
    int64_t wallclock_offset;

    /* The guest's system time is arch_now() less this. These change only while it is stopped. */
    nanos_t clock_origin;
    uint32_t incarnation; /* 1, and one more for each restore */

    /* Written under the mm lock, except max_pages. */
    unsigned long pages;
    unsigned long max_pages;
    unsigned long claimed_pages;
};

#define for_each_vcpu(v, d)                                                                        \
    for (struct vcpu *v = (d)->vcpu_count ? (d)->vcpus[0] : NULL; v;                               \
         v = v->id + 1 < (d)->vcpu_count ? (d)->vcpus[v->id + 1] : NULL)

/* NULL until it is built. */
extern struct domain *dom0;

struct xen_domctl_createdomain;

/* Creates a paused domain whose vCPUs are all down. Id 0 is privileged. */
int domain_create(domid_t id, const struct xen_domctl_createdomain *config,
                  struct domain **created);

/* Gives a referenced domain, or NULL. */
struct domain *domain_get(domid_t id);

/* The first domain whose id is at least `id`, referenced, or NULL. */
struct domain *domain_get_from(unsigned int id);

/* DOMID_SELF or any id for a privileged caller; otherwise -XEN_EPERM or -XEN_ESRCH. */
int domain_get_target(struct domain *caller, domid_t id, struct domain **target);

/* For one who already holds a reference, or runs in the domain. */
void domain_hold(struct domain *d);

/* May be called under any lock ranked before LOCK_SCHEDULER: the freeing itself comes later. */
void domain_put(struct domain *d);

/* Stops the domain with a SHUTDOWN_* reason and tells the toolstack. For dom0, ends the host. */
void domain_shutdown(struct domain *d, unsigned int reason);

/* Logs why, and stops that domain alone. It returns, and is safe under the mm lock. */
void domain_crash(struct domain *d, const char *pattern, ...) PRINTF_LIKE(2);
