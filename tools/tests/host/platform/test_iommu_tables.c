/* The parsers of the DMAR and the IVRS. */
#include "drivers/iommu/iommu_tables.h"
#include "fuzz.h"
#include "platform/iommu_firmware.h"
#include "test.h"

#include <stdlib.h>
#include <string.h>

static struct iommu_layout layout;
static const struct acpi_info two_ioapics = {
    .ioapics = { { .id = 8 }, { .id = 9, .first_gsi = 24 } },
    .ioapic_count = 2,
};

/* From a copy of the exact size, so that the sanitizer sees any read beyond it. */
static void parse(bool is_dmar)
{
    struct acpi_table copy = { malloc(written_table.size), written_table.size };

    memcpy(copy.bytes, written_table.bytes, copy.size);
    memset(&layout, 0, sizeof(layout));
    (is_dmar ? dmar_parse : ivrs_parse)(copy, &layout);
    (is_dmar ? dmar_check_ioapics : ivrs_check_ioapics)(&layout, &two_ioapics);
    free(copy.bytes);
}

static void write_dmar(uint8_t flags)
{
    begin_table("DMAR", flags);
    add_drhd(UNIT_ADDRESS);
    ADD_ENTRY(1, 10, 0, 0, 0, 0, 2, 0, 0, 0);
    ADD_DMAR_IOAPIC(8);
    add_drhd(UNIT_ADDRESS + PAGE_SIZE);
    ADD_DMAR_IOAPIC(9);
}

static void write_ivrs(uint8_t south_bridge)
{
    begin_table("IVRS", 0);
    add_ivhd(0x10, UNIT_ADDRESS);
    ADD_IVRS_IOAPIC(8, 0x01);
    add_ivhd(0x40, UNIT_ADDRESS);
    ADD_ENTRY(0x03, 0x08, 0x00, 0, 0x04, 0xfe, 0xff, 0);
    ADD_ENTRY(0x43, 0x00, 0x03, 0, 0, 0xa4, 0x00, 0, 0x04, 0xff, 0x03, 0);
    ADD_ENTRY(0xf0, [21] = 2, 'a', 'b');
    ADD_ENTRY(0x42, 0x08, 0x05, 0, 0, 0x00, 0x05, 0);
    ADD_IVRS_IOAPIC(8, south_bridge);
    ADD_IVRS_IOAPIC(9, 0x01);
}

TEST(dmar_gives_its_units_and_its_wishes)
{
    write_dmar(DMAR_REMAPS | DMAR_DECLINES_X2APIC);
    parse(true);
    CHECK(!layout.obstacle && layout.declines_x2apic && layout.unit_count == 2);
    CHECK(layout.units[1].address == UNIT_ADDRESS + PAGE_SIZE && layout.units[1].frames == 1);

    write_dmar(0);
    parse(true);
    CHECK_STR(layout.obstacle, "the firmware does not offer it");
    CHECK_EQ(layout.unit_count, 2);
}

TEST(units_before_the_damage_are_still_listed)
{
    write_dmar(DMAR_REMAPS);
    written_table.size--;
    parse(true);
    CHECK_STR(layout.obstacle, "the firmware's table is damaged");
    CHECK_EQ(layout.unit_count, 1);
}

TEST(a_missing_ioapic_a_null_unit_or_too_many_units_forbid_remapping)
{
    begin_table("DMAR", DMAR_REMAPS);
    add_drhd(UNIT_ADDRESS);
    ADD_DMAR_IOAPIC(8);
    parse(true);
    CHECK_STR(layout.obstacle, "the firmware's table lacks an IO-APIC");

    write_dmar(DMAR_REMAPS);
    add_drhd(0);
    parse(true);
    CHECK_STR(layout.obstacle, "the firmware gives a unit no address");

    write_dmar(DMAR_REMAPS);
    for (unsigned int i = 0; i <= MAX_IOMMU_UNITS; i++)
        add_drhd(UNIT_ADDRESS + i * PAGE_SIZE);
    parse(true);
    CHECK_STR(layout.obstacle, "there are more than 128 units");
}

TEST(ivrs_is_read_in_its_newest_form_with_its_aliases)
{
    write_ivrs(0xa0);
    parse(false);
    CHECK(!layout.obstacle && layout.unit_count == 1 && layout.units[0].bdf == 2);
    CHECK_EQ(iommu_source_of(&layout, 0, 0x02ff), 0x02ff);
    CHECK_EQ(iommu_source_of(&layout, 0, 0x0300), 0x00a4);
    CHECK_EQ(iommu_source_of(&layout, 0, 0x03ff), 0x00a4);
    CHECK_EQ(iommu_source_of(&layout, 1, 0x03ff), 0x03ff);
    CHECK_EQ(iommu_source_of(&layout, 0, 0x0508), 0x0500);

    write_ivrs(0x00);
    parse(false);
    CHECK_STR(layout.obstacle, "the firmware's table misplaces the first IO-APIC");
}

void fuzz_run(void)
{
    bool is_dmar = choose(2);

    if (is_dmar)
        write_dmar(DMAR_REMAPS);
    else
        write_ivrs(0xa0);
    for (unsigned int count = choose(4); count; count--) {
        uint8_t entry[8];

        choose_bytes(entry, sizeof(entry));
        add_to_record(entry, sizeof(entry));
    }
    damage(written_table.bytes, written_table.size);
    if (rarely())
        written_table.size = 1 + choose(written_table.size);
    parse(is_dmar);

    CHECK(layout.obstacle || (layout.ioapics[8].listed && layout.ioapics[9].listed));
    for (unsigned int i = 0; i < layout.unit_count; i++)
        CHECK(layout.units[i].address && !PAGE_OFFSET(layout.units[i].address));
}

TEST(damaged_tables_are_read_within_their_bounds)
{
    fuzz_seeded(5000, 128);
}
