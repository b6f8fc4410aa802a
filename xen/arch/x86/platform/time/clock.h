/* The TSC as the host's clock, and the timers and clocks that hang on it. */
#pragma once

#include "lib/abi.h"
#include "lib/calendar.h"

/* Finding the TSC's rate. */

struct counter {
    uint32_t (*read)(void); /* counts up */
    uint32_t mask;          /* it wraps after this value */
};

/* Ticks of the counter and of the TSC over one and the same time. */
struct tick_ratio {
    uint64_t ticks, tsc_ticks;
};

/* False if the counter stands still. */
bool counter_measure(const struct counter *counter, struct tick_ratio *ratio);

/* In Hz, or 0 if nothing on this machine tells it. */
uint64_t tsc_find_rate(const char **source);

/* The clock. */

/* Nanoseconds are (ticks << shift) * multiplier / 2^32, as in a guest's time record. */
struct tsc_scale {
    uint32_t multiplier;
    int shift;
};

struct tsc_scale tsc_scale_for(uint64_t hz);
uint64_t tsc_to_nanos(uint64_t ticks, struct tsc_scale rate);
uint64_t tsc_from_nanos(uint64_t nanos, struct tsc_scale rate);

void clock_init(void);
void clock_delay(nanos_t duration);

/* Fills in all but the version. The record starts at most 0.54 seconds ago. */
void clock_make_record(struct vcpu_time_info *record);

/* Call when one CPU's TSC is out of step with the others. */
void clock_distrust_tsc(void);

/* A CPU that starts follows the TSC of the one that wakes it. One pair does so at a time. */
void tsc_sync_prepare(void);
void tsc_sync_lead(void);
void tsc_sync_follow(void);

void apic_timer_init(void);
void apic_timer_init_cpu(void);

/* The wall clock. */

bool rtc_read(struct date *date);

void wallclock_init(void);

/* Says that it was `wallclock` when arch_now() gave `now`. */
void wallclock_set(nanos_t wallclock, nanos_t now);
