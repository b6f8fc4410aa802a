/*
 * Chooses a CPU's P-state. The ondemand governor samples the load only while there is one: a sample
 * that finds the CPU idle is the last, until the CPU next leaves its idle loop.
 */
#include "arch/x86/platform/frequency/frequency.h"
#include "common/port/time.h"
#include "common/sched/sched.h"

/* In sampled_at, while another governor is in charge. */
#define NOT_SAMPLING NANOS_NEVER

/* The slowest state that gives this much, within the limits. The upper limit prevails. */
static unsigned int state_for(const struct frequency *own, uint32_t khz)
{
    uint32_t min_khz = READ_ONCE(own->settings.min_khz), max_khz = READ_ONCE(own->settings.max_khz);
    unsigned int index = 0;

    while (index + 1 < own->count &&
           (own->states[index].khz > max_khz || own->states[index + 1].khz >= MAX(khz, min_khz)))
        index++;
    return index;
}

void governor_start_sampling(struct frequency *own)
{
    WRITE_ONCE(own->awaits_work, false);
    own->sampled_at = arch_now();
    own->idle_at_sample = sched_idle_time(own->cpu);
    timer_set(&own->sampler, own->sampled_at + MICROSECONDS(READ_ONCE(own->settings.sample_us)));
}

static unsigned int load_percent(const struct frequency *own)
{
    nanos_t idle = sched_idle_time(own->cpu) - own->idle_at_sample;
    nanos_t elapsed = arch_now() - own->sampled_at;

    if (!bitmap_test(sched_cpus.bits, own->cpu) || idle < 0 || idle >= elapsed)
        return 0;
    return (elapsed - idle) * 100 / elapsed;
}

/* A busy CPU goes straight to the top. Any other slows down until it would be nearly busy. */
static void sample(struct timer *timer)
{
    struct frequency *f = container_of(timer, struct frequency, sampler);

    /* The timers of a CPU that goes offline move to another. */
    if (f->cpu != this_cpu()->id || READ_ONCE(f->settings.governor) != GOVERNOR_ONDEMAND) {
        WRITE_ONCE(f->awaits_work, true);
        return;
    }

    unsigned int load = load_percent(f), busy = READ_ONCE(f->settings.busy_percent);
    uint32_t needed = (uint64_t)f->states[f->current].khz * load / busy;

    p_states_want(f, state_for(f, load >= busy ? UINT32_MAX : needed));
    if (this_cpu()->vcpu)
        governor_start_sampling(f);
    else
        WRITE_ONCE(f->awaits_work, true);
}

void governor_init(struct frequency *f)
{
    f->sampled_at = NOT_SAMPLING;
    timer_init(&f->sampler, sample);
}

static uint32_t khz_to_aim_for(const struct frequency *own, enum governor governor)
{
    switch (governor) {
    case GOVERNOR_PERFORMANCE:
        return UINT32_MAX;
    case GOVERNOR_POWERSAVE:
        return 0;
    case GOVERNOR_USERSPACE:
        return READ_ONCE(own->settings.chosen_khz);
    default:
        return own->states[own->wanted].khz;
    }
}

void governor_apply(struct frequency *own)
{
    enum governor governor = READ_ONCE(own->settings.governor);

    p_states_want(own, state_for(own, khz_to_aim_for(own, governor)));
    p_states_apply(own);

    if (governor != GOVERNOR_ONDEMAND) {
        timer_stop(&own->sampler);
        own->sampled_at = NOT_SAMPLING;
        WRITE_ONCE(own->awaits_work, false);
    } else if (own->sampled_at == NOT_SAMPLING) {
        governor_start_sampling(own);
    }
}
