/* The hypervisor's log. */
#pragma once

#include "lib/assert.h"
#include "lib/types.h"

struct domain;

enum log_level {
    LOG_NONE,
    LOG_ERROR,
    LOG_WARNING,
    LOG_INFO,
    LOG_DEBUG
};

/* Each call logs one line, and adds the prefix and the newline. printk ignores `loglvl=`. */
void printk(const char *pattern, ...) PRINTF_LIKE(1);
void log_at(enum log_level level, const char *pattern, ...) PRINTF_LIKE(2);

/* For whatever a guest can cause: names the domain, and is rate-limited. */
void log_guest(const struct domain *d, const char *pattern, ...) PRINTF_LIKE(2);

/* A line of a panic that has more to say. Ends with panic(). Output is polled from here on. */
void panic_begin(void);
