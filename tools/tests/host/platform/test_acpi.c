/* The ACPI parser, on tables laid out in a fake first MiB. */
#include <stdlib.h>
#include <string.h>

#include "drivers/acpi/acpi.h"
#include "machine/machine.h"
#include "fuzz.h"
#include "test.h"

enum {
    RSDP = 0xf0010,
    ROOT = 0x1000,
    FADT = 0x2000,
    DSDT = 0x3000,
    MADT = 0x4000,
    MCFG = 0x8000,
    HPET = 0x9000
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
    put(FADT + 64, 4, 0x604);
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

TEST(acpi_leaves_switching_off_to_uefi_on_reduced_hardware_with_no_sleep_register)
{
    put(FADT + 112, 4, BIT(20));
    finish_machine(2, 268);
    CHECK(parse(NULL) && !info.has_s5);
    put(FADT + 248, 8, 0x405);
    CHECK(parse(NULL) && info.has_s5);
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

static unsigned int runs_with_cpus;

static void add_random_entry(void)
{
    static const uint8_t kinds[][2] = { { 0, 8 }, { 1, 12 }, { 2, 10 }, { 9, 16 }, { 4, 6 } };
    uint8_t entry[16] = { 0 };

    memcpy(entry, CHOOSE_FROM(kinds), 2);
    choose_bytes(entry + 2, 3);
    entry[8] = choose(2);
    add_entry(entry, entry[1]);
}

static void list_table(size_t address, const char *signature, size_t size, unsigned int width)
{
    size_t root_size = memory[ROOT + 4];

    finish_table(address, signature, size);
    put(ROOT + root_size, width, address);
    finish_table(ROOT, "", root_size + width);
}

TEST(acpi_ends_configuration_space_before_the_apics)
{
    static const struct acpi_ecam listed[] = { { 0xf8000000, 0, 0, 255, 0 },
                                               { 0xf8000000, 1, 108, 255, 0 },
                                               { GIB(4), 2, 0, 255, 0 } };

    finish_machine(2, 244);
    memcpy(memory + MCFG + 44, listed, sizeof(listed));
    list_table(MCFG, "MCFG", 44 + sizeof(listed), 8);
    CHECK(parse(NULL));
    CHECK_EQ(info.ecam_count, 2);
    CHECK_EQ(info.ecams[0].last_bus, 107);
    CHECK_EQ(info.ecams[1].last_bus, 255);
}

static void add_table(size_t address, const char *signature, size_t size, unsigned int width)
{
    choose_bytes(memory + address + 44, size - 44);
    list_table(address, signature, size, width);
}

void fuzz_run(void)
{
    static const size_t tables[] = { RSDP, ROOT, FADT, DSDT, MADT, MCFG, HPET };
    unsigned int revision = 2 * choose(2);

    memset(memory, 0, HPET + PAGE_SIZE);
    memset(memory + RSDP, 0, PAGE_SIZE);
    madt_size = 44;
    for (unsigned int count = rarely() ? 2 * choose(256) : choose(8); count; count--)
        add_random_entry();
    finish_machine(revision, choose(2) ? 244 : choose(256));
    add_table(MCFG, "MCFG", 44 + choose(40), revision ? 8 : 4);
    add_table(HPET, "HPET", 56, revision ? 8 : 4);
    do {
        size_t table = CHOOSE_FROM(tables);

        damage(memory + table, choose(2) ? 64 : 256);
    } while (choose(2));

    parse(rarely() ? NULL : memory + RSDP);
    CHECK(info.cpu_count <= MAX_CPUS && info.ioapic_count <= ACPI_MAX_IOAPICS);
    CHECK(info.ecam_count <= ACPI_MAX_ECAMS);
    for (unsigned int i = 0; i < info.cpu_count; i++) {
        for (unsigned int earlier = 0; earlier < i; earlier++)
            CHECK(info.cpus[earlier].apic_id != info.cpus[i].apic_id);
    }
    runs_with_cpus += info.cpu_count > 0;
}

TEST(acpi_reads_damaged_tables_within_their_bounds)
{
    fuzz_seeded(3000, 200);
    CHECK(runs_with_cpus > 500);
}
