/*
 * The CPUs' clock rates. A CPU with HWP or CPPC chooses its own within limits; for any other a
 * governor picks one of the P-states that dom0 has described.
 *
 * Only a CPU itself can write its registers. So others change its settings, and then interrupt it.
 */
#pragma once

#include "common/cpu.h"

#define VECTOR_FREQUENCY 0xf5 /* the settings have changed */

#define MAX_P_STATES 32

enum governor {
    GOVERNOR_ONDEMAND,
    GOVERNOR_PERFORMANCE,
    GOVERNOR_POWERSAVE,
    GOVERNOR_USERSPACE,
    GOVERNORS
};

extern const char *const governor_names[GOVERNORS];

/* Each field is atomic. */
struct frequency_settings {
    enum governor governor;
    uint32_t min_khz, max_khz;
    uint32_t chosen_khz;              /* for userspace */
    uint32_t sample_us, busy_percent; /* for ondemand */
    bool turbo;
};

struct p_state {
    uint32_t khz, control;
};

/* A request to HWP or CPPC. The levels are on the CPU's own scale, and `desired` may be 0. */
struct level_request {
    uint8_t min, max, desired;
    uint8_t thrift;  /* from 0 for speed to 255 for energy */
    uint16_t window; /* HWP's activity window */
} __attribute__((aligned(8)));

#define THRIFT_BALANCED 128

/* One for each CPU whose frequency is managed. */
struct frequency {
    /* Fixed. The fastest state comes first. An autonomous CPU has just its two extremes. */
    unsigned int cpu;
    bool autonomous, has_turbo;
    struct p_state states[MAX_P_STATES];
    unsigned int count;

    struct frequency_settings settings;

    /* Of an autonomous CPU. The request is atomic, and the rest fixed. */
    struct level_request request;
    uint8_t lowest, efficient, nominal, highest;
    bool has_thrift, has_window;

    /* Of a CPU with P-states. CPUs that software must keep in step have the same clock_domain. */
    bool shares_clock;
    uint64_t clock_domain;

    /* These are atomic, and all but the last are indices of states. */
    unsigned int firmware_limit, wanted, current, previous;
    bool awaits_work; /* ondemand has stopped sampling, because the CPU was idle */

    /* Only the CPU itself touches these. */
    struct timer sampler;
    nanos_t sampled_at, idle_at_sample;
    uint64_t aperf, mperf;

    /* For xenpm. Atomic. */
    nanos_t current_since, residency[MAX_P_STATES];
    uint32_t *transitions; /* count by count, with a row for each state that was left */
    uint32_t average_khz;
    enum {
        AVERAGE_UNASKED,
        AVERAGE_ASKED,
        AVERAGE_READY
    } average;
};

/* frequency_options.c: what `cpufreq=` asks for. */

struct frequency_options {
    bool allows_autonomous, allows_p_states;
    enum governor governor;
    uint32_t min_khz, max_khz;
};

extern struct frequency_options frequency_options;

/* frequency.c */

/* On each CPU as it starts. */
void frequency_init_cpu(void);

/* Why this machine's frequency must be left alone, or NULL. */
const char *frequency_objection(void);

/* Gives a new record, whose states are filled in, the settings of the boot options. */
void frequency_set_defaults(struct frequency *f);

/* After a change of the governor or the limits. */
void frequency_settings_changed(struct frequency *f);

/* Has the CPU bring its registers up to date. */
void frequency_notify(const struct frequency *f);
void frequency_interrupt(void);

/* The mean rate while awake, since the last call. Gives -XEN_ERESTART until the CPU has answered.
 */
int frequency_average(struct frequency *f, uint64_t *khz);

/* autonomous.c: HWP and CPPC. */

/* Turns it on for this CPU and fills the record in, if the CPU has it and is to use it. */
bool autonomous_start(struct frequency *f);
void autonomous_follow_settings(struct frequency *f);
void autonomous_apply(const struct frequency *own);

/* p_states.c */

/* Takes a CPU's _PSS and the rest from dom0. Only the firmware's limit can change afterwards. */
struct xen_processor_performance;
int p_states_take(unsigned int cpu, const struct xen_processor_performance *described);

/* Moves this CPU to the state that it wants, or that a CPU on the same clock does. */
void p_states_apply(struct frequency *own);
void p_states_want(struct frequency *own, unsigned int index);

/* governors.c */

void governor_init(struct frequency *f);
void governor_apply(struct frequency *own);
void governor_start_sampling(struct frequency *own);

/* As a CPU leaves its idle loop. */
static inline void frequency_note_work(const struct cpu *self)
{
    struct frequency *own = LOAD_ACQUIRE(self->frequency);

    if (own && READ_ONCE(own->awaits_work))
        governor_start_sampling(own);
}
