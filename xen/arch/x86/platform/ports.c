/*
 * Guests' port I/O. dom0 reaches every port but the 8259s' and the hypervisor's UART's, and has a
 * PCI address register of its own. Other domains reach none.
 */
#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/irq/irq.h"
#include "arch/x86/platform/platform.h"
#include "drivers/console/uart.h"
#include "drivers/pci/pci.h"

#define PIC_PRIMARY   0x20
#define PIC_SECONDARY 0xa0
#define PIC_ALIASES   0x20 /* chipsets repeat its two ports at every fourth address */
#define RESET_PORT    0xcf9

#define PCI_LAST_BAR 0x24

static uint32_t dom0_pci_address;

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

        if (port > UINT16_MAX || is_pci || is_pic(port) || uart_owns_port(port))
            return false;
    }
    return true;
}

static void write_pci_data(uint16_t port, unsigned int bytes, uint32_t value)
{
    uint32_t address = READ_ONCE(dom0_pci_address);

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

    if (!d->owns_hardware)
        return all_ones;
    if (port == PCI_ADDRESS_PORT && bytes == 4)
        return READ_ONCE(dom0_pci_address);
    if (is_pci_data(port, bytes))
        return pci_port_read(READ_ONCE(dom0_pci_address), port, bytes);
    return is_passed_through(port, bytes) ? hw_in(port, bytes) : all_ones;
}

void platform_port_write(struct domain *d, uint16_t port, unsigned int bytes, uint32_t value)
{
    if (!d->owns_hardware)
        return;
    if (port == PCI_ADDRESS_PORT && bytes == 4)
        WRITE_ONCE(dom0_pci_address, value);
    else if (is_pci_data(port, bytes))
        write_pci_data(port, bytes, value);
    else if (is_passed_through(port, bytes))
        hw_out(port, bytes, value);
}
