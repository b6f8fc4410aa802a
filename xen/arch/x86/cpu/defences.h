/* The CPU's speculative weaknesses, and the defences that the hypervisor uses against them. */
#pragma once

#include "lib/types.h"

#define SPEC_CTRL_IBRS        0x001
#define SPEC_CTRL_STIBP       0x002
#define SPEC_CTRL_SSBD        0x004
#define SPEC_CTRL_RRSBA_DIS_S 0x040
#define SPEC_CTRL_PSFD        0x080
#define SPEC_CTRL_BHI_DIS_S   0x400

#define PRED_CMD_IBPB 0x01
#define PRED_CMD_SBPB 0x80

/* Fixed by speculation_init(), as is cpu_features.clear_buffers. */
struct speculation {
    uint32_t microcode;     /* the boot CPU's revision */
    bool guest_controls;    /* guests may use SPEC_CTRL and PRED_CMD */
    bool barrier_on_switch; /* IBPB between vCPUs */
    bool refill_on_switch;  /* of the return stack */
    bool tsx_disabled;
    bool avx_withheld;       /* from guests, against GDS */
    uint32_t forced_control; /* the bits of SPEC_CTRL that are set whatever a guest asks */
};

extern struct speculation speculation;

/* Reads host_policy and chooses the defences. After the options, and before xpti_init(). */
void speculation_init(void);
void speculation_init_cpu(void);

/* Call as a vCPU is loaded. `owner` is the vCPU's own word, and starts as zero. */
void speculation_switch_to(uint64_t *owner);
void speculation_load_control(uint32_t guest_value);
