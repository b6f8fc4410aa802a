/* The architecture's share of a panic. It must work from the first instructions of boot. */
#include "arch/x86/platform/errors/panic_report.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/snapshot.h"
#include "arch/x86/platform/platform.h"
#include "common/console/console.h"
#include "common/cpu.h"
#include "common/port/power.h"

#define CACHE_LINE_BYTES 64

/* For a delay before the clock is calibrated. */
#define TYPICAL_TSC_KHZ 2500000

static struct code_place blamed;
static unsigned int blamed_cpu;
static bool is_blamed;

void arch_print_registers(void)
{
    struct register_snapshot now;

    hw_snapshot_registers(&now);
    printk("rip: %016lx   rsp: %016lx   rflags: %08lx", now.rip, now.rsp, now.rflags);
    printk("rbx: %016lx   rbp: %016lx   r12: %016lx", now.rbx, now.rbp, now.r12);
    printk("r13: %016lx   r14: %016lx   r15: %016lx", now.r13, now.r14, now.r15);
    printk("cr0: %08lx   cr2: %016lx   cr3: %016lx   cr4: %08lx", hw_read_cr0(), hw_read_cr2(),
           hw_read_cr3(), hw_read_cr4());
}

void panic_blame_cpu(unsigned int stopped_cpu, struct code_place place)
{
    blamed = place;
    blamed_cpu = stopped_cpu;
    is_blamed = true;
}

void panic_blame(struct code_place place)
{
    panic_blame_cpu(this_cpu()->id, place);
}

void arch_print_backtrace(void)
{
    struct register_snapshot now;

    hw_snapshot_registers(&now);
    if (is_blamed)
        backtrace_print(blamed_cpu, blamed);
    else
        backtrace_print(this_cpu()->id, (struct code_place){ now.rip, now.rsp, now.rbp });
}

void panic_on_spare_stack(void (*report)(const void *argument), const void *argument)
{
    /* It has the form of a CPU's stack area, so that this_cpu() works on it. */
    static char area[CPU_AREA_SIZE] __attribute__((aligned(CPU_AREA_SIZE)));
    struct stack_top *top = (struct stack_top *)(area + CPU_AREA_SIZE - STACK_TOP_SIZE);

    *top = *hw_stack_top();
    hw_run_on_stack(argument, report, top);
}

void arch_write_back(const void *start, size_t size)
{
    for (unsigned long line = ALIGN_DOWN((unsigned long)start, CACHE_LINE_BYTES);
         line < (unsigned long)start + size; line += CACHE_LINE_BYTES)
        hw_flush_cache_line((const void *)line);
}

void arch_delay(nanos_t duration)
{
    unsigned long khz = platform_tsc_khz() ? platform_tsc_khz() : TYPICAL_TSC_KHZ;
    uint64_t ticks = duration / MILLISECONDS(1) * khz;

    for (uint64_t start = hw_read_tsc(); hw_read_tsc() - start < ticks;)
        hw_pause();
}
