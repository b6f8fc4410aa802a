/* Shadow roots, windows and flushes, as the layers above see them. */
#pragma once

#include "arch/x86/entry/regs.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/tlb/tlb.h"
#include "common/domain/domain.h"

/* Decides the defaults and logs them. Call once, with the options read and the heap running. */
void xpti_init(void);

/* Builds a CPU's hypervisor root and entry page, on any CPU. They stay if it goes offline. */
int xpti_prepare_cpu(unsigned int cpu);

/* Moves the calling CPU to its hypervisor root, sets CR4, and loads its GDT, IDT, TSS and MSRs. */
void xpti_start_cpu(void);

int xpti_domain_init(struct domain *d);
int xpti_vcpu_init(struct vcpu *v);
void xpti_vcpu_destroy(struct vcpu *v);
void xpti_domain_destroy(struct domain *d);

/* Roots. The caller holds the domain's mm lock, and a reference on each vCPU's L4s. */

/*
 * Makes a vCPU that is loaded here, or stopped, run on a validated L4 (none, if INVALID_MFN). It
 * counts as a full flush, and the old L4's reference may be dropped afterwards.
 *
 * `changes` is the domain's count of writes over present entries, L4 writes and table teardowns.
 * A recent shadow of this L4 is reused, with its TLB entries, only if that count has not moved.
 * Returns whether the shadow had to be refilled.
 */
bool shadow_switch(struct vcpu *v, enum guest_mode mode, mfn_t l4, uint64_t changes);

/* Copies a validated write of a guest slot to every shadow in use that mirrors this L4. */
void shadow_write_through(struct domain *d, mfn_t l4, unsigned int slot, pte_t entry);

/*
 * A tracked vCPU's shadows take nothing from the guest's L4: they start empty, a write clears its
 * slot, and mm fills them in. The vCPU is stopped for a change, and its roots are then set again.
 */
void shadows_set_tracked(struct vcpu *v, bool tracked);
bool shadows_are_tracked(const struct vcpu *v);
pte_t *shadow_table(struct vcpu *v, enum guest_mode mode); /* NULL without a root */

/* Clears the guest slots of every shadow in use. */
void shadows_empty(struct domain *d);

extern const pte_t empty_table[TABLE_ENTRIES];

/* Flushes. None takes a lock, and each returns only when the entries are unusable. */

/* For `address`: everything. Other addresses may be any value that a guest gave. */
#define FLUSH_EVERYTHING TLB_EVERYTHING

void flush_local(struct vcpu *v, gva_t address);

/* `vcpus` has a bit for each of the domain's vCPUs; NULL means all. */
void flush_vcpus(struct domain *d, const unsigned long *vcpus, gva_t address);

/* Flushes all of the domain's vCPUs and advances its epoch. The caller holds the mm lock. */
void flush_domain(struct domain *d);
uint32_t flush_epoch(const struct domain *d);

/* The walker's last translation through the kernel root. Every flush of the vCPU empties it. */
struct walk_cache;
struct walk_cache *xpti_walk_cache(struct vcpu *v);

/* Context switches. */

/* Loads a vCPU on this CPU, which has none. Entries will save its registers in *regs. */
void xpti_load(struct vcpu *v, struct cpu_regs *regs);

/* Gives the loaded vCPU an LDT of this many entries, in its window. */
void xpti_load_ldt(unsigned int entries);

/*
 * Loads one of the loaded vCPU's selectors, given what it names. The CPU reads a stand-in for the
 * descriptor, so that C code needs no guest table mapped and the exit path has nothing to load.
 */
bool xpti_load_selector(enum data_segment segment, uint16_t selector, uint64_t descriptor);

/* The window of a vCPU that is loaded here, or stopped. INVALID_MFN removes a page. */

void window_set_gdt_page(struct vcpu *v, unsigned int page, mfn_t mfn);
void window_set_ldt_page(struct vcpu *v, unsigned int page, mfn_t mfn);

/* Marks the GDT and LDT frames dirty, since the CPU writes to them through the window. */
void window_mark_dirty(struct vcpu *v);

/* Call after replacing or removing a page, and before dropping its reference. */
void window_flush(struct vcpu *v);

/* Maps the page that v->info points into, and flushes. */
void window_map_vcpu_info(struct vcpu *v);
