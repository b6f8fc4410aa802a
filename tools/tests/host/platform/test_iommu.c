/* Taking over the IOMMUs, remapping with them, and the APIC mode that follows. */
#include "arch/x86/hw/hw.h"
#include "arch/x86/hw/lapic.h"
#include "arch/x86/platform/irq/irq.h"
#include "arch/x86/platform/platform.h"
#include "common/cpu.h"
#include "common/mem/device_memory.h"
#include "common/port/device_events.h"
#include "common/sched/sched.h"
#include "drivers/pci/pci.h"
#include "machine/cpu.h"
#include "machine/devices.h"
#include "machine/guest.h"
#include "machine/parts.h"
#include "platform/iommu_firmware.h"
#include "platform/iommu_models.h"
#include "test.h"

#include <string.h>

#define SOUTH_BRIDGE 0xa0
#define BRIDGE       0xa4
#define LEVEL_PIN    20

static struct destination (*remap)(uint16_t source, uint32_t address, uint32_t data);
static bool apic_is_locked;

WRAP(struct acpi_table, acpi_find_table, const struct acpi_info *info, const char *signature)
{
    return memcmp(written_table.bytes, signature, 4) ? real_acpi_find_table(info, signature)
                                                     : written_table;
}

WRAP(void *, space_map_device, paddr_t address, size_t size)
{
    static uint32_t xapic_page[PAGE_SIZE / 4];

    if (address == UNIT_ADDRESS)
        return unit_registers;
    return address == 0xfee00000 ? xapic_page : real_space_map_device(address, size);
}

/* These APICs can leave x2APIC mode, but only by being turned off. */
WRAP(bool, hw_try_write_msr, uint32_t index, uint64_t value)
{
    if (index != MSR_APIC_BASE || apic_is_locked)
        return real_hw_try_write_msr(index, value);
    if ((cpu_msr(index)->value & ~value & APIC_BASE_X2APIC) && (value & APIC_BASE_ENABLED))
        return false;
    cpu_msr(index)->value = value;
    return true;
}

WRAP(void, hw_write_msr, uint32_t index, uint64_t value)
{
    CHECK(wrapped_hw_try_write_msr(index, value));
}

static void add_vtd(uint8_t flags, bool has_x2apic)
{
    begin_table("DMAR", flags);
    add_drhd(UNIT_ADDRESS);
    ADD_DMAR_IOAPIC(0);
    vtd_plug_in(has_x2apic);
    remap = vtd_remap;
}

static void add_amd_vi(bool has_x2apic)
{
    begin_table("IVRS", 0);
    add_ivhd(0x11, UNIT_ADDRESS);
    ADD_IVRS_IOAPIC(0, SOUTH_BRIDGE);
    amd_vi_plug_in(has_x2apic);
    remap = amd_vi_remap;
}

static void boot(const char *options, unsigned int cpu_total)
{
    machine.has_ioapic = true;
    machine.command_line = options;
    machine_boot(cpu_total);
}

static bool all_in_x2apic_mode(bool expected)
{
    for (unsigned int cpu = cpu_count; cpu-- > 0;) {
        cpu_select(cpu);
        if (!!(hw_read_msr(MSR_APIC_BASE) & APIC_BASE_X2APIC) != expected)
            return false;
    }
    return true;
}

static struct irq *bind(int pirq)
{
    CHECK_EQ(arch_pirq_bind(dom0, pirq, 1, dom0->vcpus[0]), 0);
    return irqs[pirq];
}

static struct irq *bind_entry(unsigned int entry)
{
    int pirq = -1;

    CHECK_EQ(pirq_map_msi(0, PCI_FUNCTION, PCI_BAR_ADDRESS, entry, &pirq), 0);
    return bind(pirq);
}

static struct destination entry_goes_to(uint16_t source, unsigned int entry)
{
    return remap(source, devices.msix_table[entry][0], devices.msix_table[entry][2]);
}

static struct destination pin_goes_to(unsigned int pin)
{
    uint32_t low, high;

    CHECK_EQ(ioapic_read_register(IOAPIC_ADDRESS, 0x10 + 2 * pin, &low), 0);
    CHECK_EQ(ioapic_read_register(IOAPIC_ADDRESS, 0x11 + 2 * pin, &high), 0);
    return remap(SOUTH_BRIDGE, high >> 16 << 4 | (low >> 11 & 1) << 2, low & 0x7ff);
}

static void send(struct destination destination)
{
    apic_request(destination.apic_id, destination.vector);
    machine_run(0);
}

/* The last CPU has an APIC id above 255, and for VT-d an index with the top bit set. */
static void check_interrupts_follow_dom0_to_a_high_id(uint16_t source)
{
    const unsigned int last = 130;
    int pin = LEVEL_PIN;

    machine.frames = 16384;
    boot("", last + 1);
    CHECK(logged("interrupts are remapped") && all_in_x2apic_mode(true));
    CHECK_EQ(vcpu_override_pin(guest_start(0, 1)->vcpus[0], last), 0);
    machine_run(0);
    CHECK_EQ(pirq_map_gsi(LEVEL_PIN, &pin), 0);

    struct irq *level = bind(pin), *message = bind_entry(7);

    for (unsigned int i = 0; i < 6; i++) {
        send(entry_goes_to(source, 7));
        send(pin_goes_to(LEVEL_PIN));
        CHECK(ioapic_pin(LEVEL_PIN).masked);
        CHECK_EQ(pirq_eoi(LEVEL_PIN), 0);
    }
    CHECK(level->count == 6 && message->count == 6);
    CHECK_EQ(entry_goes_to(source, 7).apic_id, 260);
    CHECK_EQ(pin_goes_to(LEVEL_PIN).apic_id, 260);
}

TEST(vtd_reaches_high_ids)
{
    add_vtd(DMAR_REMAPS | DMAR_DECLINES_X2APIC, true);
    check_interrupts_follow_dom0_to_a_high_id(PCI_FUNCTION);
}

TEST(amd_vi_reaches_high_ids)
{
    add_amd_vi(true);
    check_interrupts_follow_dom0_to_a_high_id(PCI_FUNCTION);
}

TEST(amd_vi_serves_a_function_under_its_bridges_id)
{
    add_amd_vi(true);
    ADD_ENTRY(0x42, PCI_FUNCTION & 0xff, PCI_FUNCTION >> 8, 0, 0, BRIDGE, 0, 0);
    check_interrupts_follow_dom0_to_a_high_id(BRIDGE);
}

TEST(amd_vi_entries_are_given_back)
{
    add_amd_vi(true);
    boot("", 1);
    guest_start(0, 1);
    for (unsigned int i = 0; i < 600; i++) {
        struct irq *irq = bind_entry(0);

        CHECK_EQ(entry_goes_to(PCI_FUNCTION, 0).vector, irq->vector);
        arch_pirq_unbind(dom0, irq->pirq);
        CHECK_EQ(pirq_unmap(irq->pirq), 0);
        CHECK_EQ(entry_goes_to(PCI_FUNCTION, 0).vector, 0);
    }
}

static void check_remaps_in_xapic_mode(const char *options)
{
    const struct remap_entry none = { 0 };
    struct remap_entry entry = none;

    boot(options, 2);
    CHECK(logged("interrupts are remapped") && all_in_x2apic_mode(false));
    CHECK_EQ(iommu_claim_for_function(&entry, 0, PCI_FUNCTION), 0);

    struct interrupt_message message = iommu_route(&entry, 2, 0x61);
    struct destination destination = remap(PCI_FUNCTION, message.address, message.data);

    CHECK(destination.apic_id == 2 && destination.vector == 0x61);
}

TEST(vtd_without_wide_ids_means_xapic)
{
    add_vtd(DMAR_REMAPS, false);
    check_remaps_in_xapic_mode("");
}

TEST(amd_vi_without_wide_ids_means_xapic)
{
    add_amd_vi(false);
    check_remaps_in_xapic_mode("");
}

TEST(firmware_may_decline_x2apic)
{
    add_vtd(DMAR_REMAPS | DMAR_DECLINES_X2APIC, true);
    check_remaps_in_xapic_mode("");
}

TEST(the_option_may_decline_x2apic)
{
    add_amd_vi(true);
    check_remaps_in_xapic_mode("x2apic=0");
}

TEST(without_an_iommu_every_cpu_leaves_x2apic_mode)
{
    boot("", 2);
    CHECK(logged("CPUs: 2, in xAPIC mode") && all_in_x2apic_mode(false));
}

TEST(a_locked_apic_gets_remapping_against_all_wishes)
{
    apic_is_locked = true;
    add_vtd(DMAR_REMAPS | DMAR_DECLINES_X2APIC, true);
    boot("x2apic=0", 2);
    CHECK(iommu_remapping() == REMAPS_X2APIC && logged("\"x2apic=0\" is not honoured"));
}

TEST(a_locked_apic_without_remapping_is_reported)
{
    apic_is_locked = true;
    boot("", 2);
    CHECK(logged("locked in x2APIC mode, which needs an IOMMU") && all_in_x2apic_mode(true));
}

static void leave_vtd_running(void)
{
    add_vtd(DMAR_REMAPS, true);
    VTD_STATUS = BIT(31) | BIT(26) | BIT(25) | BIT(24) | BIT(23);
    VTD_PROTECTION = BIT(31) | BIT(0);
    UNIT64(0x80) = UNIT64(0x88) = 0x40;
}

TEST(vtd_is_taken_from_the_firmware_and_kept_from_dom0)
{
    leave_vtd_running();
    boot("", 1);
    CHECK(iommu_remapping() == REMAPS_X2APIC && logged("was translating DMA"));
    CHECK(VTD_STATUS == (BIT(26) | BIT(25) | BIT(24)) && !VTD_PROTECTION);
    CHECK_EQ(iomem_access_of(paddr_to_mfn(UNIT_ADDRESS)), IOMEM_DENIED);
    CHECK(!memcmp(written_table.bytes, "RMAD", 4));
}

TEST(vtd_is_stopped_even_if_it_is_not_to_be_used)
{
    leave_vtd_running();
    boot("iommu=off", 1);
    CHECK(!(VTD_STATUS & (BIT(31) | BIT(26) | BIT(25))) && !VTD_PROTECTION);
    CHECK(logged("not remapped: iommu=off is set") && all_in_x2apic_mode(false));
}

TEST(amd_vi_is_stopped_and_kept_from_dom0)
{
    add_amd_vi(true);
    AMD_CONTROL = BIT(0) | BIT(2) | BIT(12);
    UNIT64(0x20) = 0x100003;
    UNIT64(0x2020) = BIT(3) | BIT(4);
    boot("iommu=no-intremap", 1);
    CHECK(AMD_CONTROL == BIT(10) && !UNIT64(0x20) && !UNIT64(0x2020));
    CHECK_EQ(iomem_access_of(paddr_to_mfn(UNIT_ADDRESS + 3 * PAGE_SIZE)), IOMEM_DENIED);
    CHECK(!memcmp(written_table.bytes, "SRVI", 4));
}

TEST(dom0_cannot_configure_an_amd_unit)
{
    add_amd_vi(true);
    memcpy(written_table.bytes + 48 + 4, &(uint16_t){ PCI_FUNCTION }, 2);
    boot("", 1);
    guest_start(0, 1);
    platform_port_write(dom0, PCI_ADDRESS_PORT, 4, PCI_ADDRESS_ENABLE | PCI_FUNCTION << 8 | 0x80);
    platform_port_write(dom0, PCI_DATA_PORT, 4, 1);
    CHECK_EQ(devices.pci_config[0x80 / 4], 0);
}

static void ignore_pause(void)
{
}

TEST(a_unit_that_does_not_obey_means_xapic)
{
    add_vtd(DMAR_REMAPS, true);
    machine.on_pause = ignore_pause;
    boot("", 1);
    CHECK(logged("does not start its queue") && logged("not remapped: a unit does not obey"));
    CHECK(all_in_x2apic_mode(false));
}

static void check_refused(const char *options, const char *cause)
{
    CHECK(PANICS(boot(options, 1)));
    CHECK(strstr(panic_message, cause));
}

TEST(force_needs_an_iommu_whatever_else_the_list_holds)
{
    check_refused("iommu=typo,force", "the firmware lists no IOMMU");
}

TEST(force_needs_a_unit_that_obeys)
{
    add_amd_vi(true);
    machine.on_pause = ignore_pause;
    check_refused("iommu=required", "a unit does not obey");
}

TEST(force_does_not_yield_to_off)
{
    add_vtd(DMAR_REMAPS, true);
    check_refused("iommu=force iommu=off", "iommu=off is set");
}

TEST(force_with_a_strict_dom0_is_refused)
{
    add_vtd(DMAR_REMAPS, true);
    check_refused("iommu=force dom0-iommu=strict", "cannot be confined");
}

TEST(force_says_what_it_does_not_give)
{
    add_vtd(DMAR_REMAPS, true);
    boot("iommu=1,force,no-igfx,quarantine=scratch-page", 1);
    CHECK(logged("DMA is not translated") && logged("\"no-igfx\" has no effect"));
    CHECK(!logged("bad value"));
}
