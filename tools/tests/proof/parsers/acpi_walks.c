/* The walks along the MADT and the SRAT give only such entries as acpi_readers.c tries. */
#include "acpi_sources.h"

/*@ requires 2 <= entry.size <= LARGEST_ENTRY && \valid_read(entry.bytes + (0 .. entry.size - 1));
    assigns \nothing;
*/
static void read_madt_entry(struct acpi_table entry, struct acpi_info *info);

/*@ requires 2 <= entry.size <= LARGEST_ENTRY && \valid_read(entry.bytes + (0 .. entry.size - 1));
    assigns \result \from complaint;
    ensures \result == \null || \result == complaint;
*/
static const char *read_entry(const struct srat_reader *reader, struct acpi_table entry);

static void walk(size_t size)
{
    struct acpi_table table = any_table(size);

    read_madt(table, NULL);
    read_srat(NULL, table);
}

static void prove(void)
{
    for_sizes(0, LARGEST_LIST, walk);
}
