/*
 * Runs the fake machine's CPUs as coroutines that may give way at any access to memory.
 *
 * Only the hypervisor's files that the Makefile lists as RACED have such points. The machine and
 * the test run without interruption, so a test's checks and its own records need no locks.
 */
#pragma once

#include "lib/types.h"

#define RACE_CPUS 4

/* The least RAM that the machine boots with. Each trial starts with a fork(), which maps it all. */
#define RACE_FRAMES 2048

/* Runs `body` on every CPU. One that is done calls `serve` in each turn, until all are. */
void race_run(void (*body)(unsigned int cpu), void (*serve)(void));

/* Gives the other CPUs a turn. */
void race_pass(void);

/* Begins a CPU's next action. A schedule names its places by action, so that it can be cut down. */
void race_next_action(void);

/* A number below `limit`. Each CPU draws from its own sequence, which the schedule leaves alone. */
unsigned int race_pick(unsigned int limit);

/*
 * Runs `trial` for `seeds` seeds, each in a copy of this process, and shrinks the schedule of the
 * first that fails. The environment may give RACE_SECONDS to go on for so long, RACE_EFFORT to
 * multiply the seeds, RACE_SEED for the first, and RACE_SCHEDULE to replay that one with a printed
 * schedule.
 */
void race_explore(void (*trial)(void), unsigned int seeds);

/*
 * Runs `trial` with each schedule of one long preemption before an atomic access, with the latest
 * stores buffered and without. race_seed() is then the CPU that is preempted, which the trial lets
 * go first. That is each of the first `cpu_total` in turn.
 */
void race_explore_each_preemption(void (*trial)(void), unsigned int cpu_total);
unsigned long race_seed(void);

/* A place where this CPU may be preempted. Each access in a RACED file has one. */
void race_point(bool is_atomic);

/* For the totals that a long pass prints. */
void race_count_hypercall(void);

/*
 * In place of exploring, lets the CPU that has used the fewest cycles run next. The cycles are what
 * the hypervisor charges to its work budget, and SPIN_CYCLES for each PAUSE.
 */
void race_use_clocks(void);
uint64_t race_clock(void);

/* The rest is for the harness's own files. */

/* Before its `access`th access in this action, the CPU misses `turns` turns. */
struct preemption {
    unsigned int cpu, action, access, turns;
};

/* schedules.c: how many turns a CPU misses here, which is mostly 0. */
unsigned int schedule_turns_missed(unsigned int cpu, unsigned int action, unsigned int access,
                                   bool is_atomic);

/* interleave.c. This is false for the test's own thread, and for a CPU's stack. */
bool race_is_shared(const volatile void *address);

/* accesses.c: the running CPU's store buffer. */
bool stores_are_buffered(void);
void stores_drain(void);
void stores_hide(void);
void stores_show(void);
