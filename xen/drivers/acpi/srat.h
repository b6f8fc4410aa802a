/* The machine's nodes, as the SRAT and the SLIT describe them. */
#pragma once

#include "common/mem/nodes/nodes.h"
#include "drivers/acpi/acpi.h"

struct acpi_nodes {
    struct node_map map;
    uint8_t cpu_nodes[MAX_CPUS]; /* for each of acpi_info's CPUs, or NO_NODE */
};

/*
 * Nodes are numbered in the order in which the SRAT first names them, as on Xen. Returns false if
 * that table is missing, names no memory or is unusable, and logs the last.
 */
bool acpi_read_nodes(const struct acpi_info *info, struct acpi_nodes *found);
