/*
 * Turns physical interrupts into dom0's events.
 *
 * A GSI keeps one vector, the same on all CPUs, because the IO-APIC matches an EOI by vector. A
 * level-triggered one stays masked from its arrival until dom0's EOI.
 *
 * An MSI has a vector of one CPU. A message may still be on its way to a vector that was given up,
 * so every move is followed by an event: dom0 may see an interrupt too many, but never one too few.
 */
#include "arch/x86/platform/irq.h"

#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/lapic.h"
#include "arch/x86/platform/machine.h"
#include "common/arch.h"
#include "common/console.h"
#include "common/cpu.h"
#include "common/debug_keys.h"
#include "common/event.h"
#include "common/heap.h"
#include "common/sched.h"
#include "drivers/uart.h"

#define FIRST_MSI_VECTOR 0x60
#define GSI_VECTORS      (FIRST_MSI_VECTOR - VECTOR_FIRST_IRQ)
#define MSI_VECTORS      (VECTOR_TIMER - FIRST_MSI_VECTOR)

/* An interrupt follows its vCPU after arriving on another CPU so many times in a row. */
#define MISSES_BEFORE_MOVE 4

struct irq {
    unsigned int pirq;
    bool mapped;

    /* Where it is sent. The vector is 0 until it needs one. */
    unsigned int cpu, vector;
    unsigned int misses;

    /* NULL and 0 unless it is bound. */
    struct vcpu *vcpu;
    unsigned int port;

    bool level, active_low, awaits_eoi; /* of a GSI */
    struct msi_source msi;
    unsigned long count;
};

struct msi_vectors {
    struct irq *owners[MSI_VECTORS];
};

struct spinlock irq_lock = SPINLOCK_INIT(LOCK_IRQ, 0);

/* Every pin has its entry from boot on; an MSI has one while it is mapped. */
static struct irq *irqs[MAX_PIRQS];
static struct irq *gsi_vectors[GSI_VECTORS];
static struct msi_vectors *msi_vectors[MAX_CPUS];
static struct irq *uart;
static unsigned long *eoi_map;

_Static_assert(MAX_PIRQS <= PAGE_SIZE * 8, "the EOI map is one page");

static bool is_msi(const struct irq *irq)
{
    return irq->msi.device;
}

static struct irq *find_irq(unsigned int pirq)
{
    return pirq < MAX_PIRQS ? irqs[bounded_index(pirq, MAX_PIRQS)] : NULL;
}

static struct irq *find_mapped(unsigned int pirq)
{
    struct irq *irq = find_irq(pirq);

    return irq && irq->mapped ? irq : NULL;
}

static struct pin_setting pin_setting(const struct irq *irq)
{
    return (struct pin_setting){
        .vector = irq->vector,
        .apic_id = lapic_ids[irq->cpu],
        .level = irq->level,
        .active_low = irq->active_low,
        .masked = irq != uart && (!irq->vcpu || irq->awaits_eoi),
    };
}

static void program(const struct irq *irq)
{
    struct pin_setting setting = pin_setting(irq);

    if (is_msi(irq))
        msi_program(&irq->msi, setting.apic_id, setting.vector, setting.masked);
    else
        ioapic_set_pin(irq->pirq, &setting);
}

static void set_awaits_eoi(struct irq *irq, bool awaits_eoi)
{
    irq->awaits_eoi = awaits_eoi;

    struct pin_setting setting = pin_setting(irq);

    ioapic_update_mask(irq->pirq, &setting);
}

static void publish_trigger(const struct irq *irq)
{
    if (eoi_map && irq->level)
        bitmap_set_atomic(eoi_map, irq->pirq);
    else if (eoi_map)
        bitmap_clear_atomic(eoi_map, irq->pirq);
}

/* Vectors and destinations. */

static struct irq **vector_slot(unsigned int cpu, unsigned int vector)
{
    if (vector < FIRST_MSI_VECTOR)
        return &gsi_vectors[vector - VECTOR_FIRST_IRQ];
    return &msi_vectors[cpu]->owners[vector - FIRST_MSI_VECTOR];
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
    if (lapic_ids[cpu] > XAPIC_MAX_ID || !bitmap_test(online_cpus.bits, cpu))
        return false;
    if (is_msi(irq))
        return take_vector(irq, cpu, FIRST_MSI_VECTOR, VECTOR_TIMER);
    if (!irq->vector)
        return take_vector(irq, cpu, VECTOR_FIRST_IRQ, FIRST_MSI_VECTOR);
    irq->cpu = cpu;
    return true;
}

static bool aim_anywhere(struct irq *irq)
{
    for_each_online_cpu (cpu) {
        if (aim(irq, cpu))
            return true;
    }
    return false;
}

static void follow_vcpu(struct irq *irq)
{
    unsigned int cpu = vcpu_cpu(irq->vcpu);

    irq->misses = cpu == irq->cpu ? 0 : irq->misses + 1;
    if (irq->misses < MISSES_BEFORE_MOVE)
        return;
    irq->misses = 0;
    if (aim(irq, cpu))
        program(irq);
}

void irq_handle(unsigned int vector)
{
    if (uart && vector == uart->vector) {
        uart_interrupt();
        lapic_eoi();
        return;
    }

    spin_lock(&irq_lock);

    struct irq *irq = vector < VECTOR_TIMER ? *vector_slot(arch_cpu_id(), vector) : NULL;

    if (irq && irq->vcpu) {
        irq->count++;
        if (irq->level)
            set_awaits_eoi(irq, true);
        follow_vcpu(irq);
        event_send_port(irq->vcpu->domain, irq->port);
    }
    lapic_eoi();
    spin_unlock(&irq_lock);
}

/* Binding. */

int arch_pirq_bind(struct domain *d, unsigned int pirq, unsigned int port, struct vcpu *v)
{
    int error = 0;

    if (!d->privileged)
        return -XEN_EPERM;
    spin_lock(&irq_lock);

    struct irq *irq = find_mapped(pirq);

    if (!irq) {
        error = -XEN_EINVAL;
    } else if (irq == uart) {
        error = -XEN_EBUSY;
    } else if (irq->vcpu) {
        error = -XEN_EEXIST;
    } else if (!is_msi(irq) && !aim_anywhere(irq)) {
        log_guest(d, "GSI %u gets no vector: the limit is %u GSIs in use", pirq, GSI_VECTORS);
        error = -XEN_ENOSPC;
    } else {
        irq->vcpu = v;
        irq->port = port;
        program(irq);
    }
    spin_unlock(&irq_lock);
    return error;
}

void arch_pirq_unbind(struct domain *d UNUSED, unsigned int pirq)
{
    spin_lock(&irq_lock);
    irqs[pirq]->vcpu = NULL;
    irqs[pirq]->port = 0;
    irqs[pirq]->awaits_eoi = false;
    program(irqs[pirq]);
    spin_unlock(&irq_lock);
}

void arch_pirq_move(struct domain *d UNUSED, unsigned int pirq, struct vcpu *v)
{
    spin_lock(&irq_lock);
    irqs[pirq]->vcpu = v;
    irqs[pirq]->misses = MISSES_BEFORE_MOVE;
    spin_unlock(&irq_lock);
}

/* What physdev_op asks for. */

int pirq_map_gsi(unsigned int gsi, int *pirq)
{
    if (!ioapic_has_pin(gsi) || (*pirq >= 0 && (unsigned int)*pirq != gsi))
        return -XEN_EINVAL;
    spin_lock(&irq_lock);
    irqs[gsi]->mapped = true;
    spin_unlock(&irq_lock);
    *pirq = gsi;
    return 0;
}

static int choose_msi_pirq(const struct msi_source *source, int wanted)
{
    int chosen = wanted < 0 ? -XEN_ENOSPC : -XEN_EINVAL;

    /* Linux takes pirq 0 to mean none. */
    for (unsigned int pirq = MAX(gsi_count, 1); pirq < MAX_PIRQS; pirq++) {
        const struct irq *irq = irqs[pirq];

        if (irq && irq->msi.device == source->device &&
            (irq->msi.is_msix != source->is_msix || irq->msi.entry == source->entry))
            return -XEN_EEXIST;
        if (!irq && chosen < 0 && (wanted < 0 || (unsigned int)wanted == pirq))
            chosen = pirq;
    }
    return chosen;
}

static int add_msi(const struct msi_source *source, int *pirq)
{
    int chosen = choose_msi_pirq(source, *pirq);

    if (chosen < 0)
        return chosen;

    struct irq *irq = object_alloc(sizeof(*irq));

    if (!irq)
        return -XEN_ENOMEM;
    *irq = (struct irq){ .pirq = chosen, .mapped = true, .msi = *source };
    if (!aim_anywhere(irq)) {
        object_free(irq);
        return -XEN_ENOSPC;
    }
    irqs[chosen] = irq;
    program(irq);
    *pirq = chosen;
    return 0;
}

int pirq_map_msi(uint16_t segment, uint16_t bdf, paddr_t table_bar, unsigned int entry, int *pirq)
{
    struct msi_device *device;
    struct msi_source source;

    spin_lock(&irq_lock);

    int error = msi_get_device(segment, bdf, &device);

    if (!error)
        error = msi_prepare(device, table_bar, entry, &source);
    if (!error)
        error = add_msi(&source, pirq);
    spin_unlock(&irq_lock);
    return error;
}

int pirq_unmap(unsigned int pirq)
{
    int error = 0;

    spin_lock(&irq_lock);

    struct irq *irq = find_mapped(pirq);

    if (!irq) {
        error = -XEN_EINVAL;
    } else if (irq->vcpu) {
        error = -XEN_EBUSY;
    } else if (is_msi(irq)) {
        *vector_slot(irq->cpu, irq->vector) = NULL;
        irqs[pirq] = NULL;
        object_free(irq);
    } else {
        irq->mapped = false;
    }
    spin_unlock(&irq_lock);
    return error;
}

int pirq_setup_gsi(unsigned int gsi, bool level, bool active_low)
{
    if (!ioapic_has_pin(gsi))
        return -XEN_EINVAL;
    spin_lock(&irq_lock);

    struct irq *irq = irqs[gsi];
    bool in_use = irq->vcpu || irq == uart;

    if (!in_use) {
        irq->level = level;
        irq->active_low = active_low;
        publish_trigger(irq);
    }
    spin_unlock(&irq_lock);
    return in_use ? -XEN_EEXIST : 0;
}

int pirq_needs_eoi(unsigned int pirq, bool *needs_eoi)
{
    spin_lock(&irq_lock);

    const struct irq *irq = find_irq(pirq);

    *needs_eoi = irq && irq->level;
    spin_unlock(&irq_lock);
    return irq ? 0 : -XEN_EINVAL;
}

int pirq_eoi(unsigned int pirq)
{
    spin_lock(&irq_lock);

    struct irq *irq = find_mapped(pirq);

    if (irq && irq->awaits_eoi)
        set_awaits_eoi(irq, false);
    spin_unlock(&irq_lock);
    return irq ? 0 : -XEN_EINVAL;
}

int pirq_restore_msi(uint16_t segment, uint16_t bdf)
{
    spin_lock(&irq_lock);

    const struct msi_device *device = msi_find_device(segment, bdf);

    for (unsigned int pirq = gsi_count; device && pirq < MAX_PIRQS; pirq++) {
        if (irqs[pirq] && irqs[pirq]->msi.device == device)
            program(irqs[pirq]);
    }
    spin_unlock(&irq_lock);
    return device ? 0 : -XEN_ENODEV;
}

int pirq_set_eoi_map(unsigned long *map)
{
    spin_lock(&irq_lock);

    int error = eoi_map ? -XEN_EBUSY : 0;

    if (!error) {
        eoi_map = map;
        for (unsigned int word = 0; word < BITMAP_WORDS(MAX_PIRQS); word++)
            WRITE_ONCE(map[word], 0);
        for (unsigned int gsi = 0; gsi < gsi_count; gsi++) {
            if (irqs[gsi])
                publish_trigger(irqs[gsi]);
        }
    }
    spin_unlock(&irq_lock);
    return error;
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

static void route_uart(void)
{
    int line = uart_irq();
    unsigned int gsi = line >= 0 && line < ISA_IRQS ? acpi.isa_irqs[line].gsi : (unsigned int)line;

    if (!ioapic_has_pin(gsi) || lapic_ids[0] > XAPIC_MAX_ID)
        return;
    uart = irqs[gsi];
    take_vector(uart, 0, VECTOR_FIRST_IRQ, FIRST_MSI_VECTOR);
    program(uart);
    uart_use_interrupt();
}

void irq_init(void)
{
    ioapic_init();
    for (unsigned int cpu = 0; cpu < cpu_count; cpu++)
        msi_vectors[cpu] = allocate_at_boot(sizeof(struct msi_vectors));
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
               is_msi(irq) ? msi_kind : pin_kind, irq->cpu, irq->vector, irq->vcpu->id, irq->port,
               irq->count, irq->awaits_eoi ? ", awaits its EOI" : "");
    }
    spin_unlock(&irq_lock);
}
DEBUG_KEY('i', "show dom0's physical interrupts", print_irqs);
