/* The instructions that move FPU state. The hypervisor's own code never uses those registers. */
#include "arch/x86/hw/fpu_instructions.h"
#include "arch/x86/hw/recovery.h"

#define ALL_COMPONENTS "a"(~0U), "d"(~0U)

void hw_fxsave(struct fpu_image *image)
{
    asm volatile("fxsave64 (%0)" : : "r"(image) : "memory");
}

void hw_xsave(struct fpu_image *image)
{
    asm volatile("xsave64 (%0)" : : "r"(image), ALL_COMPONENTS : "memory");
}

void hw_xsaveopt(struct fpu_image *image)
{
    asm volatile("xsaveopt64 (%0)" : : "r"(image), ALL_COMPONENTS : "memory");
}

bool hw_try_fxrstor(const struct fpu_image *image)
{
    bool restored = false;

    asm volatile("1: fxrstor64 (%1); movb $1, %0; 2:\n" RECOVERY("1b", "2b")
                 : "+&q"(restored)
                 : "r"(image)
                 : "memory");
    return restored;
}

bool hw_try_xrstor(const struct fpu_image *image)
{
    bool restored = false;

    asm volatile("1: xrstor64 (%1); movb $1, %0; 2:\n" RECOVERY("1b", "2b")
                 : "+&q"(restored)
                 : "r"(image), ALL_COMPONENTS
                 : "memory");
    return restored;
}

void hw_overwrite_fpu_pointers(void)
{
    static const int32_t harmless;

    /* The first two keep the load from raising a pending exception or overflowing the stack. */
    asm volatile("fnclex; ffree %%st(7); fildl %0" : : "m"(harmless));
}

void hw_write_xcr0(uint64_t value)
{
    asm volatile("xsetbv" : : "c"(0), "a"((uint32_t)value), "d"((uint32_t)(value >> 32)));
}
