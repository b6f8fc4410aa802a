/*
 * dom0's requests about physical interrupts. A pirq is mapped, then bound to a port, and the other
 * way round at its end. The EOI map and irq_status_query always agree: both say "level-triggered".
 */
#include "arch/x86/platform/irq/irq.h"
#include "common/console/console.h"
#include "common/mem/heap.h"
#include "common/port/device_events.h"
#include "lib/options.h"

static unsigned long *eoi_map;
_Static_assert(MAX_PIRQS <= PAGE_SIZE * 8, "the EOI map is one page");

static struct irq *find_irq(unsigned int pirq)
{
    return pirq < MAX_PIRQS ? irqs[bounded_index(pirq, MAX_PIRQS)] : NULL;
}

static struct irq *find_mapped(unsigned int pirq)
{
    struct irq *irq = find_irq(pirq);

    return irq && irq->mapped ? irq : NULL;
}

static void publish_trigger(const struct irq *irq)
{
    if (eoi_map && irq->level)
        bitmap_set_atomic(eoi_map, irq->pirq);
    else if (eoi_map)
        bitmap_clear_atomic(eoi_map, irq->pirq);
}

/* Binding. */

int arch_pirq_bind(struct domain *d, unsigned int pirq, unsigned int port, struct vcpu *v)
{
    int error = 0;

    if (!d->owns_hardware)
        return -XEN_EPERM;
    spin_lock(&irq_lock);

    struct irq *irq = find_mapped(pirq);

    if (!irq) {
        error = -XEN_EINVAL;
    } else if (irq->is_uart) {
        error = -XEN_EBUSY;
    } else if (irq->vcpu) {
        error = -XEN_EEXIST;
    } else if (!irq_is_msi(irq) && !irq_aim_anywhere(irq)) {
        log_guest(d, "GSI %u gets no vector: the limit is %u GSIs in use", pirq, GSI_VECTORS);
        error = -XEN_ENOSPC;
    } else {
        irq->vcpu = v;
        irq->port = port;
        irq_program(irq);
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
    irq_program(irqs[pirq]);
    spin_unlock(&irq_lock);
}

void arch_pirq_move(struct domain *d UNUSED, unsigned int pirq, struct vcpu *v)
{
    spin_lock(&irq_lock);
    irqs[pirq]->vcpu = v;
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

static bool use_msi = true;
BOOLEAN_OPTION("msi", use_msi);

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
    if (!irq_aim_anywhere(irq)) {
        object_free(irq);
        return -XEN_ENOSPC;
    }
    irqs[chosen] = irq;
    irq_program(irq);
    *pirq = chosen;
    return 0;
}

int pirq_map_msi(uint16_t segment, uint16_t bdf, paddr_t table_bar, unsigned int entry, int *pirq)
{
    struct msi_device *device;
    struct msi_source source;

    if (!use_msi) {
        log_guest(dom0, "gets no MSI: msi=0 is set");
        return -XEN_EPERM;
    }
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
    } else if (irq_is_msi(irq)) {
        irq_free_vector(irq);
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
    bool in_use = irq->vcpu || irq->is_uart;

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
        irq_set_awaits_eoi(irq, false);
    spin_unlock(&irq_lock);
    return irq ? 0 : -XEN_EINVAL;
}

int pirq_restore_msi(uint16_t segment, uint16_t bdf)
{
    spin_lock(&irq_lock);

    const struct msi_device *device = msi_find_device(segment, bdf);

    for (unsigned int pirq = gsi_count; device && pirq < MAX_PIRQS; pirq++) {
        if (irqs[pirq] && irqs[pirq]->msi.device == device)
            irq_program(irqs[pirq]);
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
