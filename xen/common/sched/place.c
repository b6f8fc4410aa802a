/*
 * Decides on which CPU a runnable vCPU waits. It goes to an idle CPU if there is one; a CPU that
 * falls idle takes a waiter from a crowded one; and a preempted vCPU moves if one other CPU, tried
 * in rotation, would run it at once. So weights hold across CPUs, though no decision visits them
 * all. No two queues are ever locked together.
 */
#include "common/cpu.h"
#include "common/port/time.h"
#include "common/sched/run_queue.h"

#define NO_CPU MAX_CPUS

/* How much of its unused share a vCPU keeps while it sleeps. */
#define WAKE_CREDIT (SCHED_SLICE / 2)

/* Pinning lets CPUs' levels drift apart for ever. What lies beyond this is written off. */
#define LEVEL_MEMORY MILLISECONDS(100)

/* What one idle CPU looks at. Waiters that it misses come to it when their turn ends. */
#define STEAL_QUEUES  4
#define STEAL_WAITERS 8

struct cpu_set sched_cpus;

/* Hints. Each bit is written under its CPU's lock, and read with none. */
static struct cpu_set idle_cpus CACHE_ALIGNED;
static struct cpu_set crowded_cpus CACHE_ALIGNED;

static void set_hint(struct cpu_set *set, unsigned int cpu, bool value)
{
    if (bitmap_test(set->bits, cpu) == value)
        return;
    if (value)
        bitmap_set_atomic(set->bits, cpu);
    else
        bitmap_clear_atomic(set->bits, cpu);
}

void sched_advertise(const struct run_queue *queue)
{
    bool has_waiter = !list_is_empty(&queue->waiters);

    set_hint(&idle_cpus, queue->cpu, !queue->current && !has_waiter);
    set_hint(&crowded_cpus, queue->cpu, queue->current && has_waiter);
}

/* The set's first CPU from `start` on, going round; or NO_CPU. */
static unsigned int next_in_rotation(const struct cpu_set *set, unsigned int start)
{
    unsigned int cpu = bitmap_next(set->bits, MAX_CPUS, start);

    return cpu < MAX_CPUS ? cpu : bitmap_next(set->bits, MAX_CPUS, 0);
}

/* A vCPU whose hard affinity is wholly offline may run anywhere, until that ends. */
static void get_allowed_cpus(const struct sched_vcpu *sv, struct cpu_set *allowed)
{
    if (!cpu_set_intersect(allowed, &sv->hard_affinity, &sched_cpus))
        cpu_set_intersect(allowed, &sched_cpus, &sched_cpus);
}

bool sched_may_run_on(const struct sched_vcpu *sv, unsigned int cpu)
{
    struct cpu_set allowed;

    if (!bitmap_test(sched_cpus.bits, cpu))
        return false;
    return bitmap_test(sv->hard_affinity.bits, cpu) ||
           !cpu_set_intersect(&allowed, &sv->hard_affinity, &sched_cpus);
}

/* Prefers an idle CPU, then soft affinity, then the home, whose caches are warm. */
static unsigned int choose_cpu(const struct sched_vcpu *sv)
{
    struct cpu_set allowed, idle, preferred;

    get_allowed_cpus(sv, &allowed);
    if (!cpu_set_intersect(&idle, &allowed, &idle_cpus))
        return next_in_rotation(&allowed, sv->home);
    if (!cpu_set_intersect(&preferred, &idle, &sv->soft_affinity))
        return next_in_rotation(&idle, sv->home);
    return next_in_rotation(&preferred, sv->home);
}

struct run_queue *sched_lock_home(const struct sched_vcpu *sv)
{
    for (;;) {
        struct run_queue *queue = cpus[READ_ONCE(sv->home)].run_queue;

        spin_lock(&queue->lock);
        if (LOAD_ACQUIRE(sv->home) == queue->cpu)
            return queue;
        spin_unlock(&queue->lock);
    }
}

static bool is_waiting(const struct sched_vcpu *sv)
{
    return !list_is_empty(&sv->link);
}

void sched_dequeue(struct run_queue *queue, struct sched_vcpu *sv)
{
    list_remove(&sv->link);
    sched_advertise(queue);
}

static const struct sched_vcpu *waiter_at(const struct list *link)
{
    return container_of(link, struct sched_vcpu, link);
}

/* A woken vCPU belongs near the front and a preempted one near the back, so each looks there. */
static struct list *find_successor(struct run_queue *queue, const struct sched_vcpu *sv)
{
    struct list *end = &queue->waiters, *successor;

    if (sv->woken) {
        for (successor = end->next; successor != end; successor = successor->next) {
            if (!waiter_at(successor)->woken)
                break;
        }
        return successor;
    }
    for (successor = end; successor->prev != end; successor = successor->prev) {
        const struct sched_vcpu *ahead = waiter_at(successor->prev);

        if (ahead->woken || (int64_t)(sv->vtime - ahead->vtime) >= 0)
            break;
    }
    return successor;
}

static void enqueue(struct run_queue *queue, struct sched_vcpu *sv, nanos_t now)
{
    sched_charge(queue, now);
    if (sv->woken) {
        int64_t lag = (int64_t)(sv->vtime - queue->level);
        int64_t credit = (int64_t)sched_to_vtime(sv, WAKE_CREDIT);

        sv->vtime = queue->level + MAX(lag, -credit);

        /* One that has had more than its share waits its turn like a busy one. */
        sv->woken = lag <= 0;
    }
    list_insert_before(find_successor(queue, sv), &sv->link);
    sched_advertise(queue);

    /* The first waiter alone decides when the running vCPU's turn ends. */
    if (sched_first_waiter(queue) == sv)
        request_schedule(queue->cpu);
}

/* Gives a runnable vCPU a new home, `lag` above that CPU's level. Swaps the one lock for the other.
 */
static void move(struct sched_vcpu *sv, unsigned int cpu, vtime_t lag)
{
    struct run_queue *old = cpus[sv->home].run_queue;

    sched_dequeue(old, sv);
    sv->vtime = READ_ONCE(cpus[cpu].run_queue->level) + lag;
    STORE_RELEASE(sv->home, cpu);
    spin_unlock(&old->lock);
    sched_lock_home(sv);
}

static vtime_t lag_of(const struct sched_vcpu *sv)
{
    return sv->vtime - cpus[sv->home].run_queue->level;
}

/* Does all that the vCPU needs at its home, and returns false if it must wait elsewhere. */
static bool settle_at_home(struct sched_vcpu *sv, bool may_choose)
{
    struct run_queue *queue = cpus[sv->home].run_queue;
    bool may_stay = sched_may_run_on(sv, sv->home);

    if (sv->loaded) {
        if (queue->current == sv && !(may_stay && sched_is_runnable(sv)))
            request_schedule(sv->home);
        return true;
    }

    nanos_t now = arch_now();

    if (!is_waiting(sv))
        sched_apply_cap(sv, now);
    sched_update_runstate(sv, false, now);
    if (!sched_is_runnable(sv)) {
        sched_dequeue(queue, sv);
        sv->woken = true;
        return true;
    }
    if (!may_stay)
        return false;
    if (is_waiting(sv))
        return true;
    if (may_choose && choose_cpu(sv) != sv->home)
        return false;
    enqueue(queue, sv, now);
    return true;
}

/* Between the two locks others may change the vCPU, or even destroy its domain. */
static void move_and_settle(struct sched_vcpu *sv, unsigned int cpu, vtime_t lag)
{
    struct domain *d = sv->vcpu->domain;

    domain_hold(d);
    move(sv, cpu, lag);
    while (!settle_at_home(sv, false))
        move(sv, choose_cpu(sv), lag_of(sv));
    spin_unlock(&cpus[sv->home].run_queue->lock);
    domain_put(d);
}

void sched_settle(struct sched_vcpu *sv)
{
    if (settle_at_home(sv, true))
        spin_unlock(&cpus[sv->home].run_queue->lock);
    else
        move_and_settle(sv, choose_cpu(sv), lag_of(sv));
}

/* The next CPU to compare with; or NO_CPU if the vCPU need not wait, or has nowhere else to. */
static unsigned int choose_peer(struct run_queue *own, const struct sched_vcpu *sv)
{
    struct cpu_set allowed, idle;

    if (!sched_is_runnable(sv))
        return NO_CPU;
    get_allowed_cpus(sv, &allowed);
    if (cpu_set_intersect(&idle, &allowed, &idle_cpus))
        return NO_CPU;
    bitmap_clear(allowed.bits, own->cpu);
    own->last_peer = next_in_rotation(&allowed, own->last_peer + 1);
    return own->last_peer;
}

/* How far the peer's level is above this CPU's. Unlocks this CPU's queue meanwhile. */
static int64_t compare_levels(struct run_queue *own, struct run_queue *peer, int64_t limit)
{
    spin_unlock(&own->lock);
    spin_lock(&peer->lock);
    sched_charge(peer, arch_now());
    vtime_t peer_level = peer->level + peer->skew;
    spin_unlock(&peer->lock);
    spin_lock(&own->lock);

    int64_t gap = (int64_t)(peer_level - own->level - own->skew);
    int64_t remembered = MAX(-limit, MIN(gap, limit));

    own->skew += (vtime_t)gap - remembered;
    return remembered;
}

/* Lets other CPUs have a vCPU that this CPU has just saved. */
void sched_release(struct run_queue *own, struct sched_vcpu *saved)
{
    int64_t gap = 0;

    spin_lock(&own->lock);

    unsigned int peer = choose_peer(own, saved);

    if (peer != NO_CPU)
        gap = compare_levels(own, cpus[peer].run_queue, sched_to_vtime(saved, LEVEL_MEMORY));
    WRITE_ONCE(saved->loaded, false);
    own->switching = false;

    /* A whole slice of difference is asked for, since a move costs the vCPU its caches. */
    if (peer != NO_CPU && sched_is_runnable(saved) &&
        gap > (int64_t)(lag_of(saved) + sched_to_vtime(saved, SCHED_SLICE)))
        move_and_settle(saved, peer, lag_of(saved) - gap);
    else
        sched_settle(saved);
}

static bool steal_from(struct run_queue *victim, unsigned int thief)
{
    unsigned int seen = 0;

    spin_lock(&victim->lock);
    list_for_each (link, &victim->waiters) {
        struct sched_vcpu *sv = container_of(link, struct sched_vcpu, link);

        if (sched_may_run_on(sv, thief)) {
            move_and_settle(sv, thief, lag_of(sv));
            return true;
        }
        if (++seen == STEAL_WAITERS)
            break;
    }
    spin_unlock(&victim->lock);
    return false;
}

void sched_steal(struct run_queue *own)
{
    struct cpu_set untried;

    if (!cpu_set_intersect(&untried, &crowded_cpus, &sched_cpus))
        return;
    for (unsigned int i = 0; i < STEAL_QUEUES && !READ_ONCE(cpus[own->cpu].schedule_due); i++) {
        unsigned int victim = next_in_rotation(&untried, own->last_peer + 1);

        if (victim == NO_CPU)
            return;
        own->last_peer = victim;
        bitmap_clear(untried.bits, victim);
        if (steal_from(cpus[victim].run_queue, own->cpu))
            return;
    }
}

int sched_disable_cpu(unsigned int cpu)
{
    struct run_queue *queue = cpus[cpu].run_queue;

    if (cpu == 0)
        return -XEN_EBUSY;

    bitmap_clear_atomic(sched_cpus.bits, cpu);
    spin_lock(&queue->lock);
    while (sched_first_waiter(queue)) {
        struct sched_vcpu *sv = sched_first_waiter(queue);

        move_and_settle(sv, choose_cpu(sv), lag_of(sv));
        spin_lock(&queue->lock);
    }

    bool busy = queue->current || queue->switching;

    spin_unlock(&queue->lock);
    if (!busy)
        return 0;
    request_schedule(cpu);
    return -XEN_ERESTART;
}
