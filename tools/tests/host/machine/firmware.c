/* What a BIOS leaves for the hypervisor: ACPI's list of the CPUs, and the memory map. */
#include "arch/x86/platform/firmware/firmware.h"
#include "machine/parts.h"

#include <string.h>

#define RSDP_ADDRESS 0xe0000
#define RSDT_ADDRESS 0xe0100
#define MADT_ADDRESS 0xe0200

#define RSDP_CHECKSUM  8
#define RSDP_RSDT      16
#define RSDP_V1_SIZE   20
#define TABLE_LENGTH   4
#define TABLE_CHECKSUM 9
#define HEADER_SIZE    36
#define MADT_ENTRIES   44

struct madt_x2apic {
    uint8_t type, length;
    uint16_t reserved;
    uint32_t apic_id, enabled, acpi_id;
};

struct madt_ioapic {
    uint8_t type, length, id, reserved;
    uint32_t address, first_gsi;
};

static void put_word(paddr_t address, uint32_t value)
{
    memcpy(direct_map + address, &value, sizeof(value));
}

static void set_checksum(paddr_t address, size_t size, size_t checksum_offset)
{
    uint8_t *bytes = (uint8_t *)direct_map + address, sum = 0;

    for (size_t i = 0; i < size; i++)
        sum += bytes[i];
    bytes[checksum_offset] -= sum;
}

static void finish_table(paddr_t address, const char *name, uint32_t size)
{
    memcpy(direct_map + address, name, 4);
    put_word(address + TABLE_LENGTH, size);
    set_checksum(address, size, TABLE_CHECKSUM);
}

static void write_madt(unsigned int cpu_total)
{
    const struct madt_ioapic ioapic = { 1, sizeof(ioapic), .address = IOAPIC_ADDRESS };
    char *madt = direct_map + MADT_ADDRESS;
    uint32_t size = MADT_ENTRIES;

    for (unsigned int cpu = 0; cpu < cpu_total; cpu++) {
        const struct madt_x2apic entry = { 9, sizeof(entry), 0, cpu_apic_id(cpu), true, cpu };

        memcpy(madt + size, &entry, sizeof(entry));
        size += sizeof(entry);
    }
    if (machine.has_ioapic) {
        memcpy(madt + size, &ioapic, sizeof(ioapic));
        size += sizeof(ioapic);
    }
    finish_table(MADT_ADDRESS, "APIC", size);
}

static void list_ram(unsigned long first, unsigned long end)
{
    firmware.memory_map[firmware.memory_map_entries++] =
        (struct e820_entry){ first * PAGE_SIZE, (end - first) * PAGE_SIZE, E820_RAM };
}

void firmware_write_tables(unsigned int cpu_total)
{
    memset(direct_map, 0, MIB(1));
    write_madt(cpu_total);
    put_word(RSDT_ADDRESS + HEADER_SIZE, MADT_ADDRESS);
    finish_table(RSDT_ADDRESS, "RSDT", HEADER_SIZE + sizeof(uint32_t));
    memcpy(direct_map + RSDP_ADDRESS, "RSD PTR ", RSDP_CHECKSUM);
    put_word(RSDP_ADDRESS + RSDP_RSDT, RSDT_ADDRESS);
    set_checksum(RSDP_ADDRESS, RSDP_V1_SIZE, RSDP_CHECKSUM);

    list_ram(IMAGE_FRAME, FIRST_DEVICE_FRAME);
    list_ram(END_OF_DEVICE_FRAMES, machine.frames);
}
