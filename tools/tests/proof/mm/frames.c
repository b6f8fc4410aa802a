/* Contracts for the counts of a frame. */
#include "arch/x86/mm/frames.c"

/*@ requires \valid(count) && *count <= COUNT_LIMIT;
    assigns *count;
    ensures P5_bounded: *count <= COUNT_LIMIT;
    ensures *count == \old(*count) + (\result ? 1 : 0); */
static inline bool count_up(uint32_t *count);
