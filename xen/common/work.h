/*
 * The work budget. The hypervisor runs with interrupts off and never sleeps, so a long hypercall
 * would hold up every other domain on its CPU. Each entry therefore gets a budget. A call that has
 * spent it records how far it got and returns -XEN_ERESTART, and the guest makes it again.
 */
#pragma once

#include "lib/types.h"

/* What one entry may do before it lets interrupts in, in rough cycles. */
#define WORK_BUDGET 300000

void work_spend(unsigned int cycles);

/* Ask after each item and not before it, so that every restart makes progress. */
bool work_exhausted(void);
