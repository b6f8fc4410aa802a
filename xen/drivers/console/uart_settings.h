/* What `com1=` and `com2=` say about a serial port. */
#pragma once

#include "lib/types.h"

#define UART_PORTS     2
#define UART_REGISTERS 8

/* An address from here up is in memory, and one below is an I/O port. */
#define UART_FIRST_MEMORY_ADDRESS 0x10000

#define UART_NO_FUNCTION (-1)

enum uart_search {
    UART_AT_ADDRESS,
    UART_ON_PCI_CARD,
    UART_ON_PCI_CARD_OR_AMT
};

enum uart_parity {
    PARITY_NONE,
    PARITY_ODD,
    PARITY_EVEN,
    PARITY_MARK,
    PARITY_SPACE
};

struct uart_settings {
    bool is_given;

    unsigned long baud;      /* 0 keeps the firmware's speed */
    unsigned long base_baud; /* the speed at a divisor of 1; 0 if it is not given */
    unsigned long data_bits, stop_bits;
    enum uart_parity parity;

    unsigned long address;
    unsigned long register_shift, register_width; /* count only in memory */
    unsigned long irq;                            /* 0 polls */

    enum uart_search search;
    int function, bridge; /* as in struct pci_function, or UART_NO_FUNCTION */
};

extern struct uart_settings uart_settings[UART_PORTS];
