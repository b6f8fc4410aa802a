/* vCPUs that a test puts on CPU 0 by hand, so that it can call what works on the loaded one. */
#pragma once

#include "common/port/vcpu.h"
#include "machine/guest.h"

/* Boots one CPU. A guest's pointers may then be the test's own. */
void boot_as(enum cpu_model model);

/* The one vCPU of a new domain. That is paused, so the scheduler leaves it alone. */
struct vcpu *make_vcpu(bool for_dom0);
