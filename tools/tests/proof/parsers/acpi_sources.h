/* What the three proofs about ACPI share. */
#pragma once

#include "inputs.h"

#include "common/mem/nodes/nodes.c"
#include "drivers/acpi/acpi.c"
#include "drivers/acpi/fadt.c"
#define add_cpu add_cpu_to_node /* both files have one */
#include "drivers/acpi/srat.c"

#define LARGEST_TABLE 64
#define LARGEST_LIST  96 /* an MADT or an SRAT */
#define LARGEST_ENTRY (LARGEST_LIST - MADT_ENTRIES)

static const char *const complaint = "is damaged";

static struct acpi_info machine;
static struct acpi_nodes found_nodes;

/* Whatever earlier entries may have left. */
static void fill_with_anything(void)
{
    make_any(machine.cpus);
    make_any(machine.ioapics);
    make_any(machine.isa_irqs);
    make_any(found_nodes);
    machine.cpus_dropped = any;
    machine.cpu_count = any_between(0, MAX_CPUS);
    machine.ioapic_count = any_between(0, ACPI_MAX_IOAPICS);
    machine.ecam_count = any_between(0, ACPI_MAX_ECAMS);
    found_nodes.map.count = any_between(0, MAX_NODES);
    found_nodes.map.range_count = any_between(0, MAX_NODE_RANGES);
}

static struct acpi_table any_table(size_t size)
{
    return (struct acpi_table){ size ? any_bytes(size) : NULL, size };
}

static void *map_exactly(paddr_t address, size_t size)
{
    return any ? any_bytes(size) : NULL;
}
