/* The state of a PV domain and vCPU, and what the files of pv share. */
#pragma once

#include "arch/x86/entry/regs.h"
#include "arch/x86/hw/hw.h"
#include "common/domain/domain.h"

#define GUEST_GDT_PAGES FIRST_RESERVED_GDT_PAGE
#define GUEST_LDT_PAGES 16

/* FS_BASE, GS_USER_BASE and GS_KERNEL_BASE equal the ABI's SEGBASE_* numbers. */
enum segment_base {
    FS_BASE,
    GS_USER_BASE,
    GS_KERNEL_BASE,
    SEGMENT_BASES
};

enum callback_kind {
    CALLBACK_EVENT,
    CALLBACK_FAILSAFE,
    CALLBACK_SYSCALL,
    CALLBACK_SYSCALL32,
    CALLBACK_SYSENTER,
    CALLBACK_NMI,
    CALLBACK_KINDS,
};

struct callback {
    gva_t address; /* 0 if there is none */
    bool masks_events;
};

/* Only the CPU that has the vCPU loaded touches this; or, while it is stopped, its domain's lock
 * holder. */
struct pv_vcpu {
    struct cpu_regs regs;
    struct entry_page *entry; /* also holds the mode and the kernel stack */

    struct callback callbacks[CALLBACK_KINDS];
    struct trap_info *traps; /* 256, by vector */
    bool nmi_pending;        /* set by any CPU */
    bool in_nmi;
    bool failsafe_pending;

    mfn_t gdt_frames[GUEST_GDT_PAGES];
    unsigned int gdt_entries;
    gva_t ldt_base;
    unsigned int ldt_entries;
    mfn_t ldt_frames[GUEST_LDT_PAGES]; /* INVALID_MFN until first used */

    /* In the CPU while the vCPU is loaded. */
    uint16_t selectors[DATA_SEGMENTS];
    unsigned long bases[SEGMENT_BASES];

    /* The guest's view. */
    unsigned long cr4;
    bool fpu_trapped;  /* CR0.TS */
    unsigned int iopl; /* 0 to 3 */
    gva_t io_bitmap;
    unsigned int io_bitmap_ports;

    struct fpu_state *fpu;
    struct debug_state *debug;
    struct msr_state *msrs;
};

struct pv_domain {
    struct cpu_policy *policy;
    struct guest_memory_map *memory_map; /* NULL until the toolstack sets it */
};

/* Delivery. Each builds the guest kernel's frame at once, or crashes the domain. */

enum guest_mode pv_mode(const struct vcpu *v);

/* The error code is ignored for vectors that have none. */
void pv_inject(struct vcpu *v, unsigned int vector, unsigned int error_code);
void pv_inject_page_fault(struct vcpu *v, gva_t address, unsigned int error_code);

/* Steps over an emulated instruction, and raises a single-step trap if one is due. */
void pv_retire(struct vcpu *v, unsigned int length);

/* Segments, for the vCPU that is loaded here. */

unsigned long pv_read_base(struct vcpu *v, enum segment_base which);
void pv_write_base(struct vcpu *v, enum segment_base which, unsigned long canonical_base);

/* Reads what a selector names in the guest's GDT or LDT, or among the flat selectors. */
bool pv_read_descriptor(struct vcpu *v, uint16_t selector, uint64_t *descriptor);
long pv_set_ldt(struct vcpu *v, gva_t base, unsigned int entries);

/* Applies v->pv->cr4, whose forbidden bits are already dropped, to a loaded or stopped vCPU. */
void pv_cr4_changed(struct vcpu *v);

/* Call when something changes that the switcher's fast paths depend on. */
void pv_update_fast_paths(struct vcpu *v);

/* Emulation. Each returns false if the fault is not its own, and has then changed nothing. */

bool pv_emulate_privileged(struct vcpu *v); /* #GP with error code 0 */
bool pv_emulate_invalid_opcode(struct vcpu *v);
bool pv_emulate_table_write(struct vcpu *v, gva_t address); /* kernel write to a present page */

/* Runs guests and idles on the calling CPU, once it is set up. */
NORETURN void pv_run(void);
