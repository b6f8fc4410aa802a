/* For acpi.c. */
#pragma once

#include "drivers/acpi/acpi.h"

paddr_t fadt_dsdt_address(struct acpi_table fadt);
void fadt_read(struct acpi_table fadt, struct acpi_table dsdt, struct acpi_info *info);
