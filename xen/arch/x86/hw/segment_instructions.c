/* Instructions for descriptor tables, selectors and segment bases. */
#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/recovery.h"

struct table_pointer {
    uint16_t limit;
    uint64_t base;
} PACKED;

void hw_load_gdt(unsigned long base, uint16_t limit)
{
    const struct table_pointer pointer = { limit, base };

    asm volatile("lgdt %0\n"
                 "mov %1, %%ss\n"
                 "pushq %2\n"
                 "lea 1f(%%rip), %%rax\n"
                 "push %%rax\n"
                 "lretq\n"
                 "1:"
                 :
                 : "m"(pointer), "r"(SELECTOR_DATA), "i"(SELECTOR_CODE)
                 : "rax", "memory");
}

void hw_load_idt(unsigned long base, uint16_t limit)
{
    const struct table_pointer pointer = { limit, base };

    asm volatile("lidt %0" : : "m"(pointer) : "memory");
}

void hw_load_tss(uint16_t selector)
{
    asm volatile("ltr %0" : : "r"(selector) : "memory");
}

void hw_load_ldt(uint16_t selector)
{
    asm volatile("lldt %0" : : "r"(selector) : "memory");
}

uint16_t hw_read_selector(enum data_segment segment)
{
    uint16_t selector;

    if (segment == SEGMENT_DS)
        asm volatile("mov %%ds, %0" : "=r"(selector));
    else if (segment == SEGMENT_ES)
        asm volatile("mov %%es, %0" : "=r"(selector));
    else if (segment == SEGMENT_FS)
        asm volatile("mov %%fs, %0" : "=r"(selector));
    else
        asm volatile("mov %%gs, %0" : "=r"(selector));
    return selector;
}

#define TRY_LOAD(name, selector, done)                                                             \
    asm volatile("1: mov %1, %%" name "; movb $1, %0; 2:\n" RECOVERY("1b", "2b")                   \
                 : "+q"(done)                                                                      \
                 : "r"(selector)                                                                   \
                 : "memory")

bool hw_try_load_selector(enum data_segment segment, uint16_t selector)
{
    bool done = false;

    if (segment == SEGMENT_DS)
        TRY_LOAD("ds", selector, done);
    else if (segment == SEGMENT_ES)
        TRY_LOAD("es", selector, done);
    else if (segment == SEGMENT_FS)
        TRY_LOAD("fs", selector, done);
    else
        TRY_LOAD("gs", selector, done);
    return done;
}

void hw_swapgs(void)
{
    asm volatile("swapgs");
}

unsigned long hw_read_fs_base(void)
{
    unsigned long base;

    asm volatile("rdfsbase %0" : "=r"(base));
    return base;
}

unsigned long hw_read_gs_base(void)
{
    unsigned long base;

    asm volatile("rdgsbase %0" : "=r"(base));
    return base;
}

void hw_write_fs_base(unsigned long base)
{
    asm volatile("wrfsbase %0" : : "r"(base));
}

void hw_write_gs_base(unsigned long base)
{
    asm volatile("wrgsbase %0" : : "r"(base));
}
