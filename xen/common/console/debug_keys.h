/* Debug keys: one letter, from the serial line or `xl debug-keys`, that logs some state. */
#pragma once

#include "lib/types.h"

struct debug_key {
    char letter;
    const char *description;
    void (*handler)(void); /* may take any lock but LOCK_CONTROL; logs with printk() */
};

/* Each key is declared beside the state that it shows. */
#define DEBUG_KEY(key_letter, text, function)                                                      \
    static const struct debug_key debug_key_##function                                             \
        __attribute__((used, section("debug_keys"), aligned(8))) = { key_letter, text, function }

void debug_key_press(char letter);

/* XEN_SYSCTL_debug_keys. */
struct xen_sysctl_debug_keys;
int debug_keys_press_all(const struct xen_sysctl_debug_keys *op);
