/*
 * A vCPU's two timers. The periodic one ticks only while the vCPU is loaded, as on Xen, so a guest
 * that never stops it still lets the host idle. Ticks that were missed come as one.
 */
#include "common/arch.h"
#include "common/event.h"
#include "common/sched_private.h"

#define DEFAULT_PERIOD MILLISECONDS(10)

static void singleshot_expired(struct timer *timer)
{
    event_send_virq(container_of(timer, struct sched_vcpu, singleshot_timer)->vcpu, VIRQ_TIMER);
}

void vcpu_set_singleshot_timer(struct vcpu *v, nanos_t deadline)
{
    timer_set(&v->sched->singleshot_timer, deadline);
}

void vcpu_timers_load(struct sched_vcpu *sv)
{
    nanos_t period = READ_ONCE(sv->period);

    if (!period)
        return;

    nanos_t now = arch_now();

    if (now >= READ_ONCE(sv->next_tick)) {
        WRITE_ONCE(sv->next_tick, now + period);
        event_send_virq(sv->vcpu, VIRQ_TIMER);
    }
    timer_set(&sv->periodic_timer, READ_ONCE(sv->next_tick));
}

void vcpu_timers_unload(struct sched_vcpu *sv)
{
    if (READ_ONCE(sv->period))
        timer_stop(&sv->periodic_timer);
}

static void periodic_expired(struct timer *timer)
{
    struct sched_vcpu *sv = container_of(timer, struct sched_vcpu, periodic_timer);

    if (READ_ONCE(sv->loaded))
        vcpu_timers_load(sv);
}

void vcpu_set_periodic_timer(struct vcpu *v, nanos_t period)
{
    struct sched_vcpu *sv = v->sched;
    nanos_t first_tick = period ? arch_now() + period : NANOS_NEVER;

    WRITE_ONCE(sv->next_tick, first_tick);
    WRITE_ONCE(sv->period, period);
    timer_set(&sv->periodic_timer, first_tick);
}

void vcpu_timers_init(struct sched_vcpu *sv)
{
    sv->period = DEFAULT_PERIOD;
    timer_init(&sv->singleshot_timer, singleshot_expired);
    timer_init(&sv->periodic_timer, periodic_expired);
}
