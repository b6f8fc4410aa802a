/*
 * The work budget. The hypervisor runs with interrupts off and never sleeps, so a long hypercall
 * would hold up every other domain on its CPU. Each entry therefore gets a budget. A call that has
 * spent it records how far it got and returns -XEN_ERESTART, and the guest makes it again.
 */
#pragma once

#include "lib/types.h"

/* What one entry may do before it lets interrupts in, in rough cycles. */
#define WORK_BUDGET 300000

/* One turn of a spin loop, on the CPUs whose PAUSE is slowest. */
#define SPIN_CYCLES 150

void work_spend(unsigned int cycles);

/* Waiting keeps interrupts off just as working does, so each turn of a spin loop counts. */
void work_count_spin(void);

/* Asks another CPU to end its entry after the current item. The request may be lost: repeat it. */
void work_cut_short(unsigned int cpu);

/* Ask after each item and not before it, so that every restart makes progress. */
bool work_exhausted(void);
