/* What the files of the probe kernel share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

long hypercall(long number, uint64_t first, uint64_t second, uint64_t third);
void report(const char *name, uint64_t value);

/* The command lines "PORTS", and "UEFI" with a digit that chooses how the firmware fails. */
void probe_ports(void);
void probe_uefi(unsigned int failure);
