/*
 * The local APIC, with physical destinations. Nothing here takes a lock, and an NMI handler may
 * send an IPI to its own CPU while the code that it interrupted is sending another.
 */
#include "arch/x86/hw/lapic.h"

#include "arch/x86/hw/hw.h"
#include "common/cpu.h"

#define LAPIC_ID           0x020
#define LAPIC_VERSION      0x030
#define LAPIC_PRIORITY     0x080
#define LAPIC_EOI          0x0b0
#define LAPIC_SPURIOUS     0x0f0
#define LAPIC_IN_SERVICE   0x100
#define LAPIC_COMMAND      0x300
#define LAPIC_COMMAND_HIGH 0x310
#define LAPIC_LINT1        0x360
#define LAPIC_ERROR        0x370

#define SPURIOUS_ENABLE 0x100

#define DELIVER_INIT    0x00500
#define DELIVER_STARTUP 0x00600
#define COMMAND_BUSY    0x01000
#define COMMAND_ASSERT  0x04000
#define COMMAND_TO_SELF 0x40000

/* NULL in x2APIC mode. */
static volatile uint32_t *xapic;

uint32_t lapic_read(unsigned int offset)
{
    return xapic ? xapic[offset / 4] : (uint32_t)hw_read_msr(MSR_X2APIC(offset));
}

void lapic_write(unsigned int offset, uint32_t value)
{
    if (xapic)
        xapic[offset / 4] = value;
    else
        hw_write_msr(MSR_X2APIC(offset), value);
}

/* Intel's manual asks for MFENCE by name, and FULL_FENCE() may be a locked instruction. */
void lapic_await_stores(void)
{
    __asm__ volatile("mfence; lfence" ::: "memory");
}

void lapic_eoi(void)
{
    lapic_write(LAPIC_EOI, 0);
}

uint32_t lapic_own_id(void)
{
    return xapic ? lapic_read(LAPIC_ID) >> 24 : lapic_read(LAPIC_ID);
}

void lapic_select(void *registers)
{
    xapic = registers;
}

/* An interrupt that the firmware left in service would block all of lower priority. */
static void end_stale_interrupts(void)
{
    for (int word = 7; word >= 0; word--) {
        for (uint32_t bits = lapic_read(LAPIC_IN_SERVICE + 16 * word); bits; bits &= bits - 1)
            lapic_eoi();
    }
}

bool lapic_leave_x2apic(void)
{
    uint64_t base = hw_read_msr(MSR_APIC_BASE);

    if (!(base & APIC_BASE_X2APIC))
        return true;

    /* The only way back is to turn the APIC off, and that faults if the firmware has locked it. */
    if (hw_read_msr(MSR_X2APIC(LAPIC_ID)) > XAPIC_MAX_ID ||
        !hw_try_write_msr(MSR_APIC_BASE, base & ~(APIC_BASE_X2APIC | APIC_BASE_ENABLED)))
        return false;
    hw_write_msr(MSR_APIC_BASE, base & ~APIC_BASE_X2APIC);
    return true;
}

void lapic_enable(bool takes_nmi)
{
    /* INIT leaves a CPU in the mode that the firmware chose. */
    if (xapic)
        lapic_leave_x2apic();

    uint64_t base = hw_read_msr(MSR_APIC_BASE) | APIC_BASE_ENABLED;

    /* x2APIC mode can be entered only from an enabled xAPIC. */
    hw_write_msr(MSR_APIC_BASE, base);
    if (!xapic)
        hw_write_msr(MSR_APIC_BASE, base | APIC_BASE_X2APIC);

    lapic_write(LAPIC_PRIORITY, 0);
    lapic_write(LAPIC_SPURIOUS, SPURIOUS_ENABLE | VECTOR_SPURIOUS);
    lapic_write(LAPIC_TIMER, LVT_MASKED | VECTOR_TIMER);
    lapic_write(LAPIC_ERROR, LVT_MASKED | VECTOR_SPURIOUS);
    lapic_write(LAPIC_LINT0, LVT_MASKED | VECTOR_SPURIOUS);
    lapic_write(LAPIC_LINT1, takes_nmi ? DELIVER_NMI : DELIVER_NMI | LVT_MASKED);

    unsigned int last_local_source = lapic_read(LAPIC_VERSION) >> 16 & 0xff;

    if (last_local_source >= 4)
        lapic_write(LAPIC_COUNTERS, LVT_MASKED | VECTOR_SPURIOUS);
    end_stale_interrupts();
}

static void send(unsigned int cpu, uint32_t command)
{
    if (!xapic) {
        /* This WRMSR does not serialise: the IPI could overtake the stores that it announces. */
        lapic_await_stores();
        hw_write_msr(MSR_X2APIC(LAPIC_COMMAND), (uint64_t)cpus[cpu].apic_id << 32 | command);
        return;
    }

    __asm__ volatile("" ::: "memory");
    while (xapic[LAPIC_COMMAND / 4] & COMMAND_BUSY)
        hw_pause();
    if (!(command & COMMAND_TO_SELF))
        xapic[LAPIC_COMMAND_HIGH / 4] = cpus[cpu].apic_id << 24;
    xapic[LAPIC_COMMAND / 4] = command;
}

void hw_send_ipi(unsigned int cpu, unsigned int vector)
{
    send(cpu, cpu == this_cpu()->id ? COMMAND_TO_SELF | vector : vector);
}

void lapic_send_nmi(unsigned int cpu)
{
    send(cpu, DELIVER_NMI | COMMAND_ASSERT);
}

void lapic_send_init(unsigned int cpu)
{
    send(cpu, DELIVER_INIT | COMMAND_ASSERT);
}

void lapic_send_startup(unsigned int cpu, paddr_t trampoline)
{
    send(cpu, DELIVER_STARTUP | trampoline >> PAGE_SHIFT);
}
