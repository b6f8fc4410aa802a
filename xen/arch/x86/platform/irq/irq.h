/*
 * Physical interrupts. Only dom0 has any. A pirq below gsi_count is that GSI; the rest are MSIs.
 * One lock, irq_lock, guards them all, with the IO-APICs and the MSI registers.
 */
#pragma once

#include "common/domain/domain.h"

#define MAX_GSIS    1024
#define MAX_PIRQS   8192
#define GSI_VECTORS 64 /* the GSIs that can be in use */

extern struct spinlock irq_lock;

/* IO-APIC pins. The caller holds irq_lock. */

struct pin_setting {
    uint8_t vector;
    uint8_t apic_id;
    bool level, active_low, masked;
};

/* One above the highest GSI. */
extern unsigned int gsi_count;

/* Before the local APIC stops listening to the 8259s, or a request of theirs could stay raised. */
void pics_mask(void);

/* Masks every pin. */
void ioapic_init(void);
bool ioapic_has_pin(unsigned int gsi);
void ioapic_set_pin(unsigned int gsi, const struct pin_setting *setting);

/* Leaves the destination alone. */
void ioapic_update_mask(unsigned int gsi, const struct pin_setting *setting);
int ioapic_read_register(paddr_t address, unsigned int index, uint32_t *value);

/* Message-signalled sources. The caller holds irq_lock. */

struct msi_device;

struct msi_source {
    struct msi_device *device;
    bool is_msix;
    unsigned int entry;
};

/* Finds or records a PCI function. Its record stays for good. */
int msi_get_device(uint16_t segment, uint16_t bdf, struct msi_device **device);
struct msi_device *msi_find_device(uint16_t segment, uint16_t bdf);

/* Call when dom0 announces or withdraws the function, and after it may have moved a BAR. */
int msi_device_added(struct msi_device *device);
void msi_device_removed(struct msi_device *device);
void msi_device_reconfigured(struct msi_device *device);
bool msi_device_is_present(const struct msi_device *device);

/* `table_bar` is the address of the BAR that holds the MSI-X table, or 0 for MSI. */
int msi_prepare(struct msi_device *device, paddr_t table_bar, unsigned int entry,
                struct msi_source *source);
void msi_program(const struct msi_source *source, uint8_t apic_id, uint8_t vector, bool masked);

/* Routing. The caller holds irq_lock. */

struct irq {
    unsigned int pirq;
    bool mapped, is_uart;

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

/* By pirq. Every pin has its entry from boot on; an MSI has one while it is mapped. */
extern struct irq *irqs[MAX_PIRQS];

static inline bool irq_is_msi(const struct irq *irq)
{
    return irq->msi.device;
}

/* Chooses a CPU and a vector, for the caller to program. False if no vector is free. */
bool irq_aim_anywhere(struct irq *irq);
void irq_free_vector(struct irq *irq);

/* Writes the destination to the source, which is masked unless it is bound. */
void irq_program(const struct irq *irq);
void irq_set_awaits_eoi(struct irq *irq, bool awaits_eoi);

/* The rest take irq_lock. */

void irq_init(void);
void irq_handle(unsigned int vector);

/* Moves the interrupts away from a CPU that has left online_cpus. */
void irq_leave_cpu(unsigned int cpu);

/* A negative *pirq asks for any. */
int pirq_map_gsi(unsigned int gsi, int *pirq);
int pirq_map_msi(uint16_t segment, uint16_t bdf, paddr_t table_bar, unsigned int entry, int *pirq);
int pirq_unmap(unsigned int pirq);
int pirq_setup_gsi(unsigned int gsi, bool level, bool active_low);
int pirq_needs_eoi(unsigned int pirq, bool *needs_eoi);
int pirq_eoi(unsigned int pirq);
int pirq_restore_msi(uint16_t segment, uint16_t bdf);

/* Takes a page with a bit for each pirq, and keeps it saying which need an EOI. */
int pirq_set_eoi_map(unsigned long *map);
