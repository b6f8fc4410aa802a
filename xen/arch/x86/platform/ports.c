/*
 * Guests' port I/O. dom0 reaches every port but the 8259s', the hypervisor's UART's and those that
 * the command line withholds, and has a PCI address register of its own. Other domains reach none.
 */
#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/irq/irq.h"
#include "arch/x86/platform/platform.h"
#include "drivers/console/uart.h"
#include "drivers/pci/pci.h"
#include "lib/bitmap.h"
#include "lib/options.h"

#define PIC_PRIMARY   0x20
#define PIC_SECONDARY 0xa0
#define PIC_ALIASES   0x20 /* chipsets repeat its two ports at every fourth address */
#define RESET_PORT    0xcf9

#define PCI_LAST_BAR 0x24

static uint32_t dom0_pci_address;
static unsigned long disabled_ports[BITMAP_WORDS(UINT16_MAX + 1)];

static bool parse_disabled_range(const char *item, void *context UNUSED)
{
    unsigned long first, last;

    if (!parse_range(item, scan_hexadecimal, &first, &last))
        return false;
    for (unsigned long port = first; port <= MIN(last, UINT16_MAX); port++)
        bitmap_set(disabled_ports, port);
    return last <= UINT16_MAX;
}

static bool parse_disabled_ports(const char *value)
{
    return parse_list(value, parse_disabled_range, NULL);
}
BOOT_OPTION("dom0_ioports_disable", parse_disabled_ports);

static bool may_access(const struct domain *d, unsigned int first, unsigned int bytes)
{
    for (unsigned int port = first; port < first + bytes; port++) {
        if (port > UINT16_MAX || bitmap_test(disabled_ports, port))
            return false;
    }
    return d->owns_hardware;
}

static bool is_pic(unsigned int port)
{
    unsigned int first = ALIGN_DOWN(port, PIC_ALIASES);

    return (first == PIC_PRIMARY || first == PIC_SECONDARY) && port % 4 < 2;
}

static bool is_pci_data(unsigned int port, unsigned int bytes)
{
    return port >= PCI_DATA_PORT && port + bytes <= PCI_DATA_PORT + 4;
}

static bool is_passed_through(unsigned int first, unsigned int bytes)
{
    for (unsigned int port = first; port < first + bytes; port++) {
        bool is_pci = port >= PCI_ADDRESS_PORT && port < PCI_DATA_PORT + 4 && port != RESET_PORT;

        if (is_pci || is_pic(port) || uart_owns_port(port))
            return false;
    }
    return true;
}

static void write_pci_data(uint16_t port, unsigned int bytes, uint32_t value)
{
    uint32_t address = READ_ONCE(dom0_pci_address);

    if (uart_owns_function(address >> 8 & 0xffff))
        return;
    pci_port_write(address, port, bytes, value);

    /* The command register and the BARs decide where an MSI-X table lies. */
    if ((address & 0xfc) > PCI_LAST_BAR)
        return;
    spin_lock(&irq_lock);

    struct msi_device *device = msi_find_device(0, address >> 8 & 0xffff);

    if (device)
        msi_device_reconfigured(device);
    spin_unlock(&irq_lock);
}

uint32_t platform_port_read(struct domain *d, uint16_t port, unsigned int bytes)
{
    uint32_t all_ones = UINT32_MAX >> (32 - 8 * bytes);

    if (!may_access(d, port, bytes))
        return all_ones;
    if (port == PCI_ADDRESS_PORT && bytes == 4)
        return READ_ONCE(dom0_pci_address);
    if (is_pci_data(port, bytes))
        return pci_port_read(READ_ONCE(dom0_pci_address), port, bytes);
    return is_passed_through(port, bytes) ? hw_in(port, bytes) : all_ones;
}

void platform_port_write(struct domain *d, uint16_t port, unsigned int bytes, uint32_t value)
{
    if (!may_access(d, port, bytes))
        return;
    if (port == PCI_ADDRESS_PORT && bytes == 4)
        WRITE_ONCE(dom0_pci_address, value);
    else if (is_pci_data(port, bytes))
        write_pci_data(port, bytes, value);
    else if (is_passed_through(port, bytes))
        hw_out(port, bytes, value);
}
