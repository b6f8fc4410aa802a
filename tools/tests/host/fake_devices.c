/* The hardware and the rest of the hypervisor, as the interrupt code sees them. */
#include "fake_devices.h"

#include <stdlib.h>
#include <string.h>

#include "arch/x86/cpu/features.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/lapic.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/cpu.h"
#include "common/event/event.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "common/port/guest_frames.h"
#include "common/sched/sched.h"
#include "drivers/console/uart.h"
#include "drivers/pci/pci.h"
#include "test.h"

struct fake_devices fake;
struct acpi_info acpi;
struct cpu_features cpu_features = { .physical_bits = 40 };
struct cpu_set online_cpus = { { 3 } };
unsigned int cpu_count = 2, gsi_count = ARRAY_SIZE(fake.pins);
static __attribute__((constructor)) void give_apic_ids(void)
{
    cpus[1].apic_id = 6;
}

/* Frame 0 is the EOI map, and frame 1 is RAM too. */
static struct frame frames[2] = { { .owner = 1 }, { .owner = 1 } };
struct frame *frame_table = frames;
unsigned long frame_count = ARRAY_SIZE(frames);
char *direct_map = (char *)fake.eoi_map;

static uint32_t pci_address;

void fake_devices_start(void)
{
    fake.config[1] = 0x100000 | PCI_COMMAND_MEMORY;
    fake.config[4] = FAKE_BAR;
    fake.config[0x34 / 4] = FAKE_MSI;
    fake.config[FAKE_MSI / 4] = 0x0180 << 16 | 0x60 << 8 | PCI_CAPABILITY_MSI;
    fake.config[0x60 / 4] = (FAKE_ENTRIES - 1) << 16 | PCI_CAPABILITY_MSIX;
    fake.config[0x64 / 4] = PAGE_SIZE;
    for (unsigned int irq = 0; irq < ISA_IRQS; irq++)
        acpi.isa_irqs[irq].gsi = irq;
    irq_init();
}

static char *config_at(uint16_t port)
{
    bool selected = (pci_address & ~0xffU) == (PCI_ADDRESS_ENABLE | FAKE_BDF << 8);

    if (port < PCI_DATA_PORT || port >= PCI_DATA_PORT + 4) {
        fake.other_ports++;
        return NULL;
    }
    return selected ? (char *)fake.config + (pci_address & 0xfc) + port % 4 : NULL;
}

uint32_t hw_in(uint16_t port, unsigned int bytes)
{
    const char *place = config_at(port);
    uint32_t value = place ? 0 : UINT32_MAX;

    if (place)
        memcpy(&value, place, bytes);
    return value;
}

void hw_out(uint16_t port, unsigned int bytes, uint32_t value)
{
    char *place = port == PCI_ADDRESS_PORT ? (char *)&pci_address : config_at(port);

    if (place)
        memcpy(place, &value, bytes);
}

void *map_device(paddr_t address UNUSED, size_t size)
{
    CHECK_EQ(size, sizeof(fake.msix_table));
    return fake.msix_table;
}

void ioapic_init(void)
{
}

bool ioapic_has_pin(unsigned int gsi)
{
    return gsi < gsi_count;
}

void ioapic_set_pin(unsigned int gsi, const struct pin_setting *setting)
{
    fake.pins[gsi] = *setting;
}

void ioapic_update_mask(unsigned int gsi, const struct pin_setting *setting)
{
    fake.pins[gsi].masked = setting->masked;
}

int ioapic_read_register(paddr_t address UNUSED, unsigned int index UNUSED, uint32_t *value UNUSED)
{
    return -XEN_EINVAL;
}

void lapic_eoi(void)
{
    fake.eois++;
}

int uart_irq(void)
{
    return FAKE_UART_IRQ;
}

void uart_use_interrupt(void)
{
}

void uart_interrupt(void)
{
    fake.uart_interrupts++;
}

bool uart_owns_port(uint16_t port)
{
    return port / 8 == FAKE_UART_PORT / 8;
}

void event_send_port(struct domain *d UNUSED, unsigned int port)
{
    CHECK(port);
    fake.events++;
}

struct cpu *this_cpu(void)
{
    return &cpus[fake.cpu];
}

unsigned int vcpu_cpu(const struct vcpu *v UNUSED)
{
    return fake.vcpu_cpu;
}

int arch_frame_get(struct domain *d UNUSED, mfn_t mfn, bool writable UNUSED)
{
    return mfn ? -XEN_EINVAL : 0;
}

void arch_frame_put(struct domain *d UNUSED, mfn_t mfn UNUSED, bool writable UNUSED)
{
}

int copy_from_guest(void *to, gva_t from, size_t size)
{
    memcpy(to, (const void *)from, size);
    return 0;
}

int copy_to_guest(gva_t to, const void *from, size_t size)
{
    memcpy((void *)to, from, size);
    return 0;
}

void *object_alloc(size_t size)
{
    return calloc(1, size);
}

void object_free(void *object)
{
    free(object);
}

void spin_lock(struct spinlock *lock)
{
    CHECK_EQ(lock->next_ticket++, lock->now_serving);
}

void spin_unlock(struct spinlock *lock)
{
    CHECK_EQ(++lock->now_serving, lock->next_ticket);
}
