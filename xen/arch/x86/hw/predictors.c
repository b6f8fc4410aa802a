/* Refilling the return-stack buffer, which has at most 32 entries. */
#include "arch/x86/hw/predictors.h"

void hw_refill_return_stack(void)
{
    /* Each call skips an INT3, and that is where a mispredicted return will stop. */
    asm volatile(".rept 32\n call 1f; int3; 1:\n.endr\n"
                 "add $32 * 8, %%rsp; lfence"
                 :
                 :
                 : "memory", "cc");
}
