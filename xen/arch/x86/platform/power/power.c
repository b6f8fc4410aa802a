/*
 * Resetting and switching off the machine. A panic comes here in any state, so nothing waits
 * without a limit, and nothing needs platform_init() to have run.
 */
#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/firmware/efi.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/platform/time/clock.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/console/console.h"
#include "common/port/power.h"
#include "drivers/pci/pci.h"
#include "lib/options.h"

#define PM1_TYPE_SHIFT 10
#define PM1_TYPE       0x1c00
#define PM1_SLEEP      0x2000
#define SLEEP_TYPE_SHIFT                                                                           \
    2 /* of the sleep control register, which replaces PM1 on reduced hardware */
#define SLEEP_ENABLE 0x20

#define KEYBOARD_COMMAND 0x64
#define KEYBOARD_RESET   0xfe
#define RESET_PORT       0xcf9
#define RESET_HARD       0x02
#define RESET_NOW        0x04
#define RESET_POWER      0x08

/* A BIOS that finds the value at this address skips its test of the memory. */
#define WARM_FLAG_ADDRESS 0x472
#define WARM_FLAG         0x1234

/* Each is the letter that `reboot=` knows it by. */
enum reset_method {
    BY_ACPI = 'a',
    BY_KEYBOARD = 'k',
    BY_EFI = 'e',
    BY_PCI = 'p',
    BY_POWER_CYCLE = 'P',
    BY_TRIPLE_FAULT = 't'
};

/* An ACPI register, with its mapping if it is in memory. */
struct control {
    struct acpi_register place;
    void *mapping;
};

static struct control pm1_controls[2], sleep_control, reset_control;

/* What switches the machine off: a value for each PM1 control, or one for the sleep control. */
static struct s5_request {
    uint16_t value_a, value_b;
    bool by_sleep_control;
} s5_request;

static enum reset_method first_method = BY_ACPI;
static bool reset_is_warm;
static volatile uint16_t *warm_flag;

/* Only a word's first letter counts. */
static bool parse_reboot_item(const char *item, void *context UNUSED)
{
    switch (item[0]) {
    case BY_ACPI:
    case BY_KEYBOARD:
    case BY_EFI:
    case BY_PCI:
    case BY_POWER_CYCLE:
    case BY_TRIPLE_FAULT:
        first_method = (enum reset_method)item[0];
        return true;
    case 'w':
    case 'c':
        reset_is_warm = item[0] == 'w';
        return true;
    case 'n':
        halt_after_crashes();
        return true;
    case 'x':
        printk("Option \"reboot=%s\" is not honoured: the machine's own methods are used", item);
        return true;
    default:
        return false;
    }
}

static bool parse_reboot(const char *value)
{
    return parse_list(value, parse_reboot_item, NULL);
}
BOOT_OPTION("reboot", parse_reboot);

static struct control prepare_control(struct acpi_register place)
{
    bool in_memory = place.address && place.space == ACPI_SPACE_MEMORY;

    return (struct control){ place, in_memory ? space_map_device(place.address, 2) : NULL };
}

void power_init(void)
{
    pm1_controls[0] = prepare_control(acpi.pm1_control[0]);
    pm1_controls[1] = prepare_control(acpi.pm1_control[1]);
    sleep_control = prepare_control(acpi.sleep_control);
    reset_control = prepare_control(acpi.reset);
    if (reset_is_warm)
        warm_flag = space_map_firmware(WARM_FLAG_ADDRESS, sizeof(*warm_flag));
}

static void write_control(const struct control *control, unsigned int bytes, uint16_t value)
{
    uint64_t address = control->place.address;

    if (control->mapping && bytes == 1) {
        *(volatile uint8_t *)control->mapping = value;
    } else if (control->mapping) {
        *(volatile uint16_t *)control->mapping = value;
    } else if (address && control->place.space == ACPI_SPACE_PORT) {
        hw_out(address, bytes, value);
    } else if (address && control->place.space == ACPI_SPACE_PCI) {
        uint32_t device = address >> 32 & 0x1f, function = address >> 16 & 0x7;

        /* Without the ports' lock, which a stopped CPU may hold. */
        hw_out(PCI_ADDRESS_PORT, 4,
               PCI_ADDRESS_ENABLE | device << 11 | function << 8 | (address & 0xfc));
        hw_out(PCI_DATA_PORT + address % 4, bytes, value);
    }
}

static void reset_by_port(uint8_t kind)
{
    hw_out(RESET_PORT, 1, kind);
    clock_delay(MICROSECONDS(50));
    hw_out(RESET_PORT, 1, kind | RESET_NOW);
}

static NORETURN void triple_fault(void)
{
    hw_load_idt(0, 0);
    __builtin_trap();
}

static void try_reset(enum reset_method method)
{
    switch (method) {
    case BY_ACPI:
        write_control(&reset_control, 1, acpi.reset_value);
        break;
    case BY_KEYBOARD:
        hw_out(KEYBOARD_COMMAND, 1, KEYBOARD_RESET);
        break;
    case BY_EFI:
        efi_reset(reset_is_warm ? EFI_RESET_WARM : EFI_RESET_COLD);
        break;
    case BY_PCI:
        reset_by_port(RESET_HARD);
        break;
    case BY_POWER_CYCLE:
        reset_by_port(RESET_HARD | RESET_POWER);
        break;
    case BY_TRIPLE_FAULT:
        triple_fault();
    }
    clock_delay(MILLISECONDS(50));
}

/* No one way works on every machine, so each gets its turn after the chosen one. */
static NORETURN void reset_machine(void)
{
    static const enum reset_method methods[] = { BY_ACPI, BY_KEYBOARD, BY_EFI, BY_PCI };

    if (warm_flag)
        *warm_flag = WARM_FLAG;

    try_reset(first_method);
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++) {
        if (methods[i] != first_method)
            try_reset(methods[i]);
    }
    triple_fault();
}

void arch_reboot(void)
{
    power_end_with(reset_machine);
}

static NORETURN void switch_off_by_acpi(void)
{
    hw_flush_caches();
    if (s5_request.by_sleep_control) {
        write_control(&sleep_control, 1, s5_request.value_a);
    } else {
        write_control(&pm1_controls[0], 2, s5_request.value_a);
        write_control(&pm1_controls[1], 2, s5_request.value_b);
    }
    clock_delay(SECONDS(5));
    printk("The machine did not switch off: halting");
    hw_halt_forever();
}

void power_enter_s5(uint16_t value_a, uint16_t value_b, bool by_sleep_control)
{
    s5_request = (struct s5_request){ value_a, value_b, by_sleep_control };
    power_end_with(switch_off_by_acpi);
}

static NORETURN void switch_off_by_efi(void)
{
    efi_reset(EFI_RESET_SHUTDOWN);
    printk("The firmware does not say how to switch off: halting");
    hw_halt_forever();
}

static uint16_t pm1_value_for_s5(unsigned int which)
{
    const struct acpi_register *place = &pm1_controls[which].place;
    bool is_port = place->address && place->space == ACPI_SPACE_PORT;
    uint16_t others = is_port ? hw_in(place->address, 2) & ~PM1_TYPE : 0;

    return others | (acpi.s5_types[which] << PM1_TYPE_SHIFT & PM1_TYPE) | PM1_SLEEP;
}

void arch_power_off(void)
{
    if (!acpi.has_s5)
        power_end_with(switch_off_by_efi);
    if (!pm1_controls[0].place.address)
        power_enter_s5(acpi.s5_types[0] << SLEEP_TYPE_SHIFT | SLEEP_ENABLE, 0, true);
    power_enter_s5(pm1_value_for_s5(0), pm1_value_for_s5(1), false);
}
