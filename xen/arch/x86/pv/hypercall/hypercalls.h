/* The x86 PV hypercalls. common/domain/hypercall.h gives the calling rules. */
#pragma once

#include "common/domain/hypercall.h"

long do_mmu_update(struct vcpu *v, unsigned long *args);
long do_mmuext_op(struct vcpu *v, unsigned long *args);
long do_update_va_mapping(struct vcpu *v, unsigned long *args);
long do_update_va_mapping_otherdomain(struct vcpu *v, unsigned long *args);
long do_update_descriptor(struct vcpu *v, unsigned long *args);
long do_memory_op(struct vcpu *v, unsigned long *args);

long do_set_gdt(struct vcpu *v, unsigned long *args);
long do_set_segment_base(struct vcpu *v, unsigned long *args);
long do_set_trap_table(struct vcpu *v, unsigned long *args);
long do_set_callbacks(struct vcpu *v, unsigned long *args);
long do_callback_op(struct vcpu *v, unsigned long *args);
long do_nmi_op(struct vcpu *v, unsigned long *args);
long do_stack_switch(struct vcpu *v, unsigned long *args);
long do_multicall(struct vcpu *v, unsigned long *args);

long do_fpu_taskswitch(struct vcpu *v, unsigned long *args);
long do_set_debugreg(struct vcpu *v, unsigned long *args);
long do_get_debugreg(struct vcpu *v, unsigned long *args);
long do_physdev_op(struct vcpu *v, unsigned long *args);
