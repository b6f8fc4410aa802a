/* Each CPU's local APIC, in x2APIC mode and with a TSC-deadline timer. */
#include "arch/x86/hw/msr.h"
#include "machine/parts.h"

#define X2APIC_EOI     0x80b
#define X2APIC_COMMAND 0x830

#define COMMAND_VECTOR  0x000ff
#define COMMAND_KIND    0x00700 /* 0 for a plain interrupt */
#define COMMAND_TO_SELF 0x40000

/* A core has two ids, so a CPU's id and its number differ unless both threads exist. */
uint32_t cpu_apic_id(unsigned int cpu)
{
    return cpu / machine.threads_per_core * 2 + cpu % machine.threads_per_core;
}

void apic_request(uint32_t apic_id, unsigned int vector)
{
    unsigned int cpu = apic_id / 2 * machine.threads_per_core + apic_id % 2;

    CHECK(cpu < cpu_count && cpu_apic_id(cpu) == apic_id && vector >= VECTOR_FIRST_IRQ);
    bitmap_set_atomic(fake_cpus[cpu].requested, vector);
    if (vector == VECTOR_KICK)
        WRITE_ONCE(fake_cpus[cpu].has_fresh_kick, true);
}

bool apic_has_request(const struct fake_cpu *cpu)
{
    const unsigned long *bits = cpu->requested;

    return (bits[0] | bits[1] | bits[2] | bits[3]) || cpu->timer_due <= machine.now;
}

unsigned int apic_take_request(void)
{
    struct fake_cpu *cpu = selected_cpu;

    if (cpu->timer_due <= READ_ONCE(machine.now)) {
        cpu->timer_due = NANOS_NEVER;
        cpu->timer_interrupts++;
        bitmap_set_atomic(cpu->requested, VECTOR_TIMER);
    }
    for (unsigned int word = ARRAY_SIZE(cpu->requested); word-- > 0;) {
        unsigned long bits = READ_ONCE(cpu->requested[word]);

        if (bits) {
            unsigned int vector = 64 * word + 63 - __builtin_clzl(bits);

            bitmap_clear_atomic(cpu->requested, vector);
            if (vector == VECTOR_KICK)
                WRITE_ONCE(cpu->has_fresh_kick, false);
            return vector;
        }
    }
    return 0;
}

void apic_note_write(uint32_t msr, uint64_t value)
{
    if (msr == X2APIC_EOI) {
        selected_cpu->eois++;
    } else if (msr == MSR_TSC_DEADLINE) {
        selected_cpu->timer_due = value ? time_of_tsc(value) : NANOS_NEVER;
    } else if (msr == X2APIC_COMMAND) {
        CHECK(!(value & COMMAND_KIND));
        apic_request(value & COMMAND_TO_SELF ? cpu_apic_id(selected_cpu - fake_cpus) : value >> 32,
                     value & COMMAND_VECTOR);
    }
}
