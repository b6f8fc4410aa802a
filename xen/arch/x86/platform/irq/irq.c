/*
 * Turns physical interrupts into dom0's events.
 *
 * A GSI keeps one vector, the same on all CPUs, because the IO-APIC matches an EOI by vector. A
 * level-triggered one stays masked from its arrival until dom0's EOI.
 *
 * An MSI has a vector of one CPU. A message may still be on its way to a vector that was given up,
 * so every move is followed by an event: dom0 may see an interrupt too many, but never one too few.
 */
#include "arch/x86/platform/irq/irq.h"

#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/lapic.h"
#include "arch/x86/platform/machine.h"
#include "common/console/console.h"
#include "common/console/debug_keys.h"
#include "common/cpu.h"
#include "common/event/event.h"
#include "common/mem/heap.h"
#include "common/sched/sched.h"
#include "drivers/console/uart.h"

#define FIRST_MSI_VECTOR (VECTOR_FIRST_IRQ + GSI_VECTORS)
#define MSI_VECTORS      (VECTOR_TIMER - FIRST_MSI_VECTOR)

/* An interrupt follows its vCPU after arriving on another CPU so many times in a row. */
#define MISSES_BEFORE_MOVE 4

struct msi_vectors {
    struct irq *owners[MSI_VECTORS];
};

struct spinlock irq_lock = SPINLOCK_INIT(LOCK_IRQ, 0);

struct irq *irqs[MAX_PIRQS];
static struct irq *gsi_vectors[GSI_VECTORS];
static struct irq *uart;

static struct pin_setting pin_setting(const struct irq *irq)
{
    return (struct pin_setting){
        .vector = irq->vector,
        .apic_id = cpus[irq->cpu].apic_id,
        .level = irq->level,
        .active_low = irq->active_low,
        .masked = !irq->is_uart && (!irq->vcpu || irq->awaits_eoi),
    };
}

void irq_program(const struct irq *irq)
{
    struct pin_setting setting = pin_setting(irq);

    if (irq_is_msi(irq))
        msi_program(&irq->msi, setting.apic_id, setting.vector, setting.masked);
    else
        ioapic_set_pin(irq->pirq, &setting);
}

void irq_set_awaits_eoi(struct irq *irq, bool awaits_eoi)
{
    irq->awaits_eoi = awaits_eoi;

    struct pin_setting setting = pin_setting(irq);

    ioapic_update_mask(irq->pirq, &setting);
}

/* Vectors and destinations. */

static struct irq **vector_slot(unsigned int cpu, unsigned int vector)
{
    if (vector < FIRST_MSI_VECTOR)
        return &gsi_vectors[vector - VECTOR_FIRST_IRQ];
    return &cpus[cpu].msi_vectors->owners[vector - FIRST_MSI_VECTOR];
}

static bool take_vector(struct irq *irq, unsigned int cpu, unsigned int first, unsigned int end)
{
    for (unsigned int vector = first; vector < end; vector++) {
        if (vector == VECTOR_INT80 || *vector_slot(cpu, vector))
            continue;
        if (irq->vector)
            *vector_slot(irq->cpu, irq->vector) = NULL;
        *vector_slot(cpu, vector) = irq;
        irq->cpu = cpu;
        irq->vector = vector;
        return true;
    }
    return false;
}

/* Chooses a destination, for the caller to program. */
static bool aim(struct irq *irq, unsigned int cpu)
{
    /* Higher ids would need interrupt remapping. */
    if (cpus[cpu].apic_id > XAPIC_MAX_ID || !bitmap_test(online_cpus.bits, cpu))
        return false;
    if (irq_is_msi(irq))
        return take_vector(irq, cpu, FIRST_MSI_VECTOR, VECTOR_TIMER);
    if (!irq->vector)
        return take_vector(irq, cpu, VECTOR_FIRST_IRQ, FIRST_MSI_VECTOR);
    irq->cpu = cpu;
    return true;
}

bool irq_aim_anywhere(struct irq *irq)
{
    for_each_online_cpu (cpu) {
        if (aim(irq, cpu))
            return true;
    }
    return false;
}

void irq_free_vector(struct irq *irq)
{
    *vector_slot(irq->cpu, irq->vector) = NULL;
    irq->vector = 0;
}

void irq_leave_cpu(unsigned int cpu)
{
    spin_lock(&irq_lock);
    for (unsigned int pirq = 0; pirq < MAX_PIRQS; pirq++) {
        struct irq *irq = irqs[pirq];

        /* With no vector free elsewhere it stays, and still wakes the CPU. */
        if (!irq || !irq->vector || irq->cpu != cpu || !irq_aim_anywhere(irq))
            continue;
        irq_program(irq);
        if (irq->vcpu && irq_is_msi(irq))
            event_send_port(irq->vcpu->domain, irq->port);
    }
    spin_unlock(&irq_lock);
}

static void follow_vcpu(struct irq *irq)
{
    unsigned int cpu = vcpu_cpu(irq->vcpu);

    irq->misses = cpu == irq->cpu ? 0 : irq->misses + 1;
    if (irq->misses < MISSES_BEFORE_MOVE)
        return;
    irq->misses = 0;
    if (aim(irq, cpu))
        irq_program(irq);
}

void irq_handle(unsigned int vector)
{
    /* Another CPU may be giving the line back to dom0. */
    const struct irq *serial = READ_ONCE(uart);

    if (serial && vector == serial->vector) {
        uart_interrupt();
        lapic_eoi();
        return;
    }

    spin_lock(&irq_lock);

    struct irq *irq = vector < VECTOR_TIMER ? *vector_slot(this_cpu()->id, vector) : NULL;

    if (irq && irq->vcpu) {
        irq->count++;
        if (irq->level)
            irq_set_awaits_eoi(irq, true);
        follow_vcpu(irq);
        event_send_port(irq->vcpu->domain, irq->port);
    }
    lapic_eoi();
    spin_unlock(&irq_lock);
}

/* Start-up. */

static void *allocate_at_boot(size_t size)
{
    void *object = object_alloc(size);

    if (!object)
        panic("No memory for the interrupt tables");
    return object;
}

static void add_pin(unsigned int gsi)
{
    struct irq *irq = allocate_at_boot(sizeof(*irq));
    bool is_pci = gsi >= ISA_IRQS;

    *irq = (struct irq){ .pirq = gsi, .level = is_pci, .active_low = is_pci };
    for (unsigned int isa = 0; isa < ISA_IRQS; isa++) {
        /* An override beats the ISA interrupt that has the same number as its GSI. */
        if (acpi.isa_irqs[isa].gsi != gsi)
            continue;
        irq->level = acpi.isa_irqs[isa].level;
        irq->active_low = acpi.isa_irqs[isa].active_low;
        if (isa != gsi)
            break;
    }
    irqs[gsi] = irq;
}

static void unroute_uart(void)
{
    spin_lock(&irq_lock);
    uart->is_uart = false;
    irq_program(uart);
    WRITE_ONCE(uart, NULL);
    spin_unlock(&irq_lock);
}

static void route_uart(void)
{
    if (uart_irq() < 0)
        return;

    unsigned int gsi = acpi.isa_irqs[uart_irq()].gsi;

    /* Other devices may share a level-triggered pin, and nothing here could quieten them. */
    if (!ioapic_has_pin(gsi) || irqs[gsi]->level || cpus[0].apic_id > XAPIC_MAX_ID)
        return;
    uart = irqs[gsi];
    uart->is_uart = true;
    take_vector(uart, 0, VECTOR_FIRST_IRQ, FIRST_MSI_VECTOR);
    irq_program(uart);
    uart_use_interrupt(unroute_uart);
}

void irq_init(void)
{
    ioapic_init();
    for (unsigned int cpu = 0; cpu < cpu_count; cpu++)
        cpus[cpu].msi_vectors = allocate_at_boot(sizeof(struct msi_vectors));
    for (unsigned int gsi = 0; gsi < gsi_count; gsi++) {
        if (ioapic_has_pin(gsi))
            add_pin(gsi);
    }
    route_uart();
}

static void print_irqs(void)
{
    spin_lock(&irq_lock);
    for (unsigned int pirq = 0; pirq < MAX_PIRQS; pirq++) {
        const struct irq *irq = irqs[pirq];

        if (!irq || !irq->vcpu)
            continue;

        const char *msi_kind = irq->msi.is_msix ? "MSI-X" : "MSI";
        const char *pin_kind = irq->level ? "level" : "edge";

        printk("pirq %u: %s, CPU %u vector %#x, vCPU %u port %u, %lu times%s", pirq,
               irq_is_msi(irq) ? msi_kind : pin_kind, irq->cpu, irq->vector, irq->vcpu->id,
               irq->port, irq->count, irq->awaits_eoi ? ", awaits its EOI" : "");
    }
    spin_unlock(&irq_lock);
}
DEBUG_KEY('i', "show dom0's physical interrupts", print_irqs);
