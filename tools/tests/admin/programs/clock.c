/* Reads the clock on each CPU in turn, and fails if it ever runs backwards. */
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define MOVES 1000

static long long now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(void)
{
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);

    for (int move = 0; move < MOVES; move++) {
        long long before = now(), after;
        cpu_set_t next;

        CPU_ZERO(&next);
        CPU_SET(move % cpus, &next);
        if (sched_setaffinity(0, sizeof(next), &next))
            return 1;
        after = now();
        if (after < before) {
            printf("%lld ns backwards\n", before - after);
            return 1;
        }
    }
    printf("%ld CPUs\n", cpus);
    return 0;
}
