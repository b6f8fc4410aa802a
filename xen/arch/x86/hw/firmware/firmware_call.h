/* Calling UEFI code, on one CPU at a time. */
#pragma once

#include "lib/types.h"

/*
 * Calls a function by Microsoft's convention, on a stack whose top is aligned to 16 bytes. The
 * loaded vCPU's FPU state and CR0.TS are kept. No interrupt comes, even if the function runs STI.
 */
uint64_t hw_call_firmware(uint64_t function, const uint64_t arguments[5], void *stack_top);

/* For the handler of a fault in that function: makes hw_call_firmware() return this result. */
NORETURN void hw_abandon_firmware(uint64_t result);
