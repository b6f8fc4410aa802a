/* A machine of two CPUs, 24 pins, a UART and one PCI function that has both MSI and MSI-X. */
#pragma once

#include "arch/x86/platform/irq/irq.h"

#define FAKE_BDF       0x0118
#define FAKE_BAR       0xfe000000
#define FAKE_MSI       0x40
#define FAKE_ENTRIES   512
#define FAKE_UART_IRQ  4
#define FAKE_UART_PORT 0x3f8

struct fake_devices {
    unsigned int cpu, vcpu_cpu;
    struct pin_setting pins[24];
    uint32_t config[64], msix_table[FAKE_ENTRIES][4];
    unsigned long eoi_map[PAGE_SIZE / 8];

    /* Counts of what reached each. */
    unsigned int events, eois, uart_interrupts, other_ports;
};

extern struct fake_devices fake;

void fake_devices_start(void);
