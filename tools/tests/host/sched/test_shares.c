/* Shares and waits of guests that compute, sleep and yield. */
#include <stdlib.h>

#include "sched/workloads.h"

#define WARM_UP  SECONDS(2)
#define MEASURED SECONDS(4)

/* A share is measured in whole turns, so a tiny one may be a turn or so off. */
#define TURN_ALLOWANCE MILLISECONDS(10)

static const struct habits hog = { .weight = SCHED_DEFAULT_WEIGHT };

static struct habits sleeper(unsigned int weight, long burst_us, long sleep_us)
{
    return (struct habits){ weight, MICROSECONDS(burst_us), MICROSECONDS(sleep_us) };
}

static void start_large_host(unsigned int cpu_total)
{
    machine.frames = 8192;
    start_host(cpu_total);
}

static void start_many(unsigned int count, struct habits habits)
{
    while (count--)
        workload_start(habits);
}

static void check_shares(unsigned int seed)
{
    double ideal[MAX_WORKLOADS];

    workloads_run(WARM_UP);
    workloads_forget();
    workloads_ideal_shares(cpu_count, MEASURED, ideal);
    workloads_run(MEASURED);
    for (unsigned int i = 0; i < workload_count; i++) {
        const struct workload *w = &workloads[i];
        nanos_t fair = (nanos_t)(ideal[i] * MEASURED);

        if (labs(w->ran - fair) > MAX(fair / 10, TURN_ALLOWANCE))
            test_fail(__FILE__, __LINE__,
                      "mix %u: vCPU %u (weight %u, burst %ld ns, sleep %ld ns) ran %ld ns, not %ld",
                      seed, i, w->habits.weight, w->habits.burst, w->habits.sleep, w->ran, fair);
    }
}

static struct habits random_habits(unsigned int *seed)
{
    struct habits habits = { .weight = 64 << rand_r(seed) % 5 };

    if (rand_r(seed) % 3) {
        habits.burst = MICROSECONDS(200) << rand_r(seed) % 6;
        habits.sleep = MICROSECONDS(100) << rand_r(seed) % 8;
    }
    return habits;
}

/* MIXES in the environment asks for more. */
static void check_random_mixes(unsigned int cpu_total)
{
    const char *wanted = getenv("MIXES");
    unsigned int mixes = wanted ? strtoul(wanted, NULL, 10) : 4;

    start_large_host(cpu_total);
    for (unsigned int mix = 0; mix < mixes; mix++) {
        unsigned int seed = mix * 100 + cpu_total;

        for (unsigned int left = cpu_total + 1 + rand_r(&seed) % (3 * cpu_total); left; left--)
            workload_start(random_habits(&seed));
        check_shares(mix);
        workloads_destroy();
    }
}

TEST(random_mixes_get_their_shares_of_one_cpu)
{
    check_random_mixes(1);
}

TEST(random_mixes_get_their_shares_of_two_cpus)
{
    check_random_mixes(2);
}

TEST(random_mixes_get_their_shares_of_four_cpus)
{
    check_random_mixes(4);
}

TEST(equal_guests_that_sleep_briefly_get_equal_shares)
{
    start_large_host(2);
    for (unsigned int i = 0; i < 8; i++) {
        workload_start(sleeper(256, 500, 100));
        workloads_run(MILLISECONDS(37));
    }
    check_shares(0);
}

TEST(weights_hold_among_guests_that_sleep_briefly)
{
    start_large_host(4);
    start_many(6, sleeper(256, 400, 40));
    start_many(6, sleeper(512, 400, 40));
    check_shares(0);
}

TEST(weights_hold_from_the_least_to_the_greatest)
{
    static const unsigned int weights[] = { 1, 16, 64, 256, 256, 256, 512, 1024, 4096, 65535 };

    start_large_host(4);
    for (unsigned int i = 0; i < ARRAY_SIZE(weights); i++)
        workload_start((struct habits){ .weight = weights[i] });
    check_shares(0);
}

TEST(a_guest_that_has_yielded_for_long_stalls_nobody_when_it_computes)
{
    start_large_host(1);

    struct workload *busy = workload_start(hog), *light = workload_start(sleeper(256, 1000, 9000));
    struct workload *yielder = workload_start(sleeper(256, 20, 0));

    workloads_run(SECONDS(10));
    workloads_forget();
    yielder->burst_left = SECONDS(100);
    workloads_run(SECONDS(3));
    CHECK(busy->longest_wait <= MILLISECONDS(50));
    CHECK(light->longest_wait <= MILLISECONDS(50));
    CHECK(yielder->ran > SECONDS(1));
}

/* Gives the longest that dom0 waited beside 60 guests, which all begin at one moment. */
static nanos_t wait_of_dom0(unsigned int cpu_total, struct habits own, struct habits guests)
{
    start_large_host(cpu_total);

    struct workload *w = workload_start_in_dom0(own);

    workloads_run(SECONDS(1));
    start_many(60, guests);
    workloads_run(SECONDS(2));
    return w->longest_wait;
}

TEST(a_light_dom0_hardly_waits_for_the_heaviest_guests)
{
    CHECK(wait_of_dom0(2, sleeper(256, 1000, 19000), (struct habits){ .weight = 65535 }) <=
          MILLISECONDS(1));
}

TEST(a_light_dom0_hardly_waits_for_guests_that_keep_waking)
{
    CHECK(wait_of_dom0(1, sleeper(1, 1000, 19000), sleeper(65535, 500, 100)) <= MILLISECONDS(1));
}

TEST(even_a_busy_dom0_waits_at_most_30_ms)
{
    CHECK(wait_of_dom0(2, hog, (struct habits){ .weight = 65535 }) <= MILLISECONDS(30));
}

TEST(the_longest_rate_limit_does_not_hold_dom0_up)
{
    start_large_host(1);
    POOL_0->ratelimit = MILLISECONDS(500);

    struct workload *w = workload_start_in_dom0(sleeper(256, 1000, 19000));

    start_many(2, hog);
    workloads_run(SECONDS(2));
    CHECK(w->longest_wait <= MILLISECONDS(30));
}
