/*
 * The architecture's share of a panic. It must work from the first instructions of boot. Release
 * builds have no frame pointer, so a backtrace lists the return addresses that lie on the stack,
 * and some of them may be left from calls that have returned.
 */
#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/snapshot.h"
#include "arch/x86/platform/platform.h"
#include "common/console/console.h"
#include "common/port/power.h"
#include "common/symbols.h"

#define MAX_FRAMES 24

/* For a delay before the clock is calibrated. */
#define TYPICAL_TSC_KHZ 2500000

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

NOINLINE void arch_print_backtrace(void)
{
    const unsigned long *word = __builtin_frame_address(0);
    const unsigned long *top = (const unsigned long *)hw_stack_top();

    printk("Call trace:");
    for (unsigned int frames = 0; word < top && frames < MAX_FRAMES; word++) {
        unsigned long offset;

        /* A call may be its function's last instruction, so look at the byte before. */
        const char *name = symbol_name(*word - 1, &offset);

        if (name) {
            printk("   [<%016lx>] %s+%#lx", *word, name, offset + 1);
            frames++;
        }
    }
}

void arch_delay(nanos_t duration)
{
    unsigned long khz = platform_tsc_khz() ? platform_tsc_khz() : TYPICAL_TSC_KHZ;
    uint64_t ticks = duration / MILLISECONDS(1) * khz;

    for (uint64_t start = hw_read_tsc(); hw_read_tsc() - start < ticks;)
        hw_pause();
}
