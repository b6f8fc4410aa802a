/* The fake machine's devices. A port that none of them owns reads as all ones. */
#pragma once

#include "lib/types.h"

#define UART_PORT     0x3f8
#define UART_IRQ      4
#define PM_TIMER_PORT 0x608
#define HPET_ADDRESS  0xfed00000

#define IOAPIC_ADDRESS 0xfec00000
#define IOAPIC_PINS    24

/* One PCI function, which has both MSI and MSI-X. The table lies one page into its BAR. */
#define PCI_FUNCTION     0x0118
#define PCI_BAR_ADDRESS  0xfe000000
#define PCI_MSI_OFFSET   0x40
#define PCI_MSIX_ENTRIES 512

/* A 16550. */
struct fake_uart {
    uint16_t port; /* 0 if there is none */
    uint8_t registers[8], divisor[2];
    bool stalled;
    const char *input;
    char output[KIB(256)];
    size_t sent;
};

struct fake_devices {
    struct fake_uart uart;
    uint8_t cmos[128];
    bool has_pit;

    /* The 8259s' masks, and the lines of a port's address that the chipset ignores for them. */
    uint8_t pic_masks[2], pic_ignored_lines;

    uint32_t pci_config[64], msix_table[PCI_MSIX_ENTRIES][4];

    /* Accesses to any port but PCI's, and the latest of them. */
    unsigned int port_reads, port_writes;
    uint16_t last_port;
    uint32_t last_written;
};

extern struct fake_devices devices;

/* ioapic.c. The IO-APIC is there only if machine.has_ioapic was set. */

struct fake_pin {
    unsigned int vector, apic_id;
    bool masked, level, active_low;
};

struct fake_pin ioapic_pin(unsigned int pin);

/* Sends the pin's interrupt, unless it is masked. */
void ioapic_raise(unsigned int pin);
