/* Writes the tables, and adds them to those of the fake machine's BIOS. */
#include "numa/numa_firmware.h"
#include "machine/parts.h"

#include <string.h>

#define RSDT_ADDRESS 0xe0100
#define SRAT_ADDRESS 0xe4000
#define SLIT_ADDRESS 0xec000

static uint8_t srat_bytes[KIB(16)] = { 'S', 'R', 'A', 'T', [8] = 3 };
static uint8_t slit_bytes[KIB(1)] = "SLIT";

struct acpi_table srat = { srat_bytes, 0 }, slit = { slit_bytes, 0 };

static void put(uint8_t *bytes, size_t offset, size_t size, uint64_t value)
{
    memcpy(bytes + offset, &value, size);
}

static uint8_t *add_entry(uint8_t type, uint8_t size)
{
    uint8_t *entry = srat_bytes + MAX(srat.size, 48UL);

    srat.size = entry + size - srat_bytes;
    memset(entry, 0, size);
    entry[0] = type;
    entry[1] = size;
    return entry;
}

/* Both forms are used, as on a host with ids above 254. */
void srat_add_cpu(uint32_t apic_id, uint32_t domain)
{
    bool x2apic = apic_id >= 6;
    uint8_t *entry = x2apic ? add_entry(2, 24) : add_entry(0, 16);

    put(entry, x2apic ? 8 : 3, x2apic ? 4 : 1, apic_id);
    put(entry, x2apic ? 12 : 4, 4, 1);
    put(entry, x2apic ? 4 : 2, x2apic ? 4 : 1, domain);
    if (!x2apic)
        put(entry, 9, 3, domain >> 8);
}

uint8_t *srat_add_memory(unsigned long first_frame, unsigned long end_frame, uint32_t domain)
{
    uint8_t *entry = add_entry(1, 40);

    put(entry, 2, 4, domain);
    put(entry, 8, 8, first_frame * PAGE_SIZE);
    put(entry, 16, 8, (end_frame - first_frame) * PAGE_SIZE);
    put(entry, 28, 4, 1);
    return entry;
}

void slit_write(unsigned int count, const uint8_t *matrix)
{
    size_t size = (size_t)count * count;

    put(slit_bytes, 36, 8, count);
    memcpy(slit_bytes + 44, matrix, size);
    slit.size = 44 + size;
}

static void seal(uint8_t *table, size_t size)
{
    uint8_t sum = 0;

    put(table, 4, 4, size);
    for (size_t i = 0; i < size; i++)
        sum += table[i];
    table[9] -= sum;
}

static void install(struct acpi_table table, paddr_t address)
{
    uint8_t *rsdt = (uint8_t *)direct_map + RSDT_ADDRESS;

    if (!table.size)
        return;
    seal(memcpy(direct_map + address, table.bytes, table.size), table.size);
    put(rsdt, rsdt[4], 4, address);
    seal(rsdt, rsdt[4] + 4);
}

WRAP(void, firmware_write_tables, unsigned int cpu_total)
{
    real_firmware_write_tables(cpu_total);
    install(srat, SRAT_ADDRESS);
    install(slit, SLIT_ADDRESS);
}
