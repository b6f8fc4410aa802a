/* A vCPU's GDT and LDT. The vCPU is loaded here or stopped, unless a function says which. */
#pragma once

#include "arch/x86/pv/guest_state.h"

/* A selector is a descriptor's offset in its table, with these in its low bits. */
#define SELECTOR_RPL    3 /* the ring whose rights it asks for */
#define SELECTOR_IN_LDT 4

/* The null selector names no descriptor, whatever its RPL. */
static inline bool selector_is_null(uint16_t selector)
{
    return selector <= SELECTOR_RPL;
}

/*
 * A GDT is set in two steps, so that a caller can do all that may fail before it changes anything.
 * pv_get_gdt() validates the frames and takes references to them. Those then pass to
 * pv_install_gdt(), or go back through pv_put_gdt().
 */
int pv_get_gdt(struct domain *d, const mfn_t *frames, unsigned long descriptors);
void pv_put_gdt(struct domain *d, const mfn_t *frames, unsigned int descriptors);
void pv_install_gdt(struct vcpu *v, const mfn_t *frames, unsigned int descriptors);

/* The same two steps for an LDT. pv_set_ldt() does both for the loaded vCPU, and tells the CPU. */
bool pv_ldt_is_acceptable(gva_t base, unsigned long descriptors);
void pv_install_ldt(struct vcpu *v, gva_t base, unsigned int descriptors);
long pv_set_ldt(struct vcpu *v, gva_t base, unsigned int descriptors);

/* Lets go of both tables. */
void pv_drop_descriptor_tables(struct vcpu *v);

/* Maps the page of the loaded vCPU's LDT that the CPU missed, or raises the guest's fault. */
void pv_handle_ldt_fault(struct vcpu *v, unsigned long offset);

/* Reads what a selector names for the loaded vCPU: in its GDT or LDT, or a flat segment. */
bool pv_read_descriptor(struct vcpu *v, uint16_t selector, uint64_t *descriptor);
