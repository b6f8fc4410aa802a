/* Gives the fake machine an SRAT and a SLIT. */
#pragma once

#include "drivers/acpi/acpi.h"

/* What the next boot finds, if they are not empty. */
extern struct acpi_table srat, slit;

void srat_add_cpu(uint32_t apic_id, uint32_t domain);

/* Gives the entry, for a test that spoils it. */
uint8_t *srat_add_memory(unsigned long first_frame, unsigned long end_frame, uint32_t domain);
void slit_write(unsigned int count, const uint8_t *matrix);
