/*
 * Parses the DMAR and the IVRS. Each is a list of records, and a unit's record ends with a list of
 * the devices that it serves. No length is trusted. Regions that the firmware reserves for DMA are
 * passed over, since DMA is not translated.
 */
#include "drivers/iommu/iommu_tables.h"

#include "lib/string.h"

#define FIRST_RECORD  48
#define RECORD_HEADER 4
#define RECORD_LENGTH 2

#define DMAR_FLAGS           37
#define DMAR_REMAPS          0x1
#define DMAR_DECLINES_X2APIC 0x2

#define DRHD_TYPE    0
#define DRHD_ORDER   5
#define DRHD_SEGMENT 6
#define DRHD_ADDRESS 8
#define DRHD_SCOPES  16

#define SCOPE_HEADER    6
#define SCOPE_IOAPIC    3
#define SCOPE_IOAPIC_ID 4

/* A unit may be described in all three forms, each of which adds to the one before. */
#define IVHD_BASIC            0x10
#define IVHD_EXTENDED         0x11
#define IVHD_MIXED            0x40
#define IVHD_FLAGS            1
#define IVHD_BDF              4
#define IVHD_ADDRESS          8
#define IVHD_SEGMENT          16
#define IVHD_BASIC_ENTRIES    24
#define IVHD_EXTENDED_ENTRIES 40
#define IVHD_FRAMES           4

#define ENTRY_BDF         1
#define ENTRY_RANGE_END   0x04
#define ENTRY_ALIAS       0x42
#define ENTRY_ALIAS_RANGE 0x43
#define ENTRY_SPECIAL     0x48
#define ENTRY_FIRST_LONG  0x80 /* types from here on do not show their size */
#define ENTRY_NAMED       0xf0
#define ENTRY_HANDLE      4
#define ENTRY_SOURCE      5
#define ENTRY_VARIETY     7
#define VARIETY_IOAPIC    1
#define NAMED_UID_LENGTH  21

#define AMD_SOUTH_BRIDGE   0x00a0
#define HYGON_SOUTH_BRIDGE 0x0058

#define DAMAGED "the firmware's table is damaged"

static void object(struct iommu_layout *layout, const char *obstacle)
{
    if (!layout->obstacle)
        layout->obstacle = obstacle;
}

/* Cuts the next item from a list. False at its end, or if the item has an impossible size. */
static bool take(struct iommu_layout *layout, struct acpi_table *list, size_t size, size_t least,
                 struct acpi_table *item)
{
    if (!list->size)
        return false;
    if (size < least || size > list->size) {
        object(layout, DAMAGED);
        return false;
    }
    *item = (struct acpi_table){ list->bytes, size };
    *list = (struct acpi_table){ list->bytes + size, list->size - size };
    return true;
}

/* Cuts off the fixed part, and so leaves the list that follows it. */
static bool skip_header(struct iommu_layout *layout, struct acpi_table *table, size_t size)
{
    struct acpi_table header;

    return take(layout, table, size, size, &header);
}

static bool take_record(struct iommu_layout *layout, struct acpi_table *records,
                        struct acpi_table *record)
{
    return take(layout, records, acpi_field(*records, RECORD_LENGTH, 2), RECORD_HEADER, record);
}

static void add_unit(struct iommu_layout *layout, struct iommu_listed_unit unit)
{
    for (unsigned int i = 0; i < layout->unit_count; i++) {
        if (layout->units[i].address == unit.address)
            return;
    }
    if (!unit.address || PAGE_OFFSET(unit.address))
        object(layout, "the firmware gives a unit no address");
    else if (layout->unit_count == MAX_IOMMU_UNITS)
        object(layout, "there are more than 128 units");
    else
        layout->units[layout->unit_count++] = unit;
}

static void read_drhd(struct acpi_table record, struct iommu_layout *layout)
{
    struct acpi_table scopes = record, scope;

    if (!skip_header(layout, &scopes, DRHD_SCOPES))
        return;
    add_unit(layout, (struct iommu_listed_unit){
                         .address = acpi_field(record, DRHD_ADDRESS, 8),
                         .frames = BIT(acpi_field(record, DRHD_ORDER, 1) & 0xf),
                         .segment = acpi_field(record, DRHD_SEGMENT, 2),
                     });
    while (take(layout, &scopes, acpi_field(scopes, 1, 1), SCOPE_HEADER, &scope)) {
        if (scope.bytes[0] == SCOPE_IOAPIC)
            layout->ioapics[scope.bytes[SCOPE_IOAPIC_ID]].listed = true;
    }
}

void dmar_parse(struct acpi_table table, struct iommu_layout *layout)
{
    struct acpi_table records = table, record;
    unsigned int flags = acpi_field(records, DMAR_FLAGS, 1);

    if (!skip_header(layout, &records, FIRST_RECORD))
        return;
    while (take_record(layout, &records, &record)) {
        if (acpi_field(record, 0, 2) == DRHD_TYPE)
            read_drhd(record, layout);
    }
    if (!(flags & DMAR_REMAPS))
        object(layout, "the firmware does not offer it");
    layout->declines_x2apic = flags & DMAR_DECLINES_X2APIC;
}

static void add_alias(struct iommu_layout *layout, struct iommu_alias alias)
{
    for (unsigned int i = 0; i < layout->alias_count; i++) {
        if (!memcmp(&layout->aliases[i], &alias, sizeof(alias)))
            return;
    }
    if (layout->alias_count == MAX_IOMMU_ALIASES)
        object(layout, "more than 256 ranges of devices have aliases");
    else
        layout->aliases[layout->alias_count++] = alias;
}

/* 0 if it is not known. */
static size_t entry_size(struct acpi_table entries)
{
    unsigned int type = acpi_field(entries, 0, 1);

    if (type == ENTRY_NAMED)
        return NAMED_UID_LENGTH + 1 + acpi_field(entries, NAMED_UID_LENGTH, 1);
    return type < ENTRY_FIRST_LONG ? 4 << (type >> 6) : 0;
}

static void read_ivhd_entries(struct acpi_table entries, uint16_t segment,
                              struct iommu_layout *layout)
{
    struct acpi_table entry;

    while (take(layout, &entries, entry_size(entries), 4, &entry)) {
        uint16_t bdf = acpi_field(entry, ENTRY_BDF, 2), source = acpi_field(entry, ENTRY_SOURCE, 2);
        unsigned int type = entry.bytes[0];

        if (type == ENTRY_ALIAS) {
            add_alias(layout, (struct iommu_alias){ segment, bdf, bdf, source });
        } else if (type == ENTRY_ALIAS_RANGE && acpi_field(entries, 0, 1) == ENTRY_RANGE_END) {
            uint16_t last = acpi_field(entries, ENTRY_BDF, 2);

            add_alias(layout, (struct iommu_alias){ segment, bdf, last, source });
        } else if (type == ENTRY_ALIAS_RANGE) {
            object(layout, DAMAGED);
        } else if (type == ENTRY_SPECIAL && entry.bytes[ENTRY_VARIETY] == VARIETY_IOAPIC) {
            layout->ioapics[entry.bytes[ENTRY_HANDLE]] =
                (struct iommu_listed_ioapic){ true, segment, source };
        }
    }
}

static void read_ivhd(struct acpi_table record, size_t header_size, struct iommu_layout *layout)
{
    struct acpi_table entries = record;
    uint16_t segment = acpi_field(record, IVHD_SEGMENT, 2);

    if (!skip_header(layout, &entries, header_size))
        return;
    add_unit(layout, (struct iommu_listed_unit){
                         .address = acpi_field(record, IVHD_ADDRESS, 8),
                         .frames = IVHD_FRAMES,
                         .segment = segment,
                         .bdf = acpi_field(record, IVHD_BDF, 2),
                         .link_flags = record.bytes[IVHD_FLAGS],
                     });
    read_ivhd_entries(entries, segment, layout);
}

void ivrs_parse(struct acpi_table table, struct iommu_layout *layout)
{
    static const uint8_t forms[] = { IVHD_MIXED, IVHD_EXTENDED, IVHD_BASIC };

    /* Only the newest form counts, since that is the one which firmware is tested with. */
    for (unsigned int i = 0; i < ARRAY_SIZE(forms) && !layout->unit_count; i++) {
        size_t header_size = forms[i] == IVHD_BASIC ? IVHD_BASIC_ENTRIES : IVHD_EXTENDED_ENTRIES;
        struct acpi_table records = table, record;

        if (!skip_header(layout, &records, FIRST_RECORD))
            return;
        while (take_record(layout, &records, &record)) {
            if (record.bytes[0] == forms[i])
                read_ivhd(record, header_size, layout);
        }
    }
}

void dmar_check_ioapics(struct iommu_layout *layout, const struct acpi_info *machine)
{
    for (unsigned int i = 0; i < machine->ioapic_count; i++) {
        if (!layout->ioapics[machine->ioapics[i].id].listed)
            object(layout, "the firmware's table lacks an IO-APIC");
    }
}

/* Some firmware gives a wrong source id. That shows for the first IO-APIC, whose place is fixed. */
void ivrs_check_ioapics(struct iommu_layout *layout, const struct acpi_info *machine)
{
    dmar_check_ioapics(layout, machine);
    for (unsigned int i = 0; i < machine->ioapic_count; i++) {
        uint16_t source = layout->ioapics[machine->ioapics[i].id].source;

        if (!machine->ioapics[i].first_gsi && source != AMD_SOUTH_BRIDGE &&
            source != HYGON_SOUTH_BRIDGE)
            object(layout, "the firmware's table misplaces the first IO-APIC");
    }
}

uint16_t iommu_source_of(const struct iommu_layout *layout, uint16_t segment, uint16_t bdf)
{
    for (unsigned int i = layout->alias_count; i-- > 0;) {
        const struct iommu_alias *alias = &layout->aliases[i];

        if (alias->segment == segment && bdf >= alias->first && bdf <= alias->last)
            return alias->source;
    }
    return bdf;
}
