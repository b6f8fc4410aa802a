#include "platform/iommu_firmware.h"
#include "test.h"

#include <string.h>

static uint8_t bytes[KIB(8)];
static size_t record;

struct acpi_table written_table = { bytes, 0 };

void begin_table(const char *signature, uint8_t dmar_flags)
{
    memset(bytes, 0, sizeof(bytes));
    memcpy(bytes, signature, 4);
    bytes[37] = dmar_flags;
    written_table.size = 48;
}

void add_to_record(const uint8_t *more, size_t size)
{
    uint16_t length = written_table.size + size - record;

    CHECK(written_table.size + size <= sizeof(bytes));
    memcpy(bytes + written_table.size, more, size);
    memcpy(bytes + record + 2, &length, sizeof(length));
    written_table.size += size;
}

static void add_unit(uint8_t type, size_t size, uint8_t bdf, paddr_t address)
{
    uint8_t header[40] = { type, [4] = bdf };

    memcpy(header + 8, &address, sizeof(address));
    record = written_table.size;
    add_to_record(header, size);
}

void add_drhd(paddr_t address)
{
    add_unit(0, 16, 0, address);
}

void add_ivhd(uint8_t form, paddr_t address)
{
    add_unit(form, form == 0x10 ? 24 : 40, 2, address);
}
