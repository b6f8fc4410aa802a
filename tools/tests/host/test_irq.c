/* dom0's interrupts, ports and device memory, through physdev_op on fake devices. */
#include "arch/x86/hw/x86.h"
#include "arch/x86/platform/platform.h"
#include "common/cpu.h"
#include "common/mem/device_memory.h"
#include "common/port/device_events.h"
#include "drivers/pci/pci.h"
#include "fake_devices.h"
#include "quiet_log.h"
#include "test.h"

#include <xen/physdev.h>

#define PORT        9
#define TABLE_FRAME ((FAKE_BAR >> PAGE_SHIFT) + 1)

static struct domain domain = { .controls_domains = true, .owns_hardware = true };
static struct vcpu vcpu = { .domain = &domain };

#define PHYSDEV(command, type, ...)                                                                \
    platform_physdev_op(&vcpu, PHYSDEVOP_##command, (gva_t) & (struct type){ __VA_ARGS__ })

/* These give the pirq, or an error. */
static long map(struct physdev_map_pirq request)
{
    request.pirq = -1;

    long error = platform_physdev_op(&vcpu, PHYSDEVOP_map_pirq, (gva_t)&request);

    return error ? error : request.pirq;
}

static long map_gsi(int gsi)
{
    return map((struct physdev_map_pirq){ .type = MAP_PIRQ_TYPE_GSI, .index = gsi });
}

static long map_msi(paddr_t bar, int entry)
{
    return map((struct physdev_map_pirq){ .type = MAP_PIRQ_TYPE_MSI_SEG,
                                          .bus = FAKE_BDF >> 8,
                                          .devfn = FAKE_BDF & 0xff,
                                          .entry_nr = entry,
                                          .table_base = bar });
}

static void bind(long pirq)
{
    CHECK_EQ(arch_pirq_bind(&domain, pirq, PORT, &vcpu), 0);
}

static void raise_message(uint32_t address, uint32_t vector)
{
    fake.cpu = address == 0xfee06000;
    CHECK(fake.cpu || address == 0xfee00000);
    irq_handle(vector);
}

static void raise_entry(unsigned int entry)
{
    CHECK_EQ(fake.msix_table[entry][3], 0);
    raise_message(fake.msix_table[entry][0], fake.msix_table[entry][2]);
}

static void write_config(unsigned int offset, uint32_t value)
{
    platform_port_write(&domain, PCI_ADDRESS_PORT, 4, PCI_ADDRESS_ENABLE | FAKE_BDF << 8 | offset);
    platform_port_write(&domain, PCI_DATA_PORT, 4, value);
}

TEST(level_interrupt_stays_masked_until_its_eoi)
{
    fake_devices_start();
    bind(map_gsi(20));
    CHECK(!fake.pins[20].masked && fake.pins[20].level && fake.pins[20].active_low);
    irq_handle(fake.pins[20].vector);
    CHECK(fake.pins[20].masked && fake.events == 1 && fake.eois == 1);
    CHECK_EQ(PHYSDEV(eoi, physdev_eoi, 20), 0);
    CHECK(!fake.pins[20].masked);

    /* A late EOI does not unmask a pin that nobody listens to. */
    irq_handle(fake.pins[20].vector);
    arch_pirq_unbind(&domain, 20);
    CHECK_EQ(PHYSDEV(eoi, physdev_eoi, 20), 0);
    CHECK(fake.pins[20].masked);
}

TEST(eoi_map_and_status_query_agree)
{
    fake_devices_start();
    fake.eoi_map[0] = ~0UL;
    CHECK_EQ(PHYSDEV(setup_gsi, physdev_setup_gsi, 10, 1, 0), 0);
    CHECK_EQ(PHYSDEV(pirq_eoi_gmfn_v2, physdev_pirq_eoi_gmfn, 0), 0);
    CHECK_EQ(PHYSDEV(setup_gsi, physdev_setup_gsi, 16, 0, 0), 0);
    CHECK_EQ(map_msi(0, 0), 24);
    CHECK_EQ(fake.eoi_map[0], 0xfe0400);
    for (unsigned int pirq = 0; pirq <= 24; pirq++) {
        struct physdev_irq_status_query query = { .irq = pirq };

        CHECK_EQ(platform_physdev_op(&vcpu, PHYSDEVOP_irq_status_query, (gva_t)&query), 0);
        CHECK_EQ(query.flags, bitmap_test(fake.eoi_map, pirq));
    }
}

TEST(uart_interrupt_stays_the_hypervisors)
{
    fake_devices_start();
    CHECK_EQ(arch_pirq_bind(&domain, map_gsi(FAKE_UART_IRQ), PORT, &vcpu), -XEN_EBUSY);
    CHECK_EQ(PHYSDEV(setup_gsi, physdev_setup_gsi, FAKE_UART_IRQ, 1, 1), -XEN_EEXIST);
    CHECK(!fake.pins[FAKE_UART_IRQ].masked);
    irq_handle(fake.pins[FAKE_UART_IRQ].vector);
    CHECK(fake.uart_interrupts == 1 && fake.events == 0);
}

TEST(msi_is_unmasked_only_while_bound)
{
    const uint32_t *msi = &fake.config[FAKE_MSI / 4];

    fake_devices_start();

    long pirq = map_msi(0, 0);

    CHECK_EQ(msi[4], 1);
    bind(pirq);
    CHECK_EQ(msi[4], 0);
    raise_message(msi[1], msi[3]);
    CHECK_EQ(PHYSDEV(unmap_pirq, physdev_unmap_pirq, DOMID_SELF, pirq), -XEN_EBUSY);
    arch_pirq_unbind(&domain, pirq);
    CHECK_EQ(PHYSDEV(unmap_pirq, physdev_unmap_pirq, DOMID_SELF, pirq), 0);
    raise_message(msi[1], msi[3]);
    CHECK(msi[4] == 1 && fake.events == 1 && fake.eois == 2);
}

TEST(vectors_spill_to_other_cpus_and_skip_int80)
{
    unsigned int mapped = 0;
    long pirq;

    fake_devices_start();
    for (; (pirq = map_msi(FAKE_BAR, mapped)) >= 0; mapped++) {
        bind(pirq);
        CHECK(fake.msix_table[mapped][2] != VECTOR_INT80);
        CHECK(fake.msix_table[mapped][2] < VECTOR_TIMER);
        raise_entry(mapped);
    }
    CHECK_EQ(pirq, -XEN_ENOSPC);
    CHECK_EQ(mapped, 2 * 143);
    for (unsigned int entry = 0; entry < mapped; entry++)
        CHECK_EQ(irqs[gsi_count + entry]->count, 1);
}

TEST(interrupt_follows_its_vcpu_and_leaves_an_offline_cpu)
{
    fake_devices_start();
    bind(map_msi(FAKE_BAR, 3));
    fake.vcpu_cpu = 1;
    for (unsigned int i = 0; i < 10; i++)
        raise_entry(3);
    CHECK(fake.cpu == 1 && fake.events == 10);

    bitmap_clear(online_cpus.bits, 1);
    irq_leave_cpu(1);
    CHECK_EQ(fake.events, 11);
    for (unsigned int i = 0; i < 10; i++)
        raise_entry(3);
    CHECK(fake.cpu == 0 && fake.events == 21);
}

TEST(reset_device_gets_its_messages_back)
{
    fake_devices_start();
    bind(map_msi(FAKE_BAR, 0));
    fake.msix_table[0][0] = 0;
    fake.msix_table[0][3] = 1;
    CHECK_EQ(PHYSDEV(restore_msi_ext, physdev_pci_device, 0, FAKE_BDF >> 8, FAKE_BDF & 0xff), 0);
    raise_entry(0);
    CHECK_EQ(fake.events, 1);
}

TEST(bad_interrupt_requests_are_refused)
{
    fake_devices_start();
    CHECK_EQ(map_gsi(24), -XEN_EINVAL);
    CHECK_EQ(map_gsi(-1), -XEN_EINVAL);
    CHECK_EQ(map_msi(FAKE_BAR, FAKE_ENTRIES), -XEN_EINVAL);
    CHECK_EQ(map_msi(FAKE_BAR + PAGE_SIZE, 0), -XEN_EINVAL);
    CHECK_EQ(map((struct physdev_map_pirq){ .type = MAP_PIRQ_TYPE_MSI }), -XEN_ENODEV);
    CHECK_EQ(map((struct physdev_map_pirq){ .domid = 5 }), -XEN_EOPNOTSUPP);
    CHECK(logged("PCI passthrough is not supported"));
    CHECK_EQ(arch_pirq_bind(&domain, 20, PORT, &vcpu), -XEN_EINVAL);
    CHECK_EQ(PHYSDEV(eoi, physdev_eoi, UINT32_MAX), -XEN_EINVAL);

    /* Without a BAR of its own to check against, a table still cannot lie in RAM. */
    fake.config[4] = 0;
    CHECK_EQ(map_msi(16, 0), -XEN_EINVAL);
    CHECK_EQ(map_msi(FAKE_BAR, 0), 24);
    CHECK_EQ(map_msi(FAKE_BAR, 0), -XEN_EEXIST);
    CHECK_EQ(map_msi(0, 0), -XEN_EEXIST);
}

TEST(guests_reach_no_interrupt_and_no_port)
{
    fake_devices_start();
    CHECK_EQ(map_gsi(20), 20);
    domain.controls_domains = domain.owns_hardware = false;
    for (unsigned int command = 0; command < 64; command++) {
        long result = platform_physdev_op(&vcpu, command, 0);

        CHECK(result == -XEN_EPERM || result == -XEN_ENOSYS);
    }
    CHECK_EQ(arch_pirq_bind(&domain, 20, PORT, &vcpu), -XEN_EPERM);
    write_config(0x10, 0);
    CHECK_EQ(platform_port_read(&domain, 0x71, 2), 0xffff);
    CHECK(fake.config[4] == FAKE_BAR && fake.other_ports == 0);
}

TEST(dom0_reaches_neither_the_uart_nor_the_8259s)
{
    static const uint16_t withheld[] = { 0x20, 0x21, 0x3d, 0xa1, FAKE_UART_PORT + 7 };

    for (unsigned int i = 0; i < ARRAY_SIZE(withheld); i++) {
        platform_port_write(&domain, withheld[i], 1, 0);
        CHECK_EQ(platform_port_read(&domain, withheld[i], 1), 0xff);
    }
    platform_port_write(&domain, FAKE_UART_PORT - 1, 2, 0);
    CHECK_EQ(fake.other_ports, 0);
    platform_port_write(&domain, 0x2e, 1, 0);
    platform_port_write(&domain, 0xb2, 1, 0);
    CHECK_EQ(fake.other_ports, 2);
}

TEST(dom0_keeps_its_pci_address_across_the_hypervisors_accesses)
{
    fake_devices_start();
    write_config(0x80, 0x1234);
    CHECK_EQ(map_msi(0, 0), 24);
    CHECK_EQ(platform_port_read(&domain, PCI_DATA_PORT + 1, 1), 0x12);
}

TEST(msix_table_is_read_only_wherever_its_bar_goes)
{
    fake_devices_start();
    CHECK_EQ(PHYSDEV(pci_device_add, physdev_pci_device, 0, FAKE_BDF >> 8, FAKE_BDF & 0xff), 0);
    for (int frame = -1; frame <= 2; frame++)
        CHECK_EQ(iomem_access_of(TABLE_FRAME + frame),
                 frame == 0 || frame == 1 ? IOMEM_READ_ONLY : IOMEM_WRITABLE);

    write_config(0x10, FAKE_BAR + MIB(1));
    CHECK_EQ(iomem_access_of(TABLE_FRAME), IOMEM_WRITABLE);
    CHECK_EQ(iomem_access_of(TABLE_FRAME + 256), IOMEM_READ_ONLY);

    CHECK_EQ(PHYSDEV(pci_device_remove, physdev_pci_device, 0, FAKE_BDF >> 8, FAKE_BDF & 0xff), 0);
    CHECK_EQ(iomem_access_of(TABLE_FRAME + 256), IOMEM_WRITABLE);
}
