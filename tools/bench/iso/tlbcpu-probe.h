/*
 * Takes the place of tlbcpu's probe on a real CPU, and times the guest's programs by the TSC.
 *
 * Each label becomes a line of output.  "end" gains the ticks since "begin", which is not printed,
 * so that no write falls in a measured stretch.  "done" ends the program, which is not process 1.
 */
#pragma once

#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <x86intrin.h>

static inline unsigned long long ordered_tsc(void)
{
    unsigned long long ticks;

    _mm_lfence();
    ticks = __rdtsc();
    _mm_lfence();
    return ticks;
}

static inline void tlbcpu_counters(const char *label)
{
    static unsigned long long begun;
    unsigned long long now = ordered_tsc();

    if (strncmp(label, "begin ", strlen("begin ")) == 0)
        begun = ordered_tsc();
    else if (strncmp(label, "end ", strlen("end ")) == 0)
        dprintf(STDOUT_FILENO, "%s %llu\n", label, now - begun);
    else if (strcmp(label, "done") == 0)
        _exit(0);
    else
        dprintf(STDOUT_FILENO, "%s\n", label);
}

static inline void tlbcpu_audit(const char *label, const void *canary, unsigned long length)
{
    (void)canary, (void)length;
    dprintf(STDOUT_FILENO, "fail %s, only the emulator can audit\n", label);
    _exit(1);
}
