/*
 * What the scheduler's files share. Every vCPU has a home CPU, whose run queue's lock guards it.
 * Whoever changes a vCPU under that lock ends with sched_settle(), which draws the consequences.
 */
#pragma once

#include "common/sched/sched.h"

#include <xen/vcpu.h>

/* How long a busy vCPU runs before another busy one gets its turn. */
#define SCHED_SLICE MILLISECONDS(10)

/* CPU time divided by weight. It may wrap, so only differences mean anything. */
typedef uint64_t vtime_t;

struct sched_vcpu {
    struct vcpu *vcpu;

    /* Changes only under the old home's lock, and never while the vCPU is loaded or waiting. */
    unsigned int home;

    /* Guarded by the home's lock. */
    struct list link; /* among the home's waiters, or empty */
    vtime_t vtime;
    bool loaded; /* from being picked until its state is saved again */
    bool woken;  /* has slept since it last ran, and so may preempt */
    bool up;
    bool throttled; /* by its domain's cap */
    unsigned int pauses;
    struct vcpu_runstate_info runstate;
    struct cpu_set hard_affinity, soft_affinity;
    struct cpu_set overridden_affinity;
    bool pin_overridden;

    /* The vCPU sets these itself, with no lock. */
    bool blocked;
    bool yielding;
    unsigned int polled_port; /* means something only while it is among the domain's pollers */

    /* Atomic. */
    bool pause_lingers; /* one of the pauses is linger_timer's to drop */
    gva_t runstate_area;

    struct timer throttle_timer, linger_timer, poll_timer;
};

/* Every field is atomic. */
struct sched_domain {
    unsigned int weight, cap;

    /* The moment by which the cap will have earned all the CPU time used so far. */
    nanos_t paid_until;

    unsigned long pollers[BITMAP_WORDS(MAX_VCPUS)];
};

struct run_queue {
    unsigned int cpu;
    struct timer turn_timer;

    /* Only the queue's own CPU uses these. */
    nanos_t turn_deadline;
    unsigned int last_peer;

    /* Guarded by lock. */
    struct spinlock lock;
    struct sched_vcpu *current;
    struct list waiters; /* the woken in order of arrival, then the rest by rising vtime */
    vtime_t level;       /* follows the lowest vtime here, but never falls */
    vtime_t skew;        /* added to a level, makes it comparable with other CPUs' */
    nanos_t turn_began, charged_until, idle_time;
    bool switching; /* the last `current` is not yet saved */
};

static inline bool sched_is_runnable(const struct sched_vcpu *sv)
{
    return sv->up && !sv->pauses && !READ_ONCE(sv->blocked) && !sv->throttled;
}

static inline struct sched_vcpu *sched_first_waiter(const struct run_queue *queue)
{
    if (list_is_empty(&queue->waiters))
        return NULL;
    return container_of(queue->waiters.next, struct sched_vcpu, link);
}

/* account.c. The queue that is given, or that is the vCPU's home, is locked. */

vtime_t sched_to_vtime(const struct sched_vcpu *sv, nanos_t time);
nanos_t sched_to_real_time(const struct sched_vcpu *sv, vtime_t vtime);
void sched_charge(struct run_queue *queue, nanos_t now);
void sched_apply_cap(struct sched_vcpu *sv, nanos_t now);
nanos_t sched_cap_check_time(const struct sched_vcpu *sv, nanos_t now);
void sched_update_runstate(struct sched_vcpu *sv, bool running, nanos_t now);

/* Writes a copy of the runstate, which it changes, through the vCPU that is loaded here. */
void sched_publish_runstate(struct sched_vcpu *sv, struct vcpu_runstate_info *runstate);

/* place.c. */

struct run_queue *sched_lock_home(const struct sched_vcpu *sv);
bool sched_may_run_on(const struct sched_vcpu *sv, unsigned int cpu);
void sched_dequeue(struct run_queue *queue, struct sched_vcpu *sv);
void sched_advertise(const struct run_queue *queue);

/* Queues, moves or stops the vCPU as its state now demands, and unlocks its home. */
void sched_settle(struct sched_vcpu *sv);

/* These take the locks themselves. */
void sched_release(struct run_queue *own, struct sched_vcpu *saved);
void sched_steal(struct run_queue *own);
