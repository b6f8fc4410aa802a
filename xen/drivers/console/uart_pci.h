/* Serial ports on PCI. Only segment 0 is reached, since ACPI's tables have not been read yet. */
#pragma once

#include "drivers/console/uart_settings.h"

/*
 * Searches as the settings say, passing over `skipped` ports, and fills in where the port is and
 * how its card differs from a PC's. False if there is none.
 */
bool uart_pci_find(struct uart_settings *settings, unsigned int skipped);

/* Makes the settings' function answer at their address. False if it is no serial controller. */
bool uart_pci_enable(const struct uart_settings *settings);
