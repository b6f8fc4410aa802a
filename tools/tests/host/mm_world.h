/* A small machine whose guests make hypercalls into the real mm, xpti and tlb. */
#pragma once

#include "arch/x86/mm/m2p.h"
#include "arch/x86/mm/ptes.h"
#include "arch/x86/pv/hypercall/hypercalls.h"
#include "arch/x86/pv/pv.h"
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/cpu.h"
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
#include "fake_hw.h"
#include "test.h"

#include <xen/grant_table.h>
#include <xen/memory.h>

/* Low memory, the heap with a hole in it, and the M2P's extent. */
#define WORLD_FRAMES         2048
#define FIRST_HEAP_FRAME     256
#define FIRST_DEVICE_FRAME   1280
#define END_OF_DEVICE_FRAMES 1296
#define FIRST_M2P_FRAME      1536

#define DEVICE_MFN    as_mfn(FIRST_DEVICE_FRAME)
#define READ_ONLY_MFN as_mfn(FIRST_DEVICE_FRAME + 1)
#define WITHHELD_MFN  as_mfn(FIRST_DEVICE_FRAME + 2)
#define M2P_MFN       as_mfn(FIRST_M2P_FRAME)

#define for_each_heap_frame(mfn)                                                                   \
    for (mfn_t mfn = as_mfn(FIRST_HEAP_FRAME); !mfn_equal(mfn, M2P_MFN); mfn = mfn_add(mfn, 1))

#define MAX_GUESTS  8
#define GUEST_VCPUS 2
#define MAX_HOLDS   32

/* Each guest starts with one table of each level, which map its vCPUs' argument pages here. */
#define BASE_SLOT      300
#define BASE_ADDRESS   0xffff960000000000
#define ARGUMENT_PAGES 4 /* for each vCPU */

/* An address that the first L1 table leaves free. */
#define SPARE_SLOT    16
#define SPARE_ADDRESS (BASE_ADDRESS + SPARE_SLOT * PAGE_SIZE)

#define READ_ONLY  (PTE_PRESENT | PTE_ACCESSED)
#define READ_WRITE (READ_ONLY | PTE_WRITABLE)

struct guest {
    struct domain domain;
    struct vcpu vcpus[GUEST_VCPUS];
    struct vcpu *vcpu_list[GUEST_VCPUS];
    struct pv_domain pv;
    struct pv_vcpu pv_vcpus[GUEST_VCPUS];

    unsigned int references; /* 0 if there is no such guest */
    bool crashed;
    mfn_t tables[TOP_LEVEL + 1]; /* by level */
    mfn_t arguments;
    mfn_t event_frame; /* stands for the frames of the FIFO ABI */
};

/* A reference that the test has taken, as the hypervisor's other parts would. */
struct hold {
    struct guest *owner; /* NULL if unused */
    mfn_t mfn;
    enum frame_type type; /* TYPE_NONE for a plain reference */

    /* For a grant. */
    struct guest *mapper;
    paddr_t entry_address;
    bool refers_to_owner; /* as the real grant code's handles do */
};

struct world {
    struct guest guests[MAX_GUESTS];
    struct hold holds[MAX_HOLDS];
    int budget; /* for each entry to the hypervisor */
    unsigned long restarts;
    void (*before_free)(struct domain *d); /* may be NULL */
};

extern struct world world;

typedef long hypercall_handler(struct vcpu *v, unsigned long *args);

void world_start(void);

/* Takes all but this many free frames out of the heap, until world_release_memory(). */
void world_hog_memory(unsigned long spare);
void world_release_memory(void);

/* Id 0 is privileged. Ending a guest leaves it in place while others map its frames. */
struct guest *guest_create(domid_t id, struct isolation isolation);
void guest_destroy(struct guest *guest);

/* The first vCPU of a new guest with XPTI and PCIDs. Starts the world if need be. */
struct vcpu *start_vcpu(domid_t id);
mfn_t new_frame(const struct vcpu *v);

/* Moves a vCPU to a CPU, in place of whatever ran there; or takes it off its CPU. */
void world_run(struct vcpu *v, unsigned int cpu);
void world_stop(struct vcpu *v);

/* These bracket a call into the hypervisor. Leaving it runs model_check(). */
void world_enter(struct vcpu *v);
void world_leave(void);
void world_leave_unchecked(void);

/* For what the toolstack does: the hypervisor is entered from whatever runs on CPU 0. */
void world_enter_anywhere(void);

/* Lets the vCPU run in user mode for a moment, if it has a user root. */
void world_visit_user_mode(struct vcpu *v);

/* A vCPU's argument pages, as the test sees them and as the guest names them in a register. */
void *arguments_of(const struct vcpu *v);
unsigned long argument_address(const struct vcpu *v);

long hypercall_once(struct vcpu *v, hypercall_handler *handler, unsigned long *args);

/* These make the call again until it completes. */
long hypercall(struct vcpu *v, hypercall_handler *handler, unsigned long a0, unsigned long a1,
               unsigned long a2, unsigned long a3);
long write_entry_from(struct vcpu *v, mfn_t table, unsigned int index, pte_t entry, domid_t source);
long write_entry(struct vcpu *v, mfn_t table, unsigned int index, pte_t entry);
long mmuext(struct vcpu *v, unsigned int command, mfn_t mfn);
long request_flush(struct vcpu *v, unsigned int command, unsigned long address);
long pin(struct vcpu *v, mfn_t mfn, unsigned int level);

/* For increase, decrease and populate. `extent` is both input and output. */
long change_extent(struct vcpu *v, unsigned int command, xen_pfn_t *extent, unsigned int order);

/* As the grant code would. They return NULL or false on failure. */
struct hold *grant_map(struct vcpu *v, struct guest *owner, mfn_t mfn, bool writable,
                       paddr_t entry_address);
bool grant_unmap(struct hold *hold);

struct hold *hold_frame(struct guest *owner, mfn_t mfn, enum frame_type type);
void release_hold(struct hold *hold);

static inline pte_t *table_of(mfn_t mfn)
{
    return mfn_to_virt(mfn);
}

static inline struct guest *guest_of(const struct vcpu *v)
{
    return container_of(v->domain, struct guest, domain);
}

static inline mfn_t first_l1(const struct vcpu *v)
{
    return guest_of(v)->tables[1];
}

static inline long map_spare(struct vcpu *v, pte_t entry)
{
    return write_entry(v, first_l1(v), SPARE_SLOT, entry);
}

static inline pte_t spare_entry(const struct vcpu *v)
{
    return table_of(first_l1(v))[SPARE_SLOT];
}

/* mm_model.c */

/* Recounts every reference, and checks every table and every TLB in use. */
void model_check(void);

/* Checks the selected CPU's TLB alone, against the last recount. */
void model_check_tlb(void);

/* Checks that the selected CPU has no entry that the vCPU's tables do not hold now. */
void model_check_tlb_is_fresh(const struct vcpu *v);
