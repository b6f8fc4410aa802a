/*
 * One-shot timers, in one queue for each CPU. A timer's `cpu` names the lock that guards it, and
 * changes only under that lock. Only a queue's own CPU adds to it, so nobody else ever has to
 * program that CPU's interrupt. No interrupt comes while a queue is empty, but for a stale one.
 */
#include "common/timer.h"

#include "common/cpu.h"
#include "common/port/processor.h"
#include "common/port/time.h"

void timers_init_cpu(unsigned int cpu)
{
    struct timer_queue *queue = &cpus[cpu].timers;

    /* A CPU that comes back keeps its lock, which stopped timers still name. */
    if (queue->lock.rank != LOCK_TIMERS)
        spin_init(&queue->lock, LOCK_TIMERS, cpu);
    queue->programmed = NANOS_NEVER;
}

void timer_init(struct timer *timer, void (*expire)(struct timer *timer))
{
    *timer = (struct timer){ .expire = expire, .cpu = this_cpu()->id };
}

/* Takes the timer out of its queue, and returns that queue locked. */
static struct timer_queue *lock_and_disarm(struct timer *timer)
{
    for (;;) {
        unsigned int cpu = READ_ONCE(timer->cpu);
        struct timer_queue *queue = &cpus[cpu].timers;

        spin_lock(&queue->lock);
        if (LOAD_ACQUIRE(timer->cpu) == cpu) {
            priority_queue_remove(&queue->timers, &timer->node);
            return queue;
        }
        spin_unlock(&queue->lock);
    }
}

static void program_interrupt(struct timer_queue *own)
{
    const struct priority_node *first = own->timers.first;

    if (first && first->key != own->programmed) {
        own->programmed = first->key;
        arch_program_timer(first->key);
    }
}

void timer_set(struct timer *timer, nanos_t deadline)
{
    unsigned int cpu = this_cpu()->id;
    struct timer_queue *queue = lock_and_disarm(timer);

    while (queue != &cpus[cpu].timers) {
        STORE_RELEASE(timer->cpu, cpu);
        spin_unlock(&queue->lock);
        queue = lock_and_disarm(timer);
    }
    if (!timer->killed && deadline != NANOS_NEVER) {
        priority_queue_insert(&queue->timers, &timer->node, deadline);
        program_interrupt(queue);
    }
    spin_unlock(&queue->lock);
}

void timer_stop(struct timer *timer)
{
    spin_unlock(&lock_and_disarm(timer)->lock);
}

void timer_kill(struct timer *timer)
{
    struct timer_queue *queue = lock_and_disarm(timer);

    timer->killed = true;
    spin_unlock(&queue->lock);
    while (LOAD_ACQUIRE(timer->running_callbacks))
        arch_spin_relax();
}

void timers_interrupt(void)
{
    struct timer_queue *queue = &this_cpu()->timers;
    nanos_t now = arch_now();

    spin_lock(&queue->lock);
    while (queue->timers.first && queue->timers.first->key <= now) {
        struct timer *timer = container_of(queue->timers.first, struct timer, node);

        priority_queue_remove(&queue->timers, &timer->node);
        __atomic_add_fetch(&timer->running_callbacks, 1, __ATOMIC_RELAXED);
        spin_unlock(&queue->lock);
        timer->expire(timer);
        __atomic_sub_fetch(&timer->running_callbacks, 1, __ATOMIC_RELEASE);
        spin_lock(&queue->lock);
    }

    /* The interrupt may have come early, so the same deadline may need programming again. */
    queue->programmed = NANOS_NEVER;
    program_interrupt(queue);
    spin_unlock(&queue->lock);
}

void timers_adopt(unsigned int cpu)
{
    unsigned int self = this_cpu()->id;
    struct timer_queue *own = &cpus[self].timers, *orphans = &cpus[cpu].timers;

    spin_lock(&cpus[MIN(cpu, self)].timers.lock);
    spin_lock(&cpus[MAX(cpu, self)].timers.lock);
    while (orphans->timers.first) {
        struct timer *timer = container_of(orphans->timers.first, struct timer, node);

        priority_queue_remove(&orphans->timers, &timer->node);
        priority_queue_insert(&own->timers, &timer->node, timer->node.key);
        STORE_RELEASE(timer->cpu, self);
    }
    program_interrupt(own);
    spin_unlock(&orphans->lock);
    spin_unlock(&own->lock);
}
