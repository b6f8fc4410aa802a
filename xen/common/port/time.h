/* What common code asks of the clocks. */
#pragma once

#include "lib/types.h"

struct domain;
struct vcpu;

/* Never runs backwards, even across CPUs. 0 before the clock is calibrated. */
nanos_t arch_now(void);

/* Nanoseconds since 1970. */
nanos_t arch_wallclock(void);

/* Asks for a call of timers_interrupt() on this CPU. It may come early. */
void arch_program_timer(nanos_t deadline);

/* Rewrites info->time and, if v is loaded, its copy at time_area. */
void arch_update_vcpu_time(struct vcpu *v);
void arch_update_wallclock(struct domain *d);
