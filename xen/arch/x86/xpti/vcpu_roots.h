/* What the files of xpti share, and the little of it that pv needs. */
#pragma once

#include "arch/x86/entry/page.h"
#include "arch/x86/xpti/policy.h"
#include "arch/x86/xpti/xpti.h"

/* An L4 that the CPU can load: the guest slots of one guest L4, and our own slots. */
struct shadow {
    pte_t *table;
    mfn_t source;       /* holds no reference: `changes` says whether it may still be trusted */
    uint64_t changes;   /* the domain's count when the TLB was last emptied of this root */
    uint64_t last_used; /* in the vCPU's switches */
};

/* The tables below one L4 slot, for up to 2 MiB at its bottom. */
struct slot_tables {
    pte_t *l3, *l2, *l1;
};

struct xpti_vcpu {
    struct tlb_vcpu tlb;
    struct entry_page *entry;
    uint64_t slow_entries;

    /* Guarded by the domain's mm lock. */
    struct shadow shadows[GUEST_MODES][ROOTS_PER_MODE];
    struct shadow *in_use[GUEST_MODES]; /* NULL without a root */
    uint64_t switches, refills;

    /* Changed by the CPU that has the vCPU loaded, or while it is stopped. */
    struct slot_tables window, info;
};

struct xpti_domain {
    uint64_t id;
    enum pcid_rule pcid_rule; /* as it was at creation */
    struct isolation_request request;
    struct isolation isolation; /* changes only while every vCPU is stopped */
    uint32_t epoch;             /* guarded by the mm lock */
    uint64_t domain_flushes;
};

/* window.c */

#define TABLE_FLAGS (PTE_PRESENT | PTE_WRITABLE | PTE_ACCESSED)

int slot_tables_alloc(struct slot_tables *tables);
void slot_tables_free(struct slot_tables *tables);
pte_t slot_tables_entry(const struct slot_tables *tables);

/* Maps the entry page, and `filler` in every page of the GDT. */
void window_init(struct slot_tables *window, struct entry_page *entry, pte_t filler);

/* A supervisor's data page. */
pte_t window_pte(mfn_t mfn, bool writable);
pte_t window_zero_pte(void);

/* hypervisor_root.c */

/* Slot 257 for the roots of XPTI domains. */
extern pte_t switcher_l4_entry;

/* shadow.c */

void shadows_fill_hypervisor_slots(struct vcpu *v);

/* domain.c */

/* Gives a stopped vCPU its domain's isolation, and a new generation. */
void xpti_apply_isolation(struct vcpu *v);
void xpti_log_isolation(const struct domain *d, const char *reason);

/* control.c */

/* Stops the domain for the change, so it may return -XEN_ERESTART. One change runs at a time. */
int xpti_change_isolation(struct domain *d, struct isolation_request request);

/* The counts are the sums over the vCPUs, which may be running. */
struct isolation_report {
    xen_domain_handle_t uuid;
    struct isolation isolation;
    uint64_t fast_entries, slow_entries, root_switches, l4_refills;
    uint64_t page_flushes, full_flushes, domain_flushes, shootdowns;
};

void xpti_report(const struct domain *d, struct isolation_report *report);
