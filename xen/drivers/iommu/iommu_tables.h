/*
 * What the firmware says of its IOMMUs: in the DMAR table for Intel's VT-d, and in the IVRS for
 * AMD-Vi. A *unit* is one IOMMU, which stands between some of the devices and the CPUs. It knows a
 * device by its *source id*, which is mostly the PCI address.
 */
#pragma once

#include "drivers/acpi/acpi.h"

#define MAX_IOMMU_UNITS   128
#define MAX_IOMMU_ALIASES 256

struct iommu_listed_unit {
    paddr_t address;
    unsigned int frames;
    uint16_t segment;

    /* An AMD unit is itself a PCI function, and the firmware says how to set up its link. */
    uint16_t bdf;
    uint8_t link_flags;
};

struct iommu_listed_ioapic {
    bool listed;
    uint16_t segment, source; /* AMD's alone */
};

/* The functions from `first` to `last` lie behind a bridge, which speaks for them as `source`. */
struct iommu_alias {
    uint16_t segment, first, last, source;
};

struct iommu_layout {
    struct iommu_listed_unit units[MAX_IOMMU_UNITS];
    unsigned int unit_count;
    struct iommu_alias aliases[MAX_IOMMU_ALIASES];
    unsigned int alias_count;
    struct iommu_listed_ioapic ioapics[UINT8_MAX + 1]; /* by the id that the MADT gives */
    bool declines_x2apic;

    /* Why this table is no basis for remapping, or NULL. The units that it lists still exist. */
    const char *obstacle;
};

/* Each fills a zeroed *layout from a whole table, and reads nothing else. */
void dmar_parse(struct acpi_table table, struct iommu_layout *layout);
void ivrs_parse(struct acpi_table table, struct iommu_layout *layout);

/* Each sets the obstacle if the MADT has an IO-APIC whose interrupts remapping would lose. */
void dmar_check_ioapics(struct iommu_layout *layout, const struct acpi_info *machine);
void ivrs_check_ioapics(struct iommu_layout *layout, const struct acpi_info *machine);

uint16_t iommu_source_of(const struct iommu_layout *layout, uint16_t segment, uint16_t bdf);
