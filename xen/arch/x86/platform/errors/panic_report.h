/* For a panic about code that was interrupted, and not about the code that calls panic(). */
#pragma once

#include "arch/x86/platform/backtrace/backtrace.h"

/* Makes the panic's backtrace start there. Call after panic_begin(). */
void panic_blame(struct code_place place);
void panic_blame_cpu(unsigned int stopped_cpu, struct code_place place);

/*
 * Runs a function that ends in panic() on a stack of its own. An emergency stack may be too small
 * for it, and shares its memory with the deepest frames of the evidence. Call after panic_claim().
 */
NORETURN void panic_on_spare_stack(void (*report)(const void *argument), const void *argument);
