/*
 * The order in which one CPU's waiters get their turns, and what other CPUs may learn of the queue
 * without its lock.
 */
#include "common/cpu.h"
#include "common/sched/run_queue.h"

/*
 * While it waits, a vCPU is promised half of the share that it has had lately, in turns that are at
 * most PATIENCE apart. That never gives anyone more than is fair for long. A very small share comes
 * less often, so that a turn is worth its context switch.
 */
#define PATIENCE      MILLISECONDS(30)
#define LONGEST_WAIT  SECONDS(4)
#define SHORTEST_TURN MICROSECONDS(500)

/*
 * Every guest's I/O waits for dom0, so no number of guests and no weights may hold it up. It always
 * gets DOM0_TURN after PATIENCE, and while it uses little it gets it almost as soon as it wakes.
 */
#define DOM0_TURN           MILLISECONDS(3)
#define DOM0_LIGHT_USAGE    (SCHED_MEMORY / 8)
#define DOM0_LIGHT_PATIENCE MILLISECONDS(1)

struct sched_hints sched_hints;

/* Returns whether the bit changed. Looking first keeps the cache line shared. */
static bool set_hint(struct cpu_set *set, unsigned int cpu, bool value)
{
    if (bitmap_test(set->bits, cpu) == value)
        return false;
    if (value)
        bitmap_set_atomic(set->bits, cpu);
    else
        bitmap_clear_atomic(set->bits, cpu);
    return true;
}

static bool has_busy_sibling(unsigned int cpu)
{
    for_each_cpu (sibling, &cpus[cpu].run_queue->siblings) {
        if (!bitmap_test(sched_hints.idle.bits, sibling))
            return true;
    }
    return false;
}

void sched_judge_core(unsigned int cpu)
{
    set_hint(&sched_hints.has_whole_core, cpu, !has_busy_sibling(cpu));
}

void sched_advertise(struct run_queue *queue)
{
    struct sched_vcpu *waiter = sched_first_waiter(queue);

    if (queue->current && waiter)
        WRITE_ONCE(queue->poorest_waiter, sched_wealth(waiter, queue->charged_until));
    set_hint(&sched_hints.crowded, queue->cpu, queue->current && waiter);
    if (set_hint(&sched_hints.idle, queue->cpu, !queue->current && !waiter) &&
        queue->has_siblings) {
        for_each_cpu (sibling, &queue->siblings)
            sched_judge_core(sibling);
    }
}

void sched_dequeue(struct run_queue *queue, struct sched_vcpu *sv)
{
    list_remove(&sv->link);
    list_remove(&sv->deadline_link);
    sched_advertise(queue);
}

static bool is_dom0s(const struct sched_vcpu *sv)
{
    return sv->vcpu->domain->owns_hardware;
}

static nanos_t promised_in_patience(const struct sched_vcpu *sv)
{
    return sv->usage * PATIENCE / (2 * SCHED_MEMORY);
}

nanos_t sched_overdue_turn(const struct sched_vcpu *sv)
{
    return MAX(promised_in_patience(sv), is_dom0s(sv) ? DOM0_TURN : SHORTEST_TURN);
}

static nanos_t patience_of(const struct sched_vcpu *sv)
{
    if (is_dom0s(sv))
        return sv->woken && sv->usage < DOM0_LIGHT_USAGE ? DOM0_LIGHT_PATIENCE : PATIENCE;

    nanos_t promised = promised_in_patience(sv);

    if (promised >= SHORTEST_TURN)
        return PATIENCE;
    return MIN(PATIENCE * SHORTEST_TURN / (promised + 1), LONGEST_WAIT);
}

static struct sched_vcpu *deadline_owner(const struct list *link)
{
    return container_of(link, struct sched_vcpu, deadline_link);
}

nanos_t sched_first_deadline(const struct list *deadlines)
{
    return list_is_empty(deadlines) ? NANOS_NEVER : deadline_owner(deadlines->next)->deadline;
}

struct sched_vcpu *sched_overdue_waiter(const struct run_queue *queue, nanos_t now)
{
    if (now >= sched_first_deadline(&queue->dom0_deadlines))
        return deadline_owner(queue->dom0_deadlines.next);
    if (now >= sched_first_deadline(&queue->guest_deadlines))
        return deadline_owner(queue->guest_deadlines.next);
    return NULL;
}

/* Sleepers belong near the front and busy vCPUs near the back, so it looks from both ends. */
static struct list *first_richer(struct list *waiters, int64_t wealth, nanos_t now)
{
    struct list *from_front = waiters->next, *from_back = waiters->prev;

    while (from_front != waiters && sched_wealth(sched_waiter_at(from_front), now) <= wealth) {
        if (sched_wealth(sched_waiter_at(from_back), now) <= wealth)
            return from_back->next;
        from_front = from_front->next;
        from_back = from_back->prev;
    }
    return from_front;
}

static struct list *first_later(struct list *deadlines, nanos_t deadline)
{
    struct list *later = deadlines;

    while (later->prev != deadlines && deadline_owner(later->prev)->deadline > deadline)
        later = later->prev;
    return later;
}

void sched_enqueue(struct run_queue *queue, struct sched_vcpu *sv, nanos_t now)
{
    struct list *deadlines = is_dom0s(sv) ? &queue->dom0_deadlines : &queue->guest_deadlines;

    list_insert_before(first_richer(&queue->waiters, sched_wealth(sv, now), now), &sv->link);

    /* A move to another CPU does not start the wait again. */
    sv->deadline = (nanos_t)sv->runstate.state_entry_time + patience_of(sv);
    list_insert_before(first_later(deadlines, sv->deadline), &sv->deadline_link);
    sched_advertise(queue);

    /* A CPU that has waiters looks at all deadlines after each slice anyway. */
    if (sched_first_waiter(queue) == sv || sv->deadline < now + SCHED_SLICE)
        request_schedule(queue->cpu);
}
