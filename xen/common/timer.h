/* One-shot timers. Callbacks run in the timer interrupt, with no lock held. */
#pragma once

#include "lib/list.h"

struct timer {
    void (*expire)(struct timer *timer);

    /* Guarded by the lock of the CPU's queue. */
    struct list link;
    nanos_t deadline;
    unsigned int cpu;
};

void timer_init(struct timer *timer, void (*expire)(struct timer *timer));

/* Arms the timer on the calling CPU, in place of any earlier deadline. */
void timer_set(struct timer *timer, nanos_t deadline);
void timer_stop(struct timer *timer);

/* Also waits for a running callback, so that the timer may be freed. */
void timer_kill(struct timer *timer);

void timers_init_cpu(unsigned int cpu);

/* Runs this CPU's expired timers, and programs the next interrupt. */
void timers_interrupt(void);
