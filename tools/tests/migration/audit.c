/* Prints what the emulator's audit finds within reach of this process, beyond its own pages. */
#include <stdio.h>

#include "../../tlbcpu/guest/tlbcpu-query.h"

int main(void)
{
    static char canary[] = "only in the memory of this process";
    struct tlbcpu_findings reach = { 0 }, ram = { 0 };

    /* The probe's operands must be in the TLB or in present pages, so touch this one. */
    *(volatile char *)canary = 'O';
    if (!tlbcpu_search(TLBCPU_SUPERVISOR_PAGES, canary, sizeof(canary), &reach) ||
        !tlbcpu_search(TLBCPU_ALL_RAM, canary, sizeof(canary), &ram) || !ram.hits)
        return 1;
    printf("%lu frames, %lu canaries\n", reach.ram_frames, reach.hits);
    return 0;
}
