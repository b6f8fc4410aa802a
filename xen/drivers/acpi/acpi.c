/*
 * Finds and parses ACPI's static tables. No length in them is trusted: a table is read only within
 * its own length, and a field beyond that reads as zero, as in an older revision.
 */
#include "drivers/acpi/acpi.h"

#include "common/console/console.h"
#include "drivers/acpi/fadt.h"
#include "lib/string.h"

#define EBDA_POINTER    0x40e
#define EBDA_SEARCHED   KIB(1)
#define BIOS_AREA_START 0xe0000
#define BIOS_AREA_SIZE  KIB(128)

#define RSDP_V1_SIZE  20
#define RSDP_V2_SIZE  36
#define RSDP_REVISION 15
#define RSDP_RSDT     16
#define RSDP_XSDT     24

#define HEADER_LENGTH  4
#define MAX_TABLE_SIZE MIB(16)

#define MADT_ENTRIES      44
#define MADT_LOCAL_APIC   0
#define MADT_IOAPIC       1
#define MADT_OVERRIDE     2
#define MADT_LOCAL_X2APIC 9
#define MADT_CPU_ENABLED  1

#define POLARITY_HIGH 1
#define POLARITY_LOW  3
#define TRIGGER_EDGE  1
#define TRIGGER_LEVEL 3

#define HPET_REGISTERS 40
#define MCFG_ENTRIES   44

/* From here to 4 GiB lie the APICs, the HPET and the firmware's flash. */
#define CHIPSET_AREA 0xfec00000

uint64_t acpi_field(struct acpi_table table, size_t offset, size_t size)
{
    uint64_t value = 0;

    if (offset <= table.size && size <= table.size - offset)
        memcpy(&value, table.bytes + offset, size);
    return value;
}

struct acpi_register acpi_register_field(struct acpi_table table, size_t offset)
{
    struct acpi_register value = { 0 };

    if (offset + sizeof(value) <= table.size)
        memcpy(&value, table.bytes + offset, sizeof(value));
    return value;
}

static bool sums_to_zero(const uint8_t *bytes, size_t size)
{
    uint8_t sum = 0;

    for (size_t i = 0; i < size; i++)
        sum += bytes[i];
    return sum == 0;
}

static struct acpi_table map_table(acpi_map_fn *map, paddr_t address)
{
    struct acpi_table missing = { 0 };
    struct acpi_table table = { address ? map(address, ACPI_HEADER_SIZE) : NULL, ACPI_HEADER_SIZE };

    if (!table.bytes)
        return missing;
    table.size = acpi_field(table, HEADER_LENGTH, 4);
    if (table.size < ACPI_HEADER_SIZE || table.size > MAX_TABLE_SIZE) {
        log_at(LOG_WARNING, "ACPI: the table at %#lx claims %lu bytes: ignored", address,
               table.size);
        return missing;
    }
    table.bytes = map(address, table.size);
    if (!table.bytes)
        return missing;

    /* Firmware ships good tables with bad checksums, and dom0 will use them too. */
    if (!sums_to_zero(table.bytes, table.size))
        log_at(LOG_WARNING, "ACPI: the table at %#lx has a bad checksum", address);
    return table;
}

static bool is_named(struct acpi_table table, const char *signature)
{
    return table.size && !memcmp(table.bytes, signature, 4);
}

static bool is_rsdp(const uint8_t *bytes)
{
    return !memcmp(bytes, "RSD PTR ", 8) && sums_to_zero(bytes, RSDP_V1_SIZE);
}

static const uint8_t *search_rsdp(acpi_map_fn *map, paddr_t start, size_t size)
{
    const uint8_t *area = map(start, size);

    for (size_t offset = 0; area && offset + RSDP_V2_SIZE <= size; offset += 16) {
        if (is_rsdp(area + offset))
            return area + offset;
    }
    return NULL;
}

static const uint8_t *find_rsdp(acpi_map_fn *map)
{
    const uint16_t *ebda_segment = map(EBDA_POINTER, sizeof(*ebda_segment));
    const uint8_t *rsdp = NULL;

    if (ebda_segment && *ebda_segment)
        rsdp = search_rsdp(map, (paddr_t)*ebda_segment << 4, EBDA_SEARCHED);
    return rsdp ? rsdp : search_rsdp(map, BIOS_AREA_START, BIOS_AREA_SIZE);
}

static void add_cpu(struct acpi_info *info, uint32_t apic_id, uint32_t acpi_id, uint32_t flags)
{
    if (!(flags & MADT_CPU_ENABLED))
        return;

    /* Some firmware lists each CPU both as an APIC and as an x2APIC. */
    for (unsigned int i = 0; i < info->cpu_count; i++) {
        if (info->cpus[i].apic_id == apic_id)
            return;
    }
    if (info->cpu_count < MAX_CPUS)
        info->cpus[info->cpu_count++] = (struct acpi_cpu){ apic_id, acpi_id };
    else
        info->cpus_dropped++;
}

static void add_ioapic(struct acpi_info *info, uint8_t id, paddr_t address, uint32_t first_gsi)
{
    if (info->ioapic_count < ACPI_MAX_IOAPICS)
        info->ioapics[info->ioapic_count++] = (struct acpi_ioapic){ address, first_gsi, id };
    else
        log_at(LOG_WARNING, "ACPI: only %u IO-APICs are used", ACPI_MAX_IOAPICS);
}

/* Flags that "conform to the bus" leave the interrupt's default alone. */
static void add_override(struct acpi_info *info, unsigned int irq, uint32_t gsi, unsigned int flags)
{
    unsigned int polarity = flags & 3, trigger = flags >> 2 & 3;

    if (irq >= ISA_IRQS)
        return;
    info->isa_irqs[irq].gsi = gsi;
    if (polarity == POLARITY_HIGH || polarity == POLARITY_LOW)
        info->isa_irqs[irq].active_low = polarity == POLARITY_LOW;
    if (trigger == TRIGGER_EDGE || trigger == TRIGGER_LEVEL)
        info->isa_irqs[irq].level = trigger == TRIGGER_LEVEL;
}

static void read_madt_entry(struct acpi_table entry, struct acpi_info *info)
{
    unsigned int type = entry.bytes[0];

    /* An id of all ones marks an unused entry. */
    if (type == MADT_LOCAL_APIC && acpi_field(entry, 3, 1) != UINT8_MAX)
        add_cpu(info, acpi_field(entry, 3, 1), acpi_field(entry, 2, 1), acpi_field(entry, 4, 4));
    else if (type == MADT_LOCAL_X2APIC && acpi_field(entry, 4, 4) != UINT32_MAX)
        add_cpu(info, acpi_field(entry, 4, 4), acpi_field(entry, 12, 4), acpi_field(entry, 8, 4));
    else if (type == MADT_IOAPIC && entry.size >= 12)
        add_ioapic(info, acpi_field(entry, 2, 1), acpi_field(entry, 4, 4), acpi_field(entry, 8, 4));
    else if (type == MADT_OVERRIDE && entry.size >= 10)
        add_override(info, acpi_field(entry, 3, 1), acpi_field(entry, 4, 4),
                     acpi_field(entry, 8, 2));
}

static void read_madt(struct acpi_table madt, struct acpi_info *info)
{
    size_t offset = MADT_ENTRIES;

    /*@ dynamic_split offset; */
    while (offset < madt.size) {
        struct acpi_table entry = { madt.bytes + offset, acpi_field(madt, offset + 1, 1) };

        if (entry.size < 2 || entry.size > madt.size - offset) {
            log_at(LOG_WARNING, "ACPI: the MADT is damaged from byte %lu on", offset);
            return;
        }
        read_madt_entry(entry, info);
        offset += entry.size;
    }
}

static void read_hpet(struct acpi_table hpet, struct acpi_info *info)
{
    struct acpi_register registers = acpi_register_field(hpet, HPET_REGISTERS);

    if (registers.space == ACPI_SPACE_MEMORY)
        info->hpet = registers.address;
}

/* Some firmware claims all 256 buses for a smaller window. Each bus takes 1 MiB. */
static void add_ecam(struct acpi_info *info, struct acpi_ecam ecam)
{
    if (ecam.address < GIB(4) && ecam.address + MIB(ecam.last_bus + 1) > CHIPSET_AREA) {
        if (ecam.address + MIB(ecam.first_bus + 1) > CHIPSET_AREA) {
            log_at(LOG_WARNING, "ACPI: the MCFG's range at %#lx is the chipset's", ecam.address);
            return;
        }
        ecam.last_bus = (CHIPSET_AREA - ecam.address) / MIB(1) - 1;
        log_at(LOG_INFO, "PCI configuration space at %#lx is cut after bus %u, before the APICs",
               ecam.address, ecam.last_bus);
    }
    info->ecams[info->ecam_count++] = ecam;
}

static void read_mcfg(struct acpi_table mcfg, struct acpi_info *info)
{
    struct acpi_ecam ecam;

    for (size_t offset = MCFG_ENTRIES;
         offset + sizeof(ecam) <= mcfg.size && info->ecam_count < ACPI_MAX_ECAMS;
         offset += sizeof(ecam)) {
        memcpy(&ecam, mcfg.bytes + offset, sizeof(ecam));
        add_ecam(info, ecam);
    }
}

static struct acpi_table map_root(const uint8_t *rsdp, acpi_map_fn *map)
{
    uint8_t copy[RSDP_V2_SIZE];
    struct acpi_table pointer = { copy, rsdp[RSDP_REVISION] >= 2 ? RSDP_V2_SIZE : RSDP_V1_SIZE };

    memcpy(copy, rsdp, pointer.size);

    struct acpi_table xsdt = map_table(map, acpi_field(pointer, RSDP_XSDT, 8));

    return is_named(xsdt, "XSDT") ? xsdt : map_table(map, acpi_field(pointer, RSDP_RSDT, 4));
}

bool acpi_read_tables(const void *rsdp, acpi_map_fn *map, struct acpi_info *info)
{
    for (unsigned int irq = 0; irq < ISA_IRQS; irq++)
        info->isa_irqs[irq].gsi = irq;

    if (!rsdp || !is_rsdp(rsdp))
        rsdp = find_rsdp(map);
    if (!rsdp)
        return false;

    struct acpi_table root = map_root(rsdp, map);
    size_t width = is_named(root, "XSDT") ? 8 : 4;

    if (!is_named(root, "XSDT") && !is_named(root, "RSDT"))
        return false;

    size_t listed = (root.size - ACPI_HEADER_SIZE) / width;

    /*@ loop unroll ACPI_MAX_TABLES + 1; */
    for (size_t i = 0; i < MIN(listed, ACPI_MAX_TABLES); i++) {
        struct acpi_table table =
            map_table(map, acpi_field(root, ACPI_HEADER_SIZE + i * width, width));

        if (table.size)
            info->tables[info->table_count++] = table;
    }

    struct acpi_table fadt = acpi_find_table(info, "FACP");

    /* The MADT's overrides refine the FADT's default for the SCI. */
    fadt_read(fadt, map_table(map, fadt_dsdt_address(fadt)), info);
    read_madt(acpi_find_table(info, "APIC"), info);
    read_hpet(acpi_find_table(info, "HPET"), info);
    read_mcfg(acpi_find_table(info, "MCFG"), info);
    return true;
}

struct acpi_table acpi_find_table(const struct acpi_info *info, const char *signature)
{
    for (unsigned int i = 0; i < info->table_count; i++) {
        if (is_named(info->tables[i], signature))
            return info->tables[i];
    }
    return (struct acpi_table){ 0 };
}
