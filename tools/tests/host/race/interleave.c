/* The coroutines, and whose turn it is. */
#include "race/interleave.h"

#include "common/work.h"
#include "machine/cpu.h"
#include "machine/machine.h"
#include "test.h"

#include <sanitizer/asan_interface.h>
#include <ucontext.h>

#define STACK_BYTES KIB(256)
#define MAIN        RACE_CPUS

/* No test's CPU waits this long for another that is getting on. */
#define MOST_SPINS 100000

static struct coroutine {
    void *landing[5]; /* for __builtin_setjmp() */
    bool has_started, is_parked;
    unsigned int action, access, spins, turns_to_miss;
    uint64_t clock;
} coroutines[RACE_CPUS + 1];

static unsigned int running = MAIN;
static char *stacks;
static bool uses_clocks;
static void (*cpu_body)(unsigned int cpu);
static void (*cpu_serve)(void);

/* That check keeps frames apart from the stack, and would free those of a suspended CPU. */
const char *__asan_default_options(void) // NOLINT(*-reserved-identifier, cert-dcl*)
{
    return "detect_stack_use_after_return=0";
}

static void run_cpu(void);

/* The C library's jumps cost a system call, or under ASan a sweep of the stack. */
static NOINLINE __attribute__((no_sanitize("address"))) void jump_to(unsigned int next)
{
    static ucontext_t start;

    running = next;
    if (next == MAIN || coroutines[next].has_started)
        __builtin_longjmp(coroutines[next].landing, 1);
    coroutines[next].has_started = true;
    getcontext(&start);
    start.uc_stack = (stack_t){ .ss_sp = stacks + running * STACK_BYTES, .ss_size = STACK_BYTES };
    makecontext(&start, run_cpu, 0);
    setcontext(&start);
}

static NOINLINE void switch_to(unsigned int next)
{
    if (next == running)
        return;
    cpu_select(next % RACE_CPUS);
    if (!__builtin_setjmp(coroutines[running].landing))
        jump_to(next);
}

static unsigned int whose_turn(void)
{
    unsigned int next = (running + 1) % RACE_CPUS;

    if (uses_clocks) {
        for (unsigned int cpu = 0; cpu < RACE_CPUS; cpu++)
            next = coroutines[cpu].clock < coroutines[next].clock ? cpu : next;
        return next;
    }
    for (; coroutines[next].turns_to_miss; next = (next + 1) % RACE_CPUS)
        coroutines[next].turns_to_miss--;
    return next;
}

void race_pass(void)
{
    stores_drain();
    coroutines[running].clock += SPIN_CYCLES;
    switch_to(whose_turn());
}

static void spin(void)
{
    if (++coroutines[running].spins > MOST_SPINS && !uses_clocks)
        test_fail(__FILE__, __LINE__, "CPU %u spins for ever", running);
    race_pass();
}

void race_next_action(void)
{
    coroutines[running].action++;
    coroutines[running].access = coroutines[running].spins = 0;
}

bool race_is_shared(const volatile void *address)
{
    return running != MAIN && !uses_clocks &&
           (uintptr_t)address - (uintptr_t)stacks >= RACE_CPUS * STACK_BYTES;
}

void race_point(bool is_atomic)
{
    if (running == MAIN)
        return;

    struct coroutine *self = &coroutines[running];
    unsigned int turns = schedule_turns_missed(running, self->action, self->access++, is_atomic);

    if (!turns)
        return;

    /* For half of the preemptions, the latest stores stay in the buffer. */
    if (turns % 2)
        stores_drain();
    self->turns_to_miss = turns;
    stores_hide();
    switch_to(whose_turn());
    stores_show();
}

static bool all_are_parked(void)
{
    for (unsigned int cpu = 0; cpu < RACE_CPUS; cpu++) {
        if (!coroutines[cpu].is_parked)
            return false;
    }
    return true;
}

static void run_cpu(void)
{
    cpu_body(running);
    for (;;) {
        race_next_action();
        cpu_serve();
        stores_drain();
        coroutines[running].is_parked = true;
        if (all_are_parked())
            switch_to(MAIN);
        race_pass();
        coroutines[running].is_parked = false;
    }
}

void race_run(void (*body)(unsigned int cpu), void (*serve)(void))
{
    /* ASan takes a longjmp() amiss unless it is made on this thread's stack. */
    char room[RACE_CPUS * STACK_BYTES] __attribute__((aligned(16)));

    for (unsigned int cpu = 0; cpu < RACE_CPUS; cpu++)
        coroutines[cpu] = (struct coroutine){ .action = coroutines[cpu].action + 1 };
    stacks = room;
    cpu_body = body;
    cpu_serve = serve;
    machine.on_pause = spin;
    switch_to(0);
    machine.on_pause = NULL;
    stacks = NULL;
    ASAN_UNPOISON_MEMORY_REGION(room, sizeof(room));
}

void race_use_clocks(void)
{
    uses_clocks = true;
}

uint64_t race_clock(void)
{
    return coroutines[running].clock;
}

WRAP(void, work_spend, unsigned int cycles)
{
    real_work_spend(cycles);
    if (uses_clocks && running != MAIN) {
        coroutines[running].clock += cycles;
        switch_to(whose_turn());
    }
}
