/* What the hypervisor needs from ACPI's static tables. AML is dom0's business. */
#pragma once

#include "lib/types.h"

#define ACPI_MAX_IOAPICS  32
#define ACPI_MAX_ECAMS    64
#define ACPI_MAX_TABLES   256
#define ACPI_FIXED_BLOCKS 9
#define ACPI_HEADER_SIZE  36
#define ISA_IRQS          16

#define ACPI_SPACE_MEMORY 0
#define ACPI_SPACE_PORT   1
#define ACPI_SPACE_PCI    2

/* A table with its header, or one entry of a table. A write changes what dom0 will read. */
struct acpi_table {
    uint8_t *bytes;
    size_t size; /* 0 if the table is missing */
};

/* ACPI's Generic Address Structure. An address of zero means that there is no such register. */
struct acpi_register {
    uint8_t space, bit_width, bit_offset, access_size;
    uint64_t address;
} PACKED;

struct acpi_ports {
    uint16_t first, count;
};

struct acpi_cpu {
    uint32_t apic_id, acpi_id;
};

struct acpi_ioapic {
    paddr_t address;
    uint32_t first_gsi;
    uint8_t id;
};

struct acpi_isa_irq {
    uint32_t gsi;
    bool level, active_low;
};

/* One range of memory-mapped PCI configuration space, as the MCFG lays it out. */
struct acpi_ecam {
    uint64_t address; /* of bus 0, even if that is not in the range */
    uint16_t segment;
    uint8_t first_bus, last_bus;
    uint32_t reserved;
};

struct acpi_info {
    /* All that the root table lists. */
    struct acpi_table tables[ACPI_MAX_TABLES];
    unsigned int table_count;

    /* MADT. The CPUs are the enabled ones, each once, in the table's order. */
    struct acpi_cpu cpus[MAX_CPUS];
    unsigned int cpu_count, cpus_dropped;
    struct acpi_ioapic ioapics[ACPI_MAX_IOAPICS];
    unsigned int ioapic_count;
    struct acpi_isa_irq isa_irqs[ISA_IRQS];

    /* FADT, and the DSDT's _S5 object. */
    struct acpi_register pm_timer, pm1_control[2], sleep_control, reset;
    struct acpi_ports fixed_ports[ACPI_FIXED_BLOCKS]; /* what dom0 needs to run ACPI */
    uint8_t reset_value;
    uint8_t rtc_century_index;
    bool has_s5;
    uint8_t s5_types[2];

    paddr_t hpet;
    struct acpi_ecam ecams[ACPI_MAX_ECAMS];
    unsigned int ecam_count;
};

/* Makes a range of machine memory readable, or gives NULL. */
typedef void *acpi_map_fn(paddr_t address, size_t size);

/*
 * Fills a zeroed *info. `rsdp` is the boot loader's copy, or NULL to search the BIOS's areas.
 * Returns false if there are no tables; the ISA interrupts then have their defaults.
 */
bool acpi_read_tables(const void *rsdp, acpi_map_fn *map, struct acpi_info *info);

/* The first table with this signature. */
struct acpi_table acpi_find_table(const struct acpi_info *info, const char *signature);

/* Whether the FADT says that one of ACPI's own registers is at this port. */
bool acpi_names_port(const struct acpi_info *info, unsigned int port);

/* A number of up to 8 bytes, which reads as zero unless it lies wholly in the table. */
uint64_t acpi_field(struct acpi_table table, size_t offset, size_t size);
struct acpi_register acpi_register_field(struct acpi_table table, size_t offset);
