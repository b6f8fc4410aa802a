/* The FADT, which says where ACPI's fixed registers are, and the DSDT's values for switching off.
 */
#include "drivers/acpi/fadt.h"

#include "lib/string.h"

#define FADT_DSDT             40
#define FADT_SCI              46
#define FADT_SMI_COMMAND      48
#define FADT_PM1A_CONTROL     64
#define FADT_PM1B_CONTROL     68
#define FADT_PM_TIMER         76
#define FADT_CENTURY          108
#define FADT_FLAGS            112
#define FADT_RESET            116
#define FADT_RESET_VALUE      128
#define FADT_X_DSDT           140
#define FADT_X_PM1A_CONTROL   172
#define FADT_X_PM1B_CONTROL   184
#define FADT_X_PM_TIMER       208
#define FADT_SLEEP_CONTROL    244
#define FADT_HAS_RESET        BIT(10)
#define FADT_REDUCED_HARDWARE BIT(20)

#define AML_ZERO    0x00
#define AML_ONE     0x01
#define AML_BYTE    0x0a
#define AML_PACKAGE 0x12

static bool read_aml_byte(struct acpi_table aml, size_t *offset, uint8_t *value)
{
    if (*offset >= aml.size)
        return false;
    *value = aml.bytes[(*offset)++];
    if (*value == AML_ZERO || *value == AML_ONE)
        return true;
    if (*value != AML_BYTE || *offset >= aml.size)
        return false;
    *value = aml.bytes[(*offset)++];
    return true;
}

/* Knows _S5 only as a package of constants. That serves a dom0 that has no ACPI of its own. */
static void find_s5(struct acpi_table dsdt, struct acpi_info *info)
{
    for (size_t name = ACPI_HEADER_SIZE; name + 6 <= dsdt.size && !info->has_s5; name++) {
        if (memcmp(dsdt.bytes + name, "_S5_", 4) != 0 || dsdt.bytes[name + 4] != AML_PACKAGE)
            continue;

        /* The package's length, and its count of elements, come before the elements. */
        size_t length_bytes = 1 + (dsdt.bytes[name + 5] >> 6);
        size_t offset = name + 5 + length_bytes + 1;

        info->has_s5 = read_aml_byte(dsdt, &offset, &info->s5_types[0]) &&
                       read_aml_byte(dsdt, &offset, &info->s5_types[1]);
    }
}

static struct acpi_register fadt_register(struct acpi_table fadt, size_t extended,
                                          size_t legacy_port)
{
    struct acpi_register value = acpi_register_field(fadt, extended);

    if (value.address)
        return value;
    return (struct acpi_register){ .space = ACPI_SPACE_PORT,
                                   .address = acpi_field(fadt, legacy_port, 4) };
}

static void read_fixed_ports(struct acpi_table fadt, struct acpi_info *info)
{
    /* Where the FADT has each block's extended address, its legacy port and its length. */
    static const struct {
        uint8_t extended, legacy_port, length;
    } blocks[ACPI_FIXED_BLOCKS - 1] = {
        { 148, 56, 88 }, /* PM1a events */
        { 160, 60, 88 }, /* PM1b events */
        { FADT_X_PM1A_CONTROL, FADT_PM1A_CONTROL, 89 },
        { FADT_X_PM1B_CONTROL, FADT_PM1B_CONTROL, 89 },
        { 196, 72, 90 }, /* PM2 control */
        { FADT_X_PM_TIMER, FADT_PM_TIMER, 91 },
        { 220, 80, 92 }, /* GPE0 */
        { 232, 84, 93 }, /* GPE1 */
    };
    struct acpi_ports *next = info->fixed_ports;
    uint16_t smi_command = acpi_field(fadt, FADT_SMI_COMMAND, 4);

    if (smi_command)
        *next++ = (struct acpi_ports){ smi_command, 1 };
    for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
        struct acpi_register block = fadt_register(fadt, blocks[i].extended, blocks[i].legacy_port);

        if (block.address && block.space == ACPI_SPACE_PORT)
            *next++ = (struct acpi_ports){ block.address, acpi_field(fadt, blocks[i].length, 1) };
    }
}

bool acpi_names_port(const struct acpi_info *info, unsigned int port)
{
    for (size_t i = 0; i < ARRAY_SIZE(info->fixed_ports); i++) {
        if (port - info->fixed_ports[i].first < info->fixed_ports[i].count)
            return true;
    }
    return false;
}

paddr_t fadt_dsdt_address(struct acpi_table fadt)
{
    paddr_t extended = acpi_field(fadt, FADT_X_DSDT, 8);

    return extended ? extended : acpi_field(fadt, FADT_DSDT, 4);
}

void fadt_read(struct acpi_table fadt, struct acpi_table dsdt, struct acpi_info *info)
{
    uint64_t sci = acpi_field(fadt, FADT_SCI, 2);
    uint32_t flags = acpi_field(fadt, FADT_FLAGS, 4);

    if (sci && sci < ISA_IRQS) {
        info->isa_irqs[sci].level = true;
        info->isa_irqs[sci].active_low = true;
    }
    info->pm_timer = fadt_register(fadt, FADT_X_PM_TIMER, FADT_PM_TIMER);

    /* Reduced hardware has no PM1 block, though some of its FADTs still give an address. */
    if (!(flags & FADT_REDUCED_HARDWARE)) {
        info->pm1_control[0] = fadt_register(fadt, FADT_X_PM1A_CONTROL, FADT_PM1A_CONTROL);
        info->pm1_control[1] = fadt_register(fadt, FADT_X_PM1B_CONTROL, FADT_PM1B_CONTROL);
    }
    info->sleep_control = acpi_register_field(fadt, FADT_SLEEP_CONTROL);
    info->rtc_century_index = acpi_field(fadt, FADT_CENTURY, 1);
    if (flags & FADT_HAS_RESET) {
        info->reset = acpi_register_field(fadt, FADT_RESET);
        info->reset_value = acpi_field(fadt, FADT_RESET_VALUE, 1);
    }
    read_fixed_ports(fadt, info);

    /* Without a register to write the values to, only UEFI can switch the machine off. */
    if (info->pm1_control[0].address || info->sleep_control.address)
        find_s5(dsdt, info);
}
