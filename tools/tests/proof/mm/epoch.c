/* The flush epoch moves only with a flush of everything on all of the domain's vCPUs. */
#include "arch/x86/mm/mm_state.h"
#include "arch/x86/xpti/flush.c"

#define EPOCH(d) (d)->xpti->epoch

//@ ghost struct domain *flushed;

/*@ requires F3_whole: vcpus == \null && address.value == 0xffffffffffffffff;
    assigns flushed;
    ensures flushed == d; */
void xpti_flush_vcpus(struct domain *d, const unsigned long *vcpus, gva_t address);

/*@ ensures F3_advanced: flushed == held.state->domain;
    ensures EPOCH(held.state->domain) == (uint32_t)(\old(EPOCH(held.state->domain)) + 1); */
void xpti_advance_epoch(struct mm_locked held);

/*@ assigns \nothing;
    ensures \result == EPOCH(d); */
uint32_t xpti_flush_epoch(const struct domain *d);
