/* The 16550 serial port that the command line names. The hypervisor drives at most one. */
#pragma once

#include "lib/types.h"

/* Once the options are read. Needs neither heap nor clock. A missing port is left alone. */
void uart_init(void);

/* Whether the port lies in memory, and where. It then starts only with the second call. */
bool uart_find_memory(paddr_t *start, size_t *size);
void uart_init_in_memory(void *registers); /* NULL if they could not be mapped */

/* Its ISA interrupt, or -1 if it has none or there is no port. dom0 must not get that one. */
int uart_irq(void);

/*
 * Call once uart_irq() is routed to uart_interrupt(). Without this call a timer polls the port. It
 * does so too if the interrupt turns out not to be the port's, after a call of `unroute`.
 */
void uart_use_interrupt(void (*unroute)(void));

/* No lock is held. */
void uart_interrupt(void);

/* Whether an I/O port is one of its eight, which dom0 must not reach. */
bool uart_owns_port(uint16_t port);

/* Whether it is on this PCI function, which dom0 must not move or turn off. */
bool uart_owns_function(uint16_t bdf);
