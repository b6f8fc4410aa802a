/* Sending a hypercall of the loaded vCPU to its handler. */
#pragma once

#include "common/domain/domain.h"

/* Makes the call that the vCPU's saved registers describe, and leaves the result there. */
void pv_hypercall(struct vcpu *v);

/* Makes any call but iret, and gives its result. The handler may rewrite `args`. */
long pv_dispatch(struct vcpu *v, unsigned long number, unsigned long *args);
