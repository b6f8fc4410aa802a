/* A log for tests of code that only reports: it keeps the lines, for the test to search. */
#include "quiet_log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/console/console.h"
#include "test.h"

static char text[16384];

static void keep(const char *pattern, va_list arguments)
{
    size_t used = strlen(text);

    (void)vsnprintf(text + used, sizeof(text) - used, pattern, arguments);
}

#define KEEP(pattern)                                                                              \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, pattern);                                                              \
        keep(pattern, arguments);                                                                  \
        va_end(arguments);                                                                         \
    } while (0)

void printk(const char *pattern, ...)
{
    KEEP(pattern);
}

void log_at(enum log_level level UNUSED, const char *pattern, ...)
{
    KEEP(pattern);
}

void log_guest(const struct domain *d UNUSED, const char *pattern, ...)
{
    KEEP(pattern);
}

void panic(const char *pattern, ...)
{
    KEEP(pattern);
    test_fail(__FILE__, __LINE__, "panic: %s", text);
}

bool logged(const char *words)
{
    return strstr(text, words);
}
