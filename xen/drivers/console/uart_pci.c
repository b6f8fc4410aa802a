/* Finds a serial port on PCI, and turns its card on. */
#include "drivers/console/uart_pci.h"
#include "drivers/pci/pci.h"

#define PCI_DEVICE        0x02
#define PCI_COMMAND_PORTS 0x0001
#define PCI_CLASS         0x0a
#define PCI_BRIDGE_PORTS  0x1c /* bits 15 to 12 of the window's first and last port, a byte each */

#define CLASS_BRIDGE              0x0604
#define CLASS_SERIAL              0x0700
#define CLASS_MULTIPORT_SERIAL    0x0702
#define CLASS_OTHER_COMMUNICATION 0x0780

#define VENDOR_INTEL 0x8086
#define PORT_FLAGS   0x3U

struct card {
    uint16_t vendor, first_device, last_device;
    bool is_in_memory;
    bool has_word_registers;
    unsigned int first_offset, stride; /* of its ports in BAR 0; no stride for a single port */
    unsigned int base_baud;
};

/* Any other card is taken to have one port like a PC's, at the I/O ports of BAR 0. */
static const struct card cards[] = {
    /* Broadcom's TruManage */
    { 0x14e4, 0x160a, 0x160a, .is_in_memory = true, .has_word_registers = true },
    /* Oxford Semiconductor's PCI Express chips */
    { 0x1415, 0xc100, 0xc4ff, .is_in_memory = true, .first_offset = 0x1000, .stride = 0x200,
      .base_baud = 4000000 },
    /* Pericom */
    { 0x12d8, 0x7951, 0x7951, .base_baud = 921600 },
    { 0x12d8, 0x7952, 0x7958, .stride = 8, .base_baud = 921600 },
};

static bool is_serial(const struct pci_function *function)
{
    uint32_t class = pci_read(function, PCI_CLASS, 2);

    return class == CLASS_SERIAL || class == CLASS_MULTIPORT_SERIAL ||
           class == CLASS_OTHER_COMMUNICATION;
}

/* 0 unless the BAR has been given I/O ports. */
static unsigned long first_port_of(const struct pci_function *function, unsigned int bar)
{
    uint32_t value = pci_read(function, PCI_FIRST_BAR + 4 * bar, 4);

    return value & PCI_BAR_IS_PORT ? value & UINT16_MAX & ~PORT_FLAGS : 0;
}

static struct card identify(const struct pci_function *function, bool is_named)
{
    uint32_t vendor = pci_read(function, PCI_VENDOR, 2), device = pci_read(function, PCI_DEVICE, 2);

    for (size_t i = 0; i < ARRAY_SIZE(cards); i++) {
        if (vendor == cards[i].vendor && cards[i].first_device <= device &&
            device <= cards[i].last_device)
            return cards[i];
    }

    /* Other devices in memory have these classes too, so only the user can vouch for one. */
    return (struct card){ .vendor = vendor,
                          .is_in_memory = is_named && !first_port_of(function, 0),
                          .has_word_registers = vendor == VENDOR_INTEL };
}

static void adopt(struct uart_settings *settings, const struct card *card, unsigned long address)
{
    settings->address = address;
    if (!settings->base_baud)
        settings->base_baud = card->base_baud;
    if (card->has_word_registers && !settings->register_shift) {
        settings->register_shift = 2;
        settings->register_width = 4;
    }
}

bool uart_pci_find(struct uart_settings *settings, unsigned int skipped)
{
    bool is_named = settings->function != UART_NO_FUNCTION;
    bool takes_amt = is_named || settings->search == UART_ON_PCI_CARD_OR_AMT;
    int last = is_named ? settings->function : UINT16_MAX;

    for (int bdf = is_named ? last : 0; bdf <= last; bdf++) {
        const struct pci_function function = { .bdf = bdf };

        if (!is_serial(&function))
            continue;

        struct card card = identify(&function, is_named);
        unsigned long base =
            card.is_in_memory ? pci_bar_address(&function, 0) : first_port_of(&function, 0);

        if (!base || (card.vendor == VENDOR_INTEL && !takes_amt))
            continue;
        if (skipped && !card.stride && !is_named) {
            skipped--;
            continue;
        }
        settings->function = bdf;
        adopt(settings, &card, base + card.first_offset + (unsigned long)skipped * card.stride);
        return true;
    }
    return false;
}

static void turn_on(const struct pci_function *function, uint32_t decoding)
{
    pci_write(function, PCI_COMMAND, 2, pci_read(function, PCI_COMMAND, 2) | decoding);
}

/* A BAR has at most 256 I/O ports, and is aligned to its size. */
static bool may_have_port(const struct pci_function *function, unsigned long port)
{
    for (unsigned int bar = 0; bar < PCI_BARS; bar++) {
        unsigned long first = first_port_of(function, bar);

        if (first && port - first < MIN(BIT(__builtin_ctzl(first)), 256))
            return true;
    }
    return false;
}

static void open_bridge(int bdf, unsigned long port)
{
    const struct pci_function bridge = { .bdf = bdf };
    uint32_t window = port >> 8 & 0xf0;

    if (bdf == UART_NO_FUNCTION || pci_read(&bridge, PCI_CLASS, 2) != CLASS_BRIDGE)
        return;
    pci_write(&bridge, PCI_BRIDGE_PORTS, 2, window << 8 | window);
    turn_on(&bridge, PCI_COMMAND_PORTS);
}

bool uart_pci_enable(const struct uart_settings *settings)
{
    const struct pci_function function = { .bdf = settings->function };

    if (!is_serial(&function))
        return false;
    if (settings->address >= UART_FIRST_MEMORY_ADDRESS) {
        turn_on(&function, PCI_COMMAND_MEMORY);
        return true;
    }

    if (!may_have_port(&function, settings->address) &&
        pci_read(&function, PCI_FIRST_BAR, 4) & PCI_BAR_IS_PORT)
        pci_write(&function, PCI_FIRST_BAR, 4, settings->address | PCI_BAR_IS_PORT);
    open_bridge(settings->bridge, settings->address);
    turn_on(&function, PCI_COMMAND_PORTS);
    return true;
}
