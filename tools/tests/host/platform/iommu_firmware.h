/* Writes DMAR and IVRS tables, record by record. */
#pragma once

#include "drivers/acpi/acpi.h"

#define UNIT_ADDRESS 0xfed90000UL

#define DMAR_REMAPS          1
#define DMAR_DECLINES_X2APIC 2

extern struct acpi_table written_table;

void begin_table(const char *signature, uint8_t dmar_flags);
void add_drhd(paddr_t address);
void add_ivhd(uint8_t form, paddr_t address);

/* Adds to the latest record. */
void add_to_record(const uint8_t *bytes, size_t size);
#define ADD_ENTRY(...)                                                                             \
    add_to_record((const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

#define ADD_DMAR_IOAPIC(id)         ADD_ENTRY(3, 8, 0, 0, id, 0xf0, 0x1f, 0)
#define ADD_IVRS_IOAPIC(id, source) ADD_ENTRY(0x48, 0, 0, 0, id, source, 0, 1)
