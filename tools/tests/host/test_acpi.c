/* The ACPI parser, on tables laid out in a fake first MiB. */
#include <stdlib.h>
#include <string.h>

#include "drivers/acpi.h"
#include "quiet_log.h"
#include "test.h"

enum {
    RSDP = 0xf0010,
    ROOT = 0x1000,
    FADT = 0x2000,
    DSDT = 0x3000,
    MADT = 0x4000
};

static uint8_t memory[MIB(1)];
static struct acpi_info info;
static size_t madt_size = 44;

/* Each mapping is a copy of its own, so that ASan sees a read past its end. */
static void *mappings[1024];
static unsigned int mapping_count;

static void *map(paddr_t address, size_t size)
{
    if (address > sizeof(memory) || size > sizeof(memory) - address)
        return NULL;
    CHECK(mapping_count < ARRAY_SIZE(mappings));
    mappings[mapping_count] = malloc(size);
    return memcpy(mappings[mapping_count++], memory + address, size);
}

static bool parse(const void *rsdp)
{
    memset(&info, 0, sizeof(info));

    bool found = acpi_read_tables(rsdp, map, &info);

    while (mapping_count)
        free(mappings[--mapping_count]);
    return found;
}

static void put(size_t address, size_t size, uint64_t value)
{
    memcpy(memory + address, &value, size);
}

static void put_text(size_t address, const char *text)
{
    for (; *text; text++)
        memory[address++] = *text;
}

static void fix_checksum(size_t address, size_t size, size_t place)
{
    for (size_t i = 0; i < size; i++)
        memory[address + place] -= i == place ? 0 : memory[address + i];
}

static void finish_table(size_t address, const char *signature, size_t size)
{
    put_text(address, signature);
    put(address + 4, 4, size);
    fix_checksum(address, size, 9);
}

static void add_entry(const uint8_t *entry, size_t size)
{
    memcpy(memory + MADT + madt_size, entry, size);
    madt_size += size;
}
#define ENTRY(...) add_entry((uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

static void add_x2apic(uint32_t id)
{
    ENTRY(9, 16, 0, 0, id, id >> 8, id >> 16, id >> 24, 1, 0, 0, 0, 77, 0, 0, 0);
}

static void finish_machine(unsigned int revision, size_t fadt_size)
{
    size_t width = revision ? 8 : 4;

    put_text(RSDP, "RSD PTR ");
    put(RSDP + 15, 1, revision);
    put(RSDP + (revision ? 24 : 16), width, ROOT);
    fix_checksum(RSDP, 20, 8);

    put(ROOT + 36, width, MADT);
    put(ROOT + 36 + width, width, FADT);
    finish_table(ROOT, revision ? "XSDT" : "RSDT", 36 + 2 * width);

    put(FADT + 40, 4, DSDT);
    put(FADT + 46, 2, 9);
    put(FADT + 76, 4, 0x608);
    put(FADT + 208, 1, ACPI_SPACE_PORT);
    put(FADT + 212, 8, 0x1808);
    finish_table(FADT, "FACP", fadt_size);

    put_text(DSDT + 40, "\x08_S5_\x12\x07\x04\x0a\x07\x01");
    finish_table(DSDT, "DSDT", 53);
    finish_table(MADT, "APIC", madt_size);
}

TEST(acpi_lists_each_enabled_cpu_once)
{
    ENTRY(0, 8, 1, 0, 1, 0, 0, 0);
    ENTRY(0, 8, 2, 6, 1, 0, 0, 0);
    ENTRY(0, 8, 3, 7, 0, 0, 0, 0);
    ENTRY(0, 8, 4, 0xff, 1, 0, 0, 0);
    add_x2apic(6);
    add_x2apic(0x12345678);
    finish_machine(2, 244);

    CHECK(parse(NULL));
    CHECK_EQ(info.cpu_count, 3);
    CHECK_EQ(info.cpus[1].apic_id, 6);
    CHECK_EQ(info.cpus[1].acpi_id, 2);
    CHECK_EQ(info.cpus[2].apic_id, 0x12345678);
    CHECK_EQ(info.cpus[2].acpi_id, 77);
    CHECK(!logged("ACPI"));
}

TEST(acpi_counts_cpus_beyond_the_limit)
{
    for (unsigned int id = 0; id < MAX_CPUS + 5; id++)
        add_x2apic(3 * id);
    finish_machine(2, 244);
    CHECK(parse(NULL));
    CHECK_EQ(info.cpu_count, MAX_CPUS);
    CHECK_EQ(info.cpus_dropped, 5);
}

TEST(acpi_overrides_change_only_what_they_state)
{
    ENTRY(2, 10, 0, 0, 2, 0, 0, 0, 0, 0);
    ENTRY(2, 10, 0, 9, 20, 0, 0, 0, 1, 0);
    ENTRY(2, 10, 0, 200, 5, 0, 0, 0, 15, 0);
    finish_machine(2, 244);

    CHECK(parse(NULL));
    CHECK(info.isa_irqs[0].gsi == 2 && !info.isa_irqs[0].level);
    CHECK(info.isa_irqs[9].gsi == 20 && info.isa_irqs[9].level && !info.isa_irqs[9].active_low);
    CHECK(info.isa_irqs[5].gsi == 5 && !info.isa_irqs[5].level);
}

TEST(acpi_prefers_extended_registers)
{
    finish_machine(2, 244);
    CHECK(parse(NULL));
    CHECK_EQ(info.pm_timer.address, 0x1808);
}

TEST(acpi_reads_a_first_revision_machine)
{
    finish_machine(0, 116);
    CHECK(parse(NULL));
    CHECK_EQ(info.pm_timer.address, 0x608);
    CHECK(info.has_s5 && info.s5_types[0] == 7 && info.s5_types[1] == 1);
}

TEST(acpi_needs_no_search_with_the_loaders_copy)
{
    uint8_t copy[36];

    finish_machine(2, 244);
    memcpy(copy, memory + RSDP, sizeof(copy));
    memory[RSDP + 8]++;
    CHECK(!parse(NULL));
    CHECK(parse(copy));
}

TEST(acpi_stops_at_an_entry_of_no_length)
{
    add_x2apic(1);
    ENTRY(0, 0);
    add_x2apic(2);
    finish_machine(2, 244);
    CHECK(parse(NULL));
    CHECK_EQ(info.cpu_count, 1);
    CHECK(logged("the MADT is damaged from byte 60"));
}

TEST(acpi_reads_damaged_tables_within_their_bounds)
{
    static const size_t tables[] = { ROOT, FADT, DSDT, MADT };
    unsigned int seed = 1, with_cpus = 0;

    add_x2apic(1);
    ENTRY(1, 12, 0, 0, 0, 0, 0xc0, 0xfe, 0, 0, 0, 0);
    ENTRY(2, 10, 0, 0, 2, 0, 0, 0, 0, 0);
    finish_machine(2, 244);
    for (unsigned int round = 0; round < 3000; round++) {
        uint8_t *byte = &memory[tables[rand_r(&seed) % 4] + rand_r(&seed) % madt_size];
        uint8_t original = *byte;

        *byte = rand_r(&seed);
        parse(memory + RSDP);
        with_cpus += info.cpu_count == 1;
        *byte = original;
    }
    CHECK(with_cpus > 2000 && with_cpus < 3000);
}
