/*
 * The load of `make bench-migration`.  It rewrites memory at a steady rate until SIGTERM, and then
 * reports the longest time for which it did not run.  That is taken from the raw TSC, since the
 * guest's own clocks hide a suspension.
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>
#include <x86intrin.h>

#include "../../tlbcpu/guest/tlbcpu-probe.h"

#define PAGE            4096
#define PAGES           4096
#define PAGES_PER_ROUND 16
#define PAUSE_US        10000

static volatile char memory[PAGES][PAGE];
static volatile sig_atomic_t stopping;

static void stop(int number __attribute__((unused)))
{
    stopping = 1;
}

int main(void)
{
    uint64_t longest = 0, last;
    char label[64];

    signal(SIGTERM, stop);
    for (long page = 0; page < PAGES; page++)
        memory[page][0] = 1;
    last = __rdtsc();
    for (long next = 0; !stopping; usleep(PAUSE_US)) {
        uint64_t now = __rdtsc();

        if (now - last > longest)
            longest = now - last;
        last = now;
        for (int count = 0; count < PAGES_PER_ROUND; count++)
            memory[next++ % PAGES][0]++;
    }
    snprintf(label, sizeof(label), "value longest-pause %lu", longest);
    tlbcpu_counters(label);
    return 0;
}
