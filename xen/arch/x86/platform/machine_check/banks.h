/* The *banks*: the registers in which each unit of a CPU, or of its socket, records an error. */
#pragma once

#include "arch/x86/platform/machine_check/severity.h"

/* Fixed once the boot CPU has called banks_enable(). */
extern struct error_rules error_rules;
extern uint64_t bank_capabilities; /* MSR_MCG_CAP */

/* Has this CPU report every error. Errors from before the boot stay in their banks. */
void banks_enable(void);

unsigned int bank_count(void);

/* These act on this CPU's banks, and take no lock. Reading gives false if there is no error. */
bool bank_read(unsigned int bank, uint64_t global, struct bank_error *error);
void bank_clear(unsigned int bank);

void log_bank_error(const struct bank_error *error);
