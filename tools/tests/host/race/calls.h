/* Calls into the hypervisor from a racing CPU, for guests of mm/world.h. */
#pragma once

#include "mm/world.h"
#include "race/interleave.h"

_Static_assert(WORLD_CPUS == RACE_CPUS, "every CPU of the world races");

/* If set, this runs whenever a CPU is in its guest. */
extern void (*race_in_guest)(void);

/* By CPU, in the cycles of race_use_clocks(). */
extern uint64_t race_longest_entries[RACE_CPUS];

/* Leaving also runs the guest for a moment. */
void race_enter(void);
void race_leave(void);

/* Answers a shootdown, if one has come. Nothing else in this world needs an interrupt. */
void race_take_kick(void);

/* Makes a call that is no hypercall, again and again until it completes, and gives its result. */
#define RACE_CALL(expression)                                                                      \
    ({                                                                                             \
        long call_result;                                                                          \
        unsigned int restarts = 0;                                                                 \
        do {                                                                                       \
            CHECK(restarts++ < 10000);                                                             \
            race_enter();                                                                          \
            call_result = (expression);                                                            \
            race_leave();                                                                          \
        } while (call_result == -XEN_ERESTART);                                                    \
        call_result;                                                                               \
    })

/* As their namesakes in mm/world.h, for the vCPU that is loaded on this CPU. */
long race_hypercall(hypercall_handler *handler, unsigned long a0, unsigned long a1,
                    unsigned long a2, unsigned long a3);
long race_mmuext(unsigned int command, mfn_t mfn);
long race_write_pte(mfn_t table, unsigned int index, pte_t pte, domid_t source);
long race_change_extent(unsigned int command, xen_pfn_t *extent, unsigned int order);

/* The loaded vCPU's argument pages, and a grant table hypercall with its items there. */
void *race_arguments(void);
long race_grant_op(unsigned int command, unsigned int count);

/* The first frame of a domain's grant table. */
struct grant_entry_v1 *race_grant_table(struct domain *d);
