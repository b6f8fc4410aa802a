/* Sending a hypercall of the loaded vCPU to its handler. */
#pragma once

#include "common/domain/domain.h"

/* Makes the call that the vCPU's saved registers describe, and leaves the result there. */
void pv_hypercall(struct vcpu *v);

/* Makes any call but iret, and gives its result. The handler may rewrite `args`. */
long pv_dispatch(struct vcpu *v, unsigned long number, unsigned long *args);

/* For a call that has failed. Logs the two errors that any handler may give without a word. */
COLD void pv_log_refusal(const struct vcpu *v, unsigned long number, unsigned long first_argument,
                         long error);
