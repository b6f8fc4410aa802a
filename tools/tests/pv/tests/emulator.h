/* What the tagged-TLB emulator lets a guest see of ring 0. */
#pragma once

#include "../../../tlbcpu/guest/tlbcpu-query.h"
#include "test.h"

/* How often the event has happened in ring 0, on any CPU.  Any other machine skips the test. */
static inline uint64_t ring0_count(const char *event)
{
    uint64_t value;

    if (!tlbcpu_count(event, strlen(event), &value))
        skip_test("only the tagged-TLB emulator counts events");
    return value;
}

/*
 * The switcher recovers from its own faults, so a guest gets the same answer whether a check
 * refused its address or an access to it failed.  This count tells the two apart.
 */
static inline uint64_t ring0_faults(void)
{
    return ring0_count("page_fault") + ring0_count("exception");
}

/* An interrupt can only add to a count, so this gives the least of many tries. */
static inline uint64_t least_count_of(const char *event, void (*operation)(void))
{
    const unsigned int tries = 24;
    uint64_t least = UINT64_MAX;

    for (unsigned int i = 0; i < tries; i++) {
        uint64_t before = ring0_count(event), count;

        operation();
        count = ring0_count(event) - before;
        if (count < least)
            least = count;
    }
    return least;
}
