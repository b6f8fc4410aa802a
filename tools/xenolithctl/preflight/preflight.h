/* `preflight` runs on Xen, and lists what would not work after the switch. */
#pragma once

#include "../xenolithctl.h"

enum severity {
    DIFFERS, /* the host and its guests still run */
    FAILS
};

/* The subject is an option, a guest or a file. */
void report_finding(enum severity severity, const char *subject, const char *problem,
                    const char *cure);

void examine_boot_line(void);
void examine_machine(void);
void examine_stored_guests(void);
void examine_running_guests(void);
