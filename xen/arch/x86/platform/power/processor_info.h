/* The call by which dom0 describes the CPUs' power states. */
#pragma once

#include "arch/x86/hw/hw.h"

struct xenpf_set_processor_pminfo;
int power_take_processor_info(const struct xenpf_set_processor_pminfo *info);

/*
 * Linux asks the firmware for MWAIT's states only if a plain CPUID shows MWAIT and SpeedStep, which
 * no guest may use. Where that instruction traps, this adds them to what dom0's kernel is told.
 */
void power_amend_cpuid(uint32_t leaf, struct cpuid_leaf *result);
