/* dom0's interrupts, ports and device memory, through physdev_op. */
#include "arch/x86/hw/x86.h"
#include "arch/x86/platform/irq/irq.h"
#include "arch/x86/platform/platform.h"
#include "common/cpu.h"
#include "common/mem/device_memory.h"
#include "common/port/device_events.h"
#include "common/sched/sched.h"
#include "drivers/pci/pci.h"
#include "machine/devices.h"
#include "machine/guest.h"
#include "test.h"

#include <string.h>
#include <xen/physdev.h>

#define PORT        9
#define TABLE_FRAME ((PCI_BAR_ADDRESS >> PAGE_SHIFT) + 1)

static struct vcpu *caller;

/* What has reached the event code and the UART's driver, and the CPU that the last message named.
 */
static unsigned int events, uart_interrupts, messaged_cpu;

WRAP(void, event_send_port, struct domain *d, unsigned int port)
{
    CHECK_EQ(port, PORT);
    events++;
    real_event_send_port(d, port);
}

WRAP(void, uart_interrupt, void)
{
    uart_interrupts++;
    real_uart_interrupt();
}

static void start(void)
{
    machine.has_ioapic = machine.shares_test_memory = true;
    machine.command_line = "console=com1";
    machine_boot(2);
    caller = guest_start(0, 1)->vcpus[0];
    machine_run(0);
    fake_cpus[0].eois = fake_cpus[1].eois = 0;
}

static unsigned int eois(void)
{
    return fake_cpus[0].eois + fake_cpus[1].eois;
}

static unsigned int port_accesses(void)
{
    return devices.port_reads + devices.port_writes;
}

static long physdev_op(unsigned int command, void *argument)
{
    return HYPERCALL(caller, physdev_op, command, (unsigned long)argument);
}

#define PHYSDEV(command, type, ...) physdev_op(PHYSDEVOP_##command, &(struct type){ __VA_ARGS__ })

/* These give the pirq, or an error. */
static long map(struct physdev_map_pirq request)
{
    request.pirq = -1;

    long error = physdev_op(PHYSDEVOP_map_pirq, &request);

    return error ? error : request.pirq;
}

static long map_gsi(int gsi)
{
    return map((struct physdev_map_pirq){ .type = MAP_PIRQ_TYPE_GSI, .index = gsi });
}

static long map_msi(paddr_t bar, int entry)
{
    return map((struct physdev_map_pirq){ .type = MAP_PIRQ_TYPE_MSI_SEG,
                                          .bus = PCI_FUNCTION >> 8,
                                          .devfn = PCI_FUNCTION & 0xff,
                                          .entry_nr = entry,
                                          .table_base = bar });
}

static void bind(long pirq)
{
    CHECK_EQ(arch_pirq_bind(caller->domain, pirq, PORT, caller), 0);
}

static void raise_pin(unsigned int pin)
{
    ioapic_raise(pin);
    machine_run(0);
}

static void raise_message(uint32_t address, uint32_t vector)
{
    unsigned int apic_id = address >> 12 & 0xff;

    CHECK_EQ(address, 0xfee00000 | apic_id << 12);
    messaged_cpu = apic_id == cpu_apic_id(1);
    apic_request(apic_id, vector);
    machine_run(0);
}

static void raise_entry(unsigned int entry)
{
    CHECK_EQ(devices.msix_table[entry][3], 0);
    raise_message(devices.msix_table[entry][0], devices.msix_table[entry][2]);
}

static void write_config(unsigned int offset, uint32_t value)
{
    platform_port_write(caller->domain, PCI_ADDRESS_PORT, 4,
                        PCI_ADDRESS_ENABLE | PCI_FUNCTION << 8 | offset);
    platform_port_write(caller->domain, PCI_DATA_PORT, 4, value);
}

TEST(level_interrupt_stays_masked_until_its_eoi)
{
    start();
    bind(map_gsi(20));
    CHECK(!ioapic_pin(20).masked && ioapic_pin(20).level && ioapic_pin(20).active_low);
    raise_pin(20);
    CHECK(ioapic_pin(20).masked && events == 1 && eois() == 1);
    CHECK_EQ(PHYSDEV(eoi, physdev_eoi, 20), 0);
    CHECK(!ioapic_pin(20).masked);

    /* A late EOI does not unmask a pin that nobody listens to. */
    raise_pin(20);
    arch_pirq_unbind(caller->domain, 20);
    CHECK_EQ(PHYSDEV(eoi, physdev_eoi, 20), 0);
    CHECK(ioapic_pin(20).masked);
}

TEST(eoi_map_and_status_query_agree)
{
    start();

    mfn_t eoi_frame = guest_add_frame(dom0);
    unsigned long *eoi_map = mfn_to_virt(eoi_frame);

    eoi_map[0] = ~0UL;
    CHECK_EQ(PHYSDEV(setup_gsi, physdev_setup_gsi, 10, 1, 0), 0);
    CHECK_EQ(PHYSDEV(pirq_eoi_gmfn_v2, physdev_pirq_eoi_gmfn, mfn_number(eoi_frame)), 0);
    CHECK_EQ(PHYSDEV(setup_gsi, physdev_setup_gsi, 16, 0, 0), 0);
    CHECK_EQ(map_msi(0, 0), 24);
    CHECK_EQ(eoi_map[0], 0xfe0400);
    for (unsigned int pirq = 0; pirq <= 24; pirq++) {
        struct physdev_irq_status_query query = { .irq = pirq };

        CHECK_EQ(physdev_op(PHYSDEVOP_irq_status_query, &query), 0);
        CHECK_EQ(query.flags, bitmap_test(eoi_map, pirq));
    }
}

TEST(uart_interrupt_stays_the_hypervisors)
{
    start();
    CHECK_EQ(arch_pirq_bind(caller->domain, map_gsi(UART_IRQ), PORT, caller), -XEN_EBUSY);
    CHECK_EQ(PHYSDEV(setup_gsi, physdev_setup_gsi, UART_IRQ, 1, 1), -XEN_EEXIST);
    CHECK(!ioapic_pin(UART_IRQ).masked);
    raise_pin(UART_IRQ);
    CHECK(uart_interrupts == 1 && events == 0);
}

TEST(msi_is_unmasked_only_while_bound)
{
    const uint32_t *msi = &devices.pci_config[PCI_MSI_OFFSET / 4];

    start();

    long pirq = map_msi(0, 0);

    CHECK_EQ(msi[4], 1);
    bind(pirq);
    CHECK_EQ(msi[4], 0);
    raise_message(msi[1], msi[3]);
    CHECK_EQ(PHYSDEV(unmap_pirq, physdev_unmap_pirq, DOMID_SELF, pirq), -XEN_EBUSY);
    arch_pirq_unbind(caller->domain, pirq);
    CHECK_EQ(PHYSDEV(unmap_pirq, physdev_unmap_pirq, DOMID_SELF, pirq), 0);
    raise_message(msi[1], msi[3]);
    CHECK(msi[4] == 1 && events == 1 && eois() == 2);
}

TEST(vectors_spill_to_other_cpus_and_skip_int80)
{
    unsigned int mapped = 0;
    long pirq;

    start();
    for (; (pirq = map_msi(PCI_BAR_ADDRESS, mapped)) >= 0; mapped++) {
        bind(pirq);
        CHECK(devices.msix_table[mapped][2] != VECTOR_INT80);
        CHECK(devices.msix_table[mapped][2] < VECTOR_TIMER);
        raise_entry(mapped);
    }
    CHECK_EQ(pirq, -XEN_ENOSPC);
    CHECK_EQ(mapped, 2 * 143);
    for (unsigned int entry = 0; entry < mapped; entry++)
        CHECK_EQ(irqs[gsi_count + entry]->count, 1);
}

TEST(interrupt_follows_its_vcpu_and_leaves_an_offline_cpu)
{
    start();
    bind(map_msi(PCI_BAR_ADDRESS, 3));
    CHECK_EQ(vcpu_override_pin(caller, 1), 0);
    machine_run(0);
    for (unsigned int i = 0; i < 10; i++)
        raise_entry(3);
    CHECK(messaged_cpu == 1 && events == 10);

    bitmap_clear(online_cpus.bits, 1);
    irq_leave_cpu(1);
    CHECK_EQ(events, 11);
    for (unsigned int i = 0; i < 10; i++)
        raise_entry(3);
    CHECK(messaged_cpu == 0 && events == 21);
}

TEST(reset_device_gets_its_messages_back)
{
    start();
    bind(map_msi(PCI_BAR_ADDRESS, 0));
    devices.msix_table[0][0] = 0;
    devices.msix_table[0][3] = 1;
    CHECK_EQ(
        PHYSDEV(restore_msi_ext, physdev_pci_device, 0, PCI_FUNCTION >> 8, PCI_FUNCTION & 0xff), 0);
    raise_entry(0);
    CHECK_EQ(events, 1);
}

TEST(bad_interrupt_requests_are_refused)
{
    start();
    CHECK_EQ(map_gsi(24), -XEN_EINVAL);
    CHECK_EQ(map_gsi(-1), -XEN_EINVAL);
    CHECK_EQ(map_msi(PCI_BAR_ADDRESS, PCI_MSIX_ENTRIES), -XEN_EINVAL);
    CHECK_EQ(map_msi(PCI_BAR_ADDRESS + PAGE_SIZE, 0), -XEN_EINVAL);
    CHECK_EQ(map((struct physdev_map_pirq){ .type = MAP_PIRQ_TYPE_MSI }), -XEN_ENODEV);
    CHECK_EQ(map((struct physdev_map_pirq){ .domid = 5 }), -XEN_EOPNOTSUPP);
    CHECK(logged("PCI passthrough is not supported"));
    CHECK_EQ(arch_pirq_bind(caller->domain, 20, PORT, caller), -XEN_EINVAL);
    CHECK_EQ(PHYSDEV(eoi, physdev_eoi, UINT32_MAX), -XEN_EINVAL);

    /* Without a BAR of its own to check against, a table still cannot lie in RAM. */
    devices.pci_config[4] = 0;
    CHECK_EQ(map_msi(PCI_BAR_ADDRESS, 0), -XEN_EINVAL);
    CHECK_EQ(PHYSDEV(pci_device_add, physdev_pci_device_add, .bus = PCI_FUNCTION >> 8,
                     .devfn = PCI_FUNCTION & 0xff, .flags = XEN_PCI_DEV_VIRTFN,
                     .physfn = { PCI_FUNCTION >> 8, PCI_FUNCTION & 0xff }),
             0);
    CHECK_EQ(map_msi(IMAGE_FRAME * PAGE_SIZE, 0), -XEN_EINVAL);
    CHECK_EQ(map_msi(PCI_BAR_ADDRESS, 0), 24);
    CHECK_EQ(map_msi(PCI_BAR_ADDRESS, 0), -XEN_EEXIST);
    CHECK_EQ(map_msi(0, 0), -XEN_EEXIST);
}

TEST(guests_reach_no_interrupt_and_no_port)
{
    start();
    CHECK_EQ(map_gsi(20), 20);
    caller = guest_start(1, 1)->vcpus[0];
    for (unsigned int command = 0; command < 64; command++) {
        long result = physdev_op(command, NULL);

        /* These two say only which of the guest's own instructions trap to its kernel. */
        if (command != PHYSDEVOP_set_iopl && command != PHYSDEVOP_set_iobitmap)
            CHECK(result == -XEN_EPERM || result == -XEN_ENOSYS);
    }
    CHECK_EQ(arch_pirq_bind(caller->domain, 20, PORT, caller), -XEN_EPERM);
    devices.port_reads = devices.port_writes = 0;
    write_config(0x10, 0);
    CHECK_EQ(platform_port_read(caller->domain, 0x71, 2), 0xffff);
    CHECK(devices.pci_config[4] == PCI_BAR_ADDRESS && port_accesses() == 0);
}

TEST(dom0_reaches_neither_the_uart_nor_the_8259s)
{
    static const uint16_t withheld[] = { 0x20, 0x21, 0xa0, 0xa1, UART_PORT + 7 };

    start();
    devices.port_reads = devices.port_writes = 0;
    for (unsigned int i = 0; i < ARRAY_SIZE(withheld); i++) {
        platform_port_write(caller->domain, withheld[i], 1, 0);
        CHECK_EQ(platform_port_read(caller->domain, withheld[i], 1), 0xff);
    }
    CHECK_EQ(port_accesses(), 0);
    platform_port_write(caller->domain, UART_PORT - 1, 2, 0x1234);
    CHECK(devices.last_port == UART_PORT - 1 && devices.last_written == 0x34);
    platform_port_write(caller->domain, 0x2e, 1, 0);
    platform_port_write(caller->domain, 0xb2, 1, 0);
    CHECK_EQ(port_accesses(), 3);
}

TEST(dom0_keeps_its_pci_address_across_the_hypervisors_accesses)
{
    start();
    write_config(0x80, 0x1234);
    CHECK_EQ(map_msi(0, 0), 24);
    CHECK_EQ(platform_port_read(caller->domain, PCI_DATA_PORT + 1, 1), 0x12);
}

TEST(msix_page_stays_writable_for_the_registers_that_share_it)
{
    start();
    bind(map_msi(PCI_BAR_ADDRESS, 0));
    CHECK_EQ(iomem_access_of(as_mfn(TABLE_FRAME)), IOMEM_WRITABLE);
}

/* Changes a register so that the table is out of reach, uses an entry, and changes it back. */
static void check_table_is_left_alone(unsigned int offset, uint32_t value)
{
    uint32_t old_value = devices.pci_config[offset / 4], before[4];
    long pirq = map_msi(PCI_BAR_ADDRESS, 0);

    memcpy(before, devices.msix_table[0], sizeof(before));
    write_config(offset, value);
    bind(pirq);
    CHECK_EQ(vcpu_override_pin(caller, 1), 0);
    machine_run(0);
    for (unsigned int i = 0; i < 10; i++)
        raise_message(before[0], before[2]);
    CHECK(events == 10 && !memcmp(before, devices.msix_table[0], sizeof(before)));

    write_config(offset, old_value);
    for (unsigned int i = 0; i < 10; i++)
        raise_entry(0);
    CHECK(events == 20 && messaged_cpu == 1);
}

TEST(msix_table_waits_until_memory_is_decoded)
{
    start();
    check_table_is_left_alone(PCI_COMMAND, 0x100000);
    write_config(PCI_COMMAND, 0x100000);
    CHECK_EQ(map_msi(PCI_BAR_ADDRESS, 1), -XEN_ENXIO);
}

TEST(msix_table_waits_until_its_bar_is_back)
{
    start();
    check_table_is_left_alone(PCI_FIRST_BAR, PCI_BAR_ADDRESS + MIB(1));
}

TEST(msix_table_waits_until_the_function_wakes)
{
    start();
    devices.pci_config[0x34 / 4] = 0x70;
    devices.pci_config[0x70 / 4] = PCI_MSI_OFFSET << 8 | PCI_CAPABILITY_POWER;
    check_table_is_left_alone(0x74, 3);
}

TEST(a_pin_gives_its_vector_back)
{
    start();
    bind(map_gsi(20));

    unsigned int vector = ioapic_pin(20).vector;

    arch_pirq_unbind(caller->domain, 20);
    bind(map_gsi(21));
    CHECK_EQ(ioapic_pin(21).vector, vector);

    /* Only so does a pin forget an EOI that it was waiting for. */
    CHECK(ioapic_pin(20).masked && !ioapic_pin(20).level);
    bind(20);
    raise_pin(20);
    CHECK(irqs[20]->count == 1 && irqs[21]->count == 0);
}

static void fail_on_wait(void)
{
    CHECK(!"a lock was waited for");
}

TEST(an_interrupt_waits_for_no_other_and_for_no_set_up)
{
    start();
    bind(map_gsi(20));
    bind(map_msi(PCI_BAR_ADDRESS, 0));

    long other = map_msi(PCI_BAR_ADDRESS, 1);

    /* As if held by a CPU that is stuck. */
    irq_lock.next_ticket++;
    irqs[other]->lock.next_ticket++;
    machine.on_pause = fail_on_wait;
    raise_entry(0);
    raise_pin(20);
    CHECK_EQ(PHYSDEV(eoi, physdev_eoi, 20), 0);
    CHECK_EQ(events, 2);
}
