/* The 16550 serial port that `console=` names. The hypervisor drives at most one. */
#pragma once

#include "lib/types.h"

/* Once the options are read. Needs neither heap nor clock. A missing port is left alone. */
void uart_init(void);

/* Its ISA interrupt, or -1 if it has none or there is no port. dom0 must not get that one. */
int uart_irq(void);

/* Call once uart_irq() is routed to uart_interrupt(). Without this call a timer polls the port. */
void uart_use_interrupt(void);

/* No lock is held. */
void uart_interrupt(void);

/* Whether an I/O port is one of its eight, which dom0 must not reach. */
bool uart_owns_port(uint16_t port);
