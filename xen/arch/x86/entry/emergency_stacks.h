/*
 * The stacks on which C handles an NMI, a machine check or a double fault, as distances below the
 * top of the CPU's stack.
 *
 * The interrupted code may be using the top, so these lie at the far end, just above the guard
 * page. The last two may panic, and share the room for it: after a double fault nothing resumes.
 */
#pragma once

#include "arch/x86/hw/layout.h"

#define STACK_BYTES_ABOVE_GUARD (CPU_AREA_SIZE - STACK_TOP_SIZE - 4096)

#define NMI_STACK           (STACK_BYTES_ABOVE_GUARD - 0x1000)
#define MACHINE_CHECK_STACK (STACK_BYTES_ABOVE_GUARD - 0x2800)
#define DOUBLE_FAULT_STACK  MACHINE_CHECK_STACK
