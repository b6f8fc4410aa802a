/* printf-style formatting into a buffer. */
#pragma once

#include <stdarg.h>

#include "lib/types.h"

/* Both end the text with a NUL, cut it to fit, and return the length that they stored. */
size_t format(char *buffer, size_t size, const char *pattern, ...) PRINTF_LIKE(3);
size_t vformat(char *buffer, size_t size, const char *pattern, va_list arguments);
