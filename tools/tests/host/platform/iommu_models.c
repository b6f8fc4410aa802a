#include "platform/iommu_models.h"
#include "machine/machine.h"
#include "test.h"

#include <string.h>

#define ADDRESS_BITS 0x000ffffffffff000UL
#define BLOCKED      ((struct destination){ 0 })

uint64_t unit_registers[4 * PAGE_SIZE / 8];

/* Whether the unit may still hold entries of the firmware's. */
static bool remembers_firmware = true;

static uint64_t *memory_at(paddr_t address)
{
    CHECK(address < machine.frames * PAGE_SIZE);
    return (uint64_t *)(direct_map + address);
}

/* VT-d */

#define NO_COMMAND UINT32_MAX

static uint64_t vtd_table;

static void vtd_obey(uint32_t command)
{
    uint32_t lasting = BIT(31) | BIT(26) | BIT(25) | BIT(23);
    uint32_t changed = ((command ^ VTD_STATUS) & lasting) | (command & ~lasting);

    /* One thing at a time. */
    CHECK(!(changed & (changed - 1)));
    if (changed & command & BIT(25))
        CHECK(!remembers_firmware);
    if (changed & BIT(26))
        UNIT64(0x80) = 0;
    if (command & BIT(24)) {
        vtd_table = UNIT64(0xb8);
        remembers_firmware = true;
    }
    VTD_STATUS = command | (VTD_STATUS & BIT(24));
}

static void vtd_step(void)
{
    if (UNIT32(0x18) != NO_COMMAND)
        vtd_obey(UNIT32(0x18));
    UNIT32(0x18) = NO_COMMAND;

    for (; (VTD_STATUS & BIT(26)) && UNIT64(0x80) != UNIT64(0x88); UNIT64(0x80) += 16) {
        const uint64_t *request = memory_at((UNIT64(0x90) & ADDRESS_BITS) + UNIT64(0x80));

        if (request[0] == 4) {
            remembers_firmware = false;
        } else {
            CHECK_EQ((uint32_t)request[0], 0x25);
            *(uint32_t *)memory_at(request[1]) = request[0] >> 32;
        }
    }
}

void vtd_plug_in(bool has_x2apic)
{
    UNIT64(0x08) = BIT(5) | BIT(6);
    UNIT64(0x10) = BIT(1) | BIT(3) | (has_x2apic ? BIT(4) : 0);
    UNIT32(0x18) = NO_COMMAND;
    machine.on_pause = vtd_step;
}

struct destination vtd_remap(uint16_t source UNUSED, uint32_t address, uint32_t data)
{
    unsigned int index = (address >> 5 & 0x7fff) | (address & BIT(2)) << 13;

    index += address & BIT(3) ? data : 0;
    CHECK(VTD_STATUS & BIT(25));
    if (!(address & BIT(4)) || index >= 2U << (vtd_table & 0xf))
        return BLOCKED;

    uint64_t entry = memory_at(vtd_table & ADDRESS_BITS)[2UL * index];

    if ((entry & 0xffff) != 1)
        return BLOCKED;
    return (struct destination){ vtd_table & BIT(11) ? entry >> 32 : entry >> 40 & 0xff,
                                 entry >> 16 & 0xff };
}

/* AMD-Vi */

static struct {
    uint64_t device;
    struct destination *interrupts;
} caches[0x10000];

static void amd_vi_obey(const uint64_t *command)
{
    uint16_t source = command[0];

    switch (command[0] >> 60) {
    case 1:
        *memory_at(command[0] & 0x000ffffffffffff8) = command[1];
        break;
    case 2:
        caches[source].device = memory_at(UNIT64(0) & ADDRESS_BITS)[4UL * source + 2];
        remembers_firmware &= source != UINT16_MAX;
        break;
    case 5:
        if (caches[source].interrupts)
            memset(caches[source].interrupts, 0, 512 * sizeof(struct destination));
        break;
    default:
        CHECK(command[0] >> 60 == 8 && (UNIT64(0x30) & BIT(6)));
        remembers_firmware = false;
    }
}

static void amd_vi_step(void)
{
    bool runs = (AMD_CONTROL & BIT(0)) && (AMD_CONTROL & BIT(12));

    UNIT64(0x2020) = runs ? BIT(4) : 0;
    while (runs && UNIT64(0x2000) != UNIT64(0x2008)) {
        amd_vi_obey(memory_at((UNIT64(8) & ADDRESS_BITS) + UNIT64(0x2000)));
        UNIT64(0x2000) = (UNIT64(0x2000) + 16) % (16UL << (UNIT64(8) >> 56));
    }
}

void amd_vi_plug_in(bool has_x2apic)
{
    UNIT64(0x30) = has_x2apic ? BIT(2) | BIT(6) | BIT(7) : 0;
    machine.on_pause = amd_vi_step;
}

static struct destination amd_vi_read_entry(const uint64_t *table, unsigned int index)
{
    if (!(AMD_CONTROL & BIT(17))) {
        uint32_t entry = ((const uint32_t *)table)[index];

        return (entry & 0xff) == 1 ? (struct destination){ entry >> 8 & 0xff, entry >> 16 }
                                   : BLOCKED;
    }

    uint64_t low = table[2UL * index], high = table[2UL * index + 1];
    uint32_t apic_id = (low >> 8 & 0xffffff) | high >> 56 << 24;

    if ((low & 0xff) != 1)
        return BLOCKED;
    return (struct destination){ AMD_CONTROL & BIT(50) ? apic_id : apic_id & 0xff, high & 0xff };
}

struct destination amd_vi_remap(uint16_t source, uint32_t address UNUSED, uint32_t data)
{
    static struct destination spare[4][512];
    static unsigned int spares_used;
    uint64_t device = caches[source].device;

    CHECK((AMD_CONTROL & BIT(0)) && !remembers_firmware);
    if (!(device & 1) || (device >> 60 & 3) != 2 || data >= BIT(device >> 1 & 0xf))
        return BLOCKED;
    if (!caches[source].interrupts)
        caches[source].interrupts = spare[spares_used++];

    struct destination *cached = &caches[source].interrupts[data];

    if (!cached->vector)
        *cached = amd_vi_read_entry(memory_at(device & 0x000fffffffffffc0), data);
    return *cached;
}
