/* The instructions that give an AMD CPU new microcode. */
#pragma once

#include "arch/x86/hw/hw.h"

/* Some CPUs leave the update's TLB entries uncacheable, and one may cover 1 GiB of the heap. */
static inline void hw_load_amd_microcode(const void *update, size_t size)
{
    unsigned long start = (unsigned long)update;

    hw_try_write_msr(MSR_AMD_MICROCODE_LOAD, start);
    for (unsigned long page = ALIGN_DOWN(start, PAGE_SIZE); page < start + size; page += PAGE_SIZE)
        hw_invlpg(page);
}
