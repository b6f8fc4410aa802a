/* The log's own memory. console.h has the functions that size it and read it. */
#pragma once

#include "lib/types.h"

/* With the console locked. The text goes to the crash record too. */
void log_ring_add(const char *text, size_t length);
