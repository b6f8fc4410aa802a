/* A guest's CPUID instruction. */
#pragma once

#include "arch/x86/pv/guest_state.h"

#define MISC_FEATURES_CPUID_FAULTING BIT(0)

/* Makes CPUID trap in ring 3 on the calling CPU, if that has a way. */
void cpuid_init_cpu(void);

/* Whether it has. If not, a plain CPUID shows a guest the host, and not its CPU policy. */
bool host_faults_cpuid(void);

/* What the instruction gives the loaded vCPU. */
struct cpuid_leaf guest_cpuid(struct vcpu *v, uint32_t leaf, uint32_t subleaf);
