/* Decides which CPU runs next, and when time passes. */
#include "machine/parts.h"

#include <pthread.h>
#include <sched.h>

/* A CPU that spins alone can only be waiting for a time, and none waits for as long as this. */
#define PAUSE_TIME   MICROSECONDS(10)
#define LONGEST_SPIN SECONDS(20)

static nanos_t time_spun;

static void (*thread_body)(unsigned int cpu);
static unsigned int threads_in_body;

/*
 * The spinning CPU may hold locks, and is further down this thread's stack, so it could not give
 * them up to another. The others therefore only answer shootdowns here, as if the rest of their
 * handlers were slow; their kicks stay requested.
 */
void hw_pause(void)
{
    struct fake_cpu *spinner = selected_cpu;
    bool others_ran = false;

    if (machine.on_pause) {
        machine.on_pause();
        return;
    }
    for (unsigned int cpu = 0; cpu < cpu_count; cpu++) {
        cpu_select(cpu);
        if (selected_cpu != spinner && selected_cpu->has_fresh_kick) {
            selected_cpu->has_fresh_kick = false;
            cpu_serve_flushes();
            others_ran = true;
        }
    }
    selected_cpu = spinner;
    if (others_ran)
        return;
    machine.now += PAUSE_TIME;
    time_spun += PAUSE_TIME;
    if (time_spun > LONGEST_SPIN)
        machine_stop("a CPU spins, and nothing could end its wait");
}

static bool has_work(const struct fake_cpu *cpu)
{
    return cpu->activity == CPU_IN_HYPERVISOR || apic_has_request(cpu);
}

void machine_settle(void)
{
    for (bool busy = true; busy;) {
        busy = false;
        for (unsigned int cpu = 0; cpu < cpu_count; cpu++) {
            if (has_work(&fake_cpus[cpu])) {
                cpu_select(cpu);
                cpu_step();
                busy = true;
            }
        }
    }
    time_spun = 0;
}

static nanos_t next_timer(void)
{
    nanos_t earliest = NANOS_NEVER;

    for (unsigned int cpu = 0; cpu < cpu_count; cpu++)
        earliest = MIN(earliest, fake_cpus[cpu].timer_due);
    return earliest;
}

void machine_run(nanos_t duration)
{
    nanos_t end = machine.now + duration;

    machine_settle();
    for (nanos_t next = next_timer(); next <= end; next = next_timer()) {
        machine.now = MAX(machine.now, next);
        machine_settle();
    }
    machine.now = MAX(machine.now, end);
    cpu_enter(0);
}

static void yield_thread(void)
{
    sched_yield();
}

static void *run_thread(void *fake_cpu)
{
    unsigned int cpu = (struct fake_cpu *)fake_cpu - fake_cpus;

    cpu_enter(cpu);
    thread_body(cpu);

    /* The others may still need an answer from this CPU. */
    __atomic_sub_fetch(&threads_in_body, 1, __ATOMIC_SEQ_CST);
    while (LOAD_ACQUIRE(threads_in_body)) {
        cpu_step();
        sched_yield();
    }
    return NULL;
}

void machine_run_in_threads(void (*body)(unsigned int cpu))
{
    pthread_t threads[MAX_CPUS] = { 0 };

    thread_body = body;
    threads_in_body = cpu_count;
    machine.on_pause = yield_thread;
    for (unsigned int cpu = 0; cpu < cpu_count; cpu++)
        CHECK_EQ(pthread_create(&threads[cpu], NULL, run_thread, &fake_cpus[cpu]), 0);
    for (unsigned int cpu = 0; cpu < cpu_count; cpu++)
        pthread_join(threads[cpu], NULL);
    machine.on_pause = NULL;
    machine_run(0);
}
