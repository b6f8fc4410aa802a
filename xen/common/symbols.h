/* The names of the hypervisor's functions, for backtraces. */
#pragma once

/* The function that holds the address, and the offset into it; NULL if there is none. */
const char *symbol_name(unsigned long address, unsigned long *offset);
