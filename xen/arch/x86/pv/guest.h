/* What traps, delivery, descriptors and the context switch share. */
#pragma once

#include "arch/x86/entry/page.h"
#include "arch/x86/pv/pv.h"

#define GUEST_VECTORS  256
#define SYSCALL_LENGTH 2
#define IOPL_SHIFT     12

#define SELECTOR_RPL    3
#define SELECTOR_IN_LDT 4

/* deliver.c */

/* Enters the guest kernel at a callback. `words` go between R11 and RIP in its frame. */
void pv_enter_callback(struct vcpu *v, struct callback callback, const uint64_t *words,
                       unsigned int count);

/* Enters the handler of a vector, with no error code. */
void pv_inject_interrupt(struct vcpu *v, unsigned int vector);

#define UPCALL_KINDS 3

/* Whether an event, an NMI or a failed segment load waits; and the delivery of one of them. */
bool pv_has_upcall(const struct vcpu *v);
void pv_deliver_upcall(struct vcpu *v);

void pv_iret(struct vcpu *v);

/* traps.c */

void pv_handle_exception(struct vcpu *v);
void pv_system_call(struct vcpu *v, enum callback_kind kind);

/* fault.c */

void pv_print_registers(const struct cpu_regs *regs);

/* Resumes where the instruction said to, or panics. */
void handle_hypervisor_fault(struct cpu_regs *regs);

/* hypercall.c */

void pv_hypercall(struct vcpu *v);
long pv_dispatch(struct vcpu *v, unsigned long number, unsigned long *args);

/* descriptors.c */

/* Takes the frames of a GDT, to be given to pv_install_gdt() or back to pv_put_gdt(). */
int pv_get_gdt(struct domain *d, const mfn_t *frames, unsigned long entries);
void pv_put_gdt(struct domain *d, const mfn_t *frames, unsigned int entries);
void pv_install_gdt(struct vcpu *v, const mfn_t *frames, unsigned int entries);

bool pv_ldt_is_acceptable(gva_t base, unsigned long entries);
void pv_install_ldt(struct vcpu *v, gva_t base, unsigned int entries);

/* Maps the LDT page that the CPU missed, or raises the guest's fault. */
void pv_handle_ldt_fault(struct vcpu *v, unsigned long offset);

/* segments.c */

void pv_save_segments(struct vcpu *v);
void pv_load_segments(struct vcpu *v);

static inline bool is_hypervisor_address(gva_t address)
{
    return address >= HYPERVISOR_START && address < HYPERVISOR_END;
}
