/*
 * Draws a schedule from a seed or lists the shortest ones, replays one, and shrinks one that fails.
 *
 * CPUs take turns whenever one spins or runs its guest. A *schedule* is the list of the other
 * switches, the preemptions. Shrinking leaves out as many as it can while the trial still fails.
 */
#include "race/interleave.h"

#include "machine/cpu.h"
#include "test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MOST_PREEMPTIONS 20000
#define MOST_REPLAYS     300 /* the default of RACE_REPLAYS */
#define HANG_SECONDS     60

/* Enough for the other CPUs to finish. After an even number the stores are still in the buffer. */
#define LONG_ABSENCE 8

struct schedule {
    unsigned int length;
    struct preemption list[MOST_PREEMPTIONS];
};

static struct schedule *drawn;          /* shared with the trial's process, which fills it */
static const struct schedule *replayed; /* or NULL to draw */
static unsigned long current_seed;

/* If set, a trial is not preempted, and leaves in `drawn` all the ways in which it could be. */
static bool lists_preemptions;

static unsigned long *hypercalls; /* shared too */

/* The states of the generators: one for each CPU's choices, and one for the schedule. */
static uint64_t choices[RACE_CPUS], timing;

/* One access in so many is preempted. */
static unsigned int plain_rarity, atomic_rarity;

/* SplitMix64. */
static unsigned int draw(uint64_t *state, unsigned int limit)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (bits >> 32) * limit >> 32;
}

unsigned int race_pick(unsigned int limit)
{
    return draw(&choices[selected_cpu - fake_cpus], limit);
}

unsigned long race_seed(void)
{
    return current_seed;
}

void race_count_hypercall(void)
{
    if (hypercalls)
        ++*hypercalls;
}

/* A CPU that takes another path than it did misses some of its places, and skips them. */
static unsigned int replay(unsigned int cpu, unsigned int action, unsigned int access)
{
    static unsigned int positions[RACE_CPUS];

    for (; positions[cpu] < replayed->length; positions[cpu]++) {
        const struct preemption *next = &replayed->list[positions[cpu]];

        if (next->cpu == cpu &&
            (next->action > action || (next->action == action && next->access >= access)))
            return next->action == action && next->access == access ? next->turns : 0;
    }
    return 0;
}

static void list_preemptions_at(unsigned int cpu, unsigned int action, unsigned int access)
{
    CHECK(drawn->length + 2 <= MOST_PREEMPTIONS);
    drawn->list[drawn->length++] = (struct preemption){ cpu, action, access, LONG_ABSENCE + 1 };
    if (stores_are_buffered())
        drawn->list[drawn->length++] = (struct preemption){ cpu, action, access, LONG_ABSENCE };
}

unsigned int schedule_turns_missed(unsigned int cpu, unsigned int action, unsigned int access,
                                   bool is_atomic)
{
    if (replayed)
        return replay(cpu, action, access);
    if (lists_preemptions) {
        if (is_atomic && cpu == current_seed)
            list_preemptions_at(cpu, action, access);
        return 0;
    }
    if (draw(&timing, is_atomic ? atomic_rarity : plain_rarity) ||
        drawn->length == MOST_PREEMPTIONS)
        return 0;

    unsigned int turns = 1 + draw(&timing, draw(&timing, 4) ? 4 : 40);

    drawn->list[drawn->length++] = (struct preemption){ cpu, action, access, turns };
    return turns;
}

static bool fails(void (*trial)(void), unsigned long seed, const struct schedule *schedule,
                  bool quietly)
{
    int status;

    fflush(stdout);

    pid_t child = fork();

    if (child == 0) {
        if (quietly)
            CHECK(freopen("/dev/null", "w", stdout) && freopen("/dev/null", "w", stderr));
        alarm(HANG_SECONDS);
        replayed = schedule;
        current_seed = seed;
        timing = seed << 32;
        for (unsigned int cpu = 0; cpu < RACE_CPUS; cpu++)
            choices[cpu] = seed << 32 | (cpu + 1);
        plain_rarity = 32U << draw(&timing, 6);
        atomic_rarity = 8U << draw(&timing, 4);
        trial();
        _exit(EXIT_SUCCESS);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

/* Tries to do without each half of the list, then each quarter, and so on. */
static void shrink(void (*trial)(void), unsigned long seed, struct schedule *schedule,
                   unsigned long most_replays)
{
    static struct schedule shorter;
    unsigned int replays = 0;

    for (unsigned int part = schedule->length; part; part = part > 1 ? (part + 1) / 2 : 0) {
        for (unsigned int end = schedule->length; end && replays < most_replays; replays++) {
            unsigned int start = end - MIN(part, end);

            shorter = *schedule;
            shorter.length -= end - start;
            memmove(&shorter.list[start], &shorter.list[end],
                    (schedule->length - end) * sizeof(*shorter.list));
            if (fails(trial, seed, &shorter, true))
                *schedule = shorter;
            end = start;
        }
    }
}

static void parse(const char *text, struct schedule *schedule)
{
    unsigned int numbers[4], count = 0;

    while (*(text += strspn(text, " .,\r\n"))) {
        char *end;

        numbers[count++] = strtoul(text, &end, 10);
        if (end == text || schedule->length == MOST_PREEMPTIONS)
            test_fail(__FILE__, __LINE__, "RACE_SCHEDULE cannot be read at \"%.20s\"", text);
        text = end;
        count %= ARRAY_SIZE(numbers);
        if (!count)
            schedule->list[schedule->length++] =
                (struct preemption){ numbers[0], numbers[1], numbers[2], numbers[3] };
    }
    if (count)
        test_fail(__FILE__, __LINE__, "RACE_SCHEDULE ends in the middle of a preemption");
}

static unsigned long setting(const char *name, unsigned long otherwise)
{
    const char *text = getenv(name);
    char *end;

    if (!text || !*text)
        return otherwise;

    unsigned long value = strtoul(text, &end, 10);

    if (end == text || end[strspn(end, " \r\n")])
        test_fail(__FILE__, __LINE__, "%s is \"%s\", which is no number", name, text);
    return value;
}

static void report(void (*trial)(void), unsigned long seed)
{
    unsigned int length = drawn->length;

    shrink(trial, seed, drawn, setting("RACE_REPLAYS", MOST_REPLAYS));
    printf("With %u of its %u preemptions (CPU.action.access.turns):\n", drawn->length, length);
    fails(trial, seed, drawn, false);
    printf("RACE_SEED=%lu RACE_SCHEDULE='", seed);
    for (const struct preemption *p = drawn->list; p < drawn->list + drawn->length; p++)
        printf("%s%u.%u.%u.%u", p == drawn->list ? "" : " ", p->cpu, p->action, p->access,
               p->turns);
    printf("'\n");
    test_fail(__FILE__, __LINE__, "seed %lu fails", seed);
}

static void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    CHECK(memory != MAP_FAILED);
    return memory;
}

/* Returns false if the environment gave a schedule, which has then been replayed. */
static bool begin_exploring(void (*trial)(void))
{
    const char *schedule = getenv("RACE_SCHEDULE");

    drawn = shared_memory(sizeof(*drawn));
    hypercalls = shared_memory(sizeof(*hypercalls));

    /* Each trial has a time limit of its own. */
    alarm(0);
    if (!schedule)
        return true;
    parse(schedule, drawn);
    CHECK(!fails(trial, setting("RACE_SEED", 1), drawn, false));
    return false;
}

void race_explore(void (*trial)(void), unsigned int seeds)
{
    unsigned long first = setting("RACE_SEED", 1), seconds = setting("RACE_SECONDS", 0), seed;
    unsigned long preemptions = 0;
    time_t end = time(NULL) + (time_t)seconds;

    if (!begin_exploring(trial))
        return;
    seeds *= setting("RACE_EFFORT", 1);
    for (seed = first; seconds ? time(NULL) < end : seed < first + seeds; seed++) {
        drawn->length = 0;
        if (fails(trial, seed, NULL, false))
            report(trial, seed);
        preemptions += drawn->length;
    }
    if (seconds)
        printf("%lu schedules, %lu preemptions and %lu hypercalls pass, from seed %lu on\n",
               seed - first, preemptions, *hypercalls, first);
}

void race_explore_each_preemption(void (*trial)(void), unsigned int cpu_total)
{
    static struct schedule possible;

    if (!begin_exploring(trial))
        return;
    lists_preemptions = true;
    for (unsigned int cpu = 0; cpu < cpu_total; cpu++) {
        drawn->length = 0;
        if (fails(trial, cpu, NULL, false)) {
            drawn->length = 0;
            report(trial, cpu);
        }
        possible = *drawn;
        CHECK(possible.length);
        drawn->length = 1;
        for (unsigned int i = 0; i < possible.length; i++) {
            drawn->list[0] = possible.list[i];
            if (fails(trial, cpu, drawn, false))
                report(trial, cpu);
        }
    }
}
