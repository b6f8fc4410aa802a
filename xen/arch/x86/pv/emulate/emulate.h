/*
 * Carrying out an instruction for the vCPU that is loaded here, after it has faulted.
 *
 * Each function returns false if the fault is not one for it to emulate. It has then changed
 * nothing, and the caller hands the fault to the guest.
 */
#pragma once

#include "arch/x86/pv/guest_state.h"

/* For a #GP with error code 0, which is what a privileged instruction raises in ring 3. */
bool pv_emulate_privileged(struct vcpu *v);

/* For a #UD, which a guest raises on purpose to have its CPUID answered by the hypervisor. */
bool pv_emulate_invalid_opcode(struct vcpu *v);

/* For the guest kernel's write to a page that is present but read-only, and so may be a table. */
bool pv_emulate_table_write(struct vcpu *v, gva_t address);

/* For dom0's write to such a page, which may also be a device's that the hypervisor drives. */
bool pv_drop_device_write(struct vcpu *v, gva_t address);
