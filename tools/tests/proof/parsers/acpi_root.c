/*
 * The rest of ACPI's parser, for tables of any size: the root, the FADT, the HPET's and the SLIT.
 * It reads only through the functions below, which the other two proofs run. Here a table's bytes
 * are out of reach, so a direct read is an alarm.
 */
#include "acpi_sources.h"

/*@ assigns \result \from address; ensures \result.bytes == \null; */
static struct acpi_table map_table(acpi_map_fn *map, paddr_t address);

/*@ assigns \result \from \nothing; ensures \result.bytes == \null; */
static struct acpi_table map_root(const uint8_t *rsdp, acpi_map_fn *map);

/*@ assigns \result \from table.size; ensures \result == 0 || \result == 1; */
static bool is_named(struct acpi_table table, const char *signature);

/*@ requires 1 <= size <= 8; assigns \result \from offset; */
uint64_t acpi_field(struct acpi_table table, size_t offset, size_t size);

/*@ requires offset <= UINT32_MAX; assigns \result \from offset; */
struct acpi_register acpi_register_field(struct acpi_table table, size_t offset);

/* What these write is anything already. */

/*@ assigns \nothing; */
static void find_s5(struct acpi_table dsdt, struct acpi_info *info);

/*@ assigns \nothing; */
static void read_madt(struct acpi_table madt, struct acpi_info *info);

/*@ assigns \nothing; */
static void read_mcfg(struct acpi_table mcfg, struct acpi_info *info);

/*@ assigns *reader->found \from srat.size;
    assigns \result \from complaint;
    ensures reader->found->map.count <= MAX_NODES;
    ensures \result == \null || \result == complaint;
*/
static const char *read_srat(const struct srat_reader *reader, struct acpi_table srat);

static void prove(void)
{
    fill_with_anything();
    acpi_read_tables(any ? any_bytes(RSDP_V2_SIZE) : NULL, map_exactly, &machine);
    insert_range(&found_nodes.map, (struct node_range){ any, any, any });
    /*@ assert found_nodes.map.range_count <= MAX_NODE_RANGES; */
    acpi_read_nodes(&machine, &found_nodes);
}
