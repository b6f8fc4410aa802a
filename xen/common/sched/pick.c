/*
 * Picks what each CPU runs: the vCPU that has had the least CPU time for its weight, but
 * first any that has just woken and is within its share. A CPU with
 * no waiter has no scheduling timer, unless a cap needs one. A vCPU that leaves a CPU stays
 * `loaded` until it is wholly saved, so that no other CPU takes it and nobody thinks it stopped.
 */
#include "common/cpu.h"
#include "common/mem/heap.h"
#include "common/port/time.h"
#include "common/port/vcpu.h"
#include "common/sched/run_queue.h"

/* Keeps rounding from ending a turn just before the next vCPU's is due. */
#define TURN_MARGIN MICROSECONDS(100)

nanos_t sched_ratelimit = MILLISECONDS(1);

static void turn_expired(struct timer *timer)
{
    request_schedule(container_of(timer, struct run_queue, turn_timer)->cpu);
}

int sched_prepare_cpu(unsigned int cpu)
{
    /* A CPU that comes back is still the home of vCPUs that slept meanwhile. */
    if (cpus[cpu].run_queue)
        return 0;

    struct run_queue *queue = object_alloc(sizeof(*queue));

    if (!queue)
        return -XEN_ENOMEM;
    spin_init(&queue->lock, LOCK_SCHEDULER, cpu);
    list_init(&queue->waiters);
    timer_init(&queue->turn_timer, turn_expired);
    queue->cpu = cpu;
    queue->last_peer = cpu;
    queue->turn_deadline = NANOS_NEVER;
    cpus[cpu].run_queue = queue;
    return 0;
}

void sched_init_cpu(unsigned int cpu)
{
    struct run_queue *queue = cpus[cpu].run_queue;

    spin_lock(&queue->lock);
    queue->charged_until = arch_now();
    bitmap_set_atomic(sched_cpus.bits, cpu);
    sched_advertise(queue);
    spin_unlock(&queue->lock);

    /* vCPUs that are pinned here may be running elsewhere for want of this CPU. */
    for_each_cpu (other, &sched_cpus) {
        if (other != cpu)
            request_schedule(other);
    }
}

/* When the running vCPU must make way: once it is ahead of the first waiter, and has had a turn. */
static nanos_t turn_end(const struct run_queue *queue, nanos_t now)
{
    const struct sched_vcpu *current = queue->current, *waiter = sched_first_waiter(queue);

    if (!waiter)
        return NANOS_NEVER;
    if (waiter->woken)
        return queue->turn_began + READ_ONCE(sched_ratelimit);

    nanos_t end = queue->turn_began + SCHED_SLICE;
    int64_t lead = (int64_t)(waiter->vtime - current->vtime);

    if (lead > 0)
        end = MAX(end, now + sched_to_real_time(current, lead) + TURN_MARGIN);
    return end;
}

static bool may_go_on(struct run_queue *queue, struct sched_vcpu *current, nanos_t now)
{
    bool yields = current->yielding && sched_first_waiter(queue);

    current->yielding = false;
    sched_apply_cap(current, now);
    return sched_is_runnable(current) && sched_may_run_on(current, queue->cpu) && !yields &&
           now < turn_end(queue, now);
}

static void pick_next(struct run_queue *queue, nanos_t now)
{
    struct sched_vcpu *previous = queue->current, *next = sched_first_waiter(queue);

    if (previous) {
        sched_update_runstate(previous, false, now);
        previous->woken = !sched_is_runnable(previous);
        queue->switching = true;
    }
    queue->current = next;
    queue->turn_began = now;
    if (next) {
        sched_dequeue(queue, next);
        next->woken = false;
        WRITE_ONCE(next->loaded, true);
        sched_update_runstate(next, true, now);

        /* Its own CPU may have come back online while it waited here. */
        if (!sched_may_run_on(next, queue->cpu))
            request_schedule(queue->cpu);
    }
    sched_advertise(queue);
}

static void set_turn_timer(struct run_queue *queue, nanos_t now)
{
    nanos_t deadline = NANOS_NEVER;

    if (queue->current) {
        nanos_t end = turn_end(queue, now), check = sched_cap_check_time(queue->current, now);

        deadline = MIN(end, check);
    }
    if (deadline != NANOS_NEVER || queue->turn_deadline != NANOS_NEVER)
        timer_set(&queue->turn_timer, deadline);
    queue->turn_deadline = deadline;
}

/* Called with the queue locked, and unlocks it. */
static void switch_vcpu(struct run_queue *queue, struct sched_vcpu *from, struct sched_vcpu *to)
{
    struct vcpu_runstate_info from_state = { 0 }, to_state = { 0 };

    if (from)
        from_state = from->runstate;
    if (to)
        to_state = to->runstate;
    spin_unlock(&queue->lock);

    /* Linux reads this from its other vCPUs, so as not to spin on a preempted lock holder. */
    if (from && from_state.state != RUNSTATE_blocked)
        sched_publish_runstate(from, &from_state);

    /* Pairs with vcpu_kick(): it sees `loaded`, or the guest's entry sees the event. */
    FULL_FENCE();
    arch_switch_vcpu(from ? from->vcpu : NULL, to ? to->vcpu : NULL);

    if (from)
        sched_release(queue, from);
    if (to)
        sched_publish_runstate(to, &to_state);
}

static void schedule_once(struct run_queue *queue)
{
    spin_lock(&queue->lock);

    struct sched_vcpu *previous = queue->current;
    nanos_t now = arch_now();

    sched_charge(queue, now);
    if (!previous || !may_go_on(queue, previous, now))
        pick_next(queue, now);
    set_turn_timer(queue, now);

    struct sched_vcpu *next = queue->current;

    if (next == previous)
        spin_unlock(&queue->lock);
    else
        switch_vcpu(queue, previous, next);
    if (!next)
        sched_steal(queue);
}

void schedule(void)
{
    struct cpu *cpu = this_cpu();

    /* A request that this CPU makes of itself meanwhile comes with no interrupt. */
    while (__atomic_exchange_n(&cpu->schedule_due, false, __ATOMIC_SEQ_CST))
        schedule_once(cpu->run_queue);
}
