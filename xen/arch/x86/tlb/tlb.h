/*
 * Which roots a CPU runs on, and which of their TLB entries it may keep.
 *
 * A vCPU is *loaded* on at most one CPU. One of its roots is *resident* while it is in CR3, which
 * under XPTI is never so while C code runs. A flush of any other root is *owed*: its CR3 value
 * lacks the no-flush bit, so the next load does the work. A *slot* is a range of PCIDs that one CPU
 * lends to one vCPU; it outlives the load, and is trusted again only if the vCPU's *generation* has
 * not moved.
 */
#pragma once

#include "arch/x86/tlb/modes.h"
#include "arch/x86/tlb/walk_cache.h"
#include "lib/bitmap.h"

#define TLB_NOT_LOADED MAX_CPUS

/* For an address: all of them. */
#define TLB_EVERYTHING (~0UL)

/* What the switcher shares, in the vCPU's entry page. Only the CPU that has it loaded writes it. */
struct tlb_shared {
    unsigned long cr3[GUEST_MODES];
    unsigned long keep_bit;       /* for a CR3 value once it has been loaded: CR3_NO_FLUSH or 0 */
    unsigned long hypervisor_cr3; /* 0 if the mapped root already holds the whole hypervisor */
    struct walk_cache walked;
    uint8_t mode; /* an enum guest_mode */
};

struct tlb_counters {
    uint64_t root_switches; /* outside the switcher's fast paths */
    uint64_t page_flushes, full_flushes, shootdowns;
};

struct tlb_vcpu {
    /* Fixed at creation. The ids are never reused. */
    uint64_t id, domain_id;
    struct tlb_shared *shared;

    /* Changed by the CPU that has the vCPU loaded, or while it is stopped. */
    bool isolated;
    enum tlb_mode tlb_mode;
    unsigned long guest_cr4;
    mfn_t root[GUEST_MODES];
    unsigned int root_index[GUEST_MODES];
    unsigned int clean_roots[GUEST_MODES]; /* by index: roots not in use that are owed no flush */
    unsigned int last_cpu;
    struct tlb_counters counters;

    /* Read and bumped by any CPU. */
    unsigned int cpu;
    uint64_t generation;
};

struct pcid_slot {
    uint64_t vcpu_id, domain_id, generation;
};

enum residence {
    ON_HYPERVISOR_ROOT,
    ON_CURRENT_MODES_ROOT,
    ON_OTHER_MODES_ROOT
};

struct tlb_cpu {
    /* Private to the CPU. */
    mfn_t hypervisor_root;
    unsigned long cr4;
    struct tlb_vcpu *vcpu;
    enum residence residence;
    bool global_flush_owed;
    unsigned int slot, next_victim;
    struct pcid_slot slots[PCID_SLOTS];
    struct pcid_slot global_pages; /* whose global entries the TLB holds */
    uint64_t swept_domain_id; /* if not 0, no slot is lent to an unloaded vCPU of this domain */

    /* What this CPU asks of others. It stays put until all have answered. */
    uint64_t request_domain_id;
    unsigned long request_address;

    /* Who asks something of this CPU. */
    struct cpu_set requesters CACHE_ALIGNED;
    bool has_requests;
};

struct tlb_settings {
    bool use_invpcid;
    bool selective; /* false turns every flush into a full one */
};

extern struct tlb_settings tlb_settings;

/* Moves the calling CPU to its hypervisor root, in plain mode and with an empty TLB. */
void tlb_start_cpu(struct tlb_cpu *cpu, mfn_t hypervisor_root);

uint64_t tlb_new_id(void);
void tlb_vcpu_init(struct tlb_vcpu *vcpu, uint64_t domain_id, struct tlb_shared *shared);

/* For a stopped vCPU. */
void tlb_configure(struct tlb_vcpu *vcpu, bool isolated, enum tlb_mode mode);

/* Both leave the CPU on its hypervisor root. */
void tlb_load(struct tlb_vcpu *vcpu);
void tlb_unload(void);
void tlb_leave_guest_root(void);

/* Around a call of the firmware, whose root has its own pages where a guest's would be. */
void tlb_enter_firmware_root(mfn_t root);
void tlb_leave_firmware_root(void);

/*
 * For a vCPU that is loaded here, or stopped. `unchanged` promises that nothing reachable from this
 * root has changed since it was last set without that promise.
 */
void tlb_set_root(struct tlb_vcpu *vcpu, enum guest_mode mode, unsigned int index, mfn_t root,
                  bool unchanged);
void tlb_set_guest_cr4(struct tlb_vcpu *vcpu, unsigned long guest_cr4);

/* The rest act on the vCPU that is loaded here. */

void tlb_toggle_mode(void);

/* The value that the exit path must load into CR3, or 0. */
unsigned long tlb_prepare_exit(void);

void tlb_flush_loaded(unsigned long address);

/* Flushes of vCPUs that may be anywhere: add each vCPU of one domain, then finish. */

struct shootdown {
    uint64_t domain_id;
    unsigned long address;
    unsigned int target_count;
    uint16_t targets[MAX_VCPUS]; /* a CPU may appear twice, and is then asked twice */
};

void shootdown_begin(struct shootdown *shootdown, uint64_t domain_id, unsigned long address);
void shootdown_add(struct shootdown *shootdown, struct tlb_vcpu *vcpu);
void shootdown_finish(struct shootdown *shootdown);

/* Answers other CPUs' shootdowns. It takes no lock, and every spin loop calls it. */
void tlb_serve_requests(void);
