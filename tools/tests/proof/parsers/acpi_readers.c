/* The functions that read the bytes of one ACPI table, or of one entry. */
#include "acpi_sources.h"

/* acpi_root.c runs this one. What it writes is anything already. */
/*@ assigns \result \from complaint; ensures \result == \null || \result == complaint; */
static const char *insert_range(struct node_map *map, struct node_range range);

static uint32_t claimed_size;

static void *map_claimed_size(paddr_t address, size_t size)
{
    if (any || size > LARGEST_TABLE)
        return NULL;

    uint8_t *bytes = any_bytes(size);

    if (size >= HEADER_LENGTH + sizeof(claimed_size))
        *(uint32_t *)(bytes + HEADER_LENGTH) = claimed_size;
    return bytes;
}

static void *map_nothing(paddr_t address, size_t size)
{
    return NULL;
}

static void map_and_name(size_t size)
{
    claimed_size = size;

    struct acpi_table table = map_table(map_claimed_size, any);

    /*@ assert table.size == 0 || \valid_read(table.bytes + (0 .. table.size - 1)); */
    is_named(table, "APIC");
}

static void read_tables(size_t size)
{
    struct acpi_table table = any_table(size);
    size_t width = any_between(1, 8);

    acpi_register_field(table, any_between(0, UINT32_MAX));
    read_mcfg(table, &machine);
    find_s5(table, &machine);
    /*@ split width; */
    acpi_field(table, any, width);
}

static void check_counts(void)
{
    /*@ assert machine.cpu_count <= MAX_CPUS && machine.ioapic_count <= ACPI_MAX_IOAPICS; */
    /*@ assert found_nodes.map.count <= MAX_NODES; */
}

static void read_entries(size_t size)
{
    const struct srat_reader reader = { &machine, &found_nodes, any };

    read_madt_entry(any_table(size), &machine);
    read_entry(&reader, any_table(size));
    check_counts();
}

static void prove(void)
{
    const uint8_t *rsdp = any ? any_bytes(RSDP_V2_SIZE) : find_rsdp(map_exactly);

    if (rsdp && is_rsdp(rsdp))
        map_root(rsdp, map_nothing);
    for_sizes(0, LARGEST_TABLE, map_and_name);
    map_and_name(any_between(LARGEST_TABLE + 1, UINT32_MAX));
    fill_with_anything();
    for_sizes(0, LARGEST_TABLE, read_tables);
    for_sizes(2, LARGEST_ENTRY, read_entries);
}
