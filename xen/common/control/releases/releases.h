/*
 * What differs between the tools of Xen 4.17 to 4.22. Each domctl and sysctl carries its interface
 * version, so all are served at once. The build may use the headers of any of these releases, so
 * whatever they do not all declare alike is declared here, and the rest of the code uses no other
 * form of it.
 */
#pragma once

#include "lib/abi.h"

#include <xen/domctl.h>

struct domain;

/* Commands that 4.20 adds. Each of these four gives a text of any length. */
#define VERSION_LONG_EXTRA        11
#define VERSION_LONG_CAPABILITIES 12
#define VERSION_LONG_CHANGESET    13
#define VERSION_LONG_COMMAND_LINE 14
#define DOMCTL_GSI_PERMISSION     88
#define DOMCTL_SET_LLC_COLORS     89

/* A command that 4.21 adds. Its layout is fixed for good, so it comes with version 0. */
#define DOMCTL_GET_DOMAIN_STATE 90
int domctl_get_domain_state(struct xen_domctl *op);

/* A command that 4.22 drops. Its answer is one 32-bit word. */
#define SYSCTL_GET_CPU_LEVELLING_CAPS 25
#define LEVELLING_BY_FAULTING         1

/* The release that `xen-version=` names. Debian picks its tools by it. */
#define REPORTED_MAJOR 4
unsigned int reported_minor(void);

/* In the form that xen_version and CPUID give. */
static inline uint32_t reported_version(void)
{
    return REPORTED_MAJOR << 16 | reported_minor();
}

/* These give 0, or log the version with those that are served and give -XEN_EACCES. */
int check_domctl_version(const struct domain *caller, const struct xen_domctl *op);
int check_sysctl_version(const struct domain *caller, uint32_t version);

/* Whether getdomaininfo describes the next domain when the one that it names does not exist. */
bool domain_info_skips_ahead(const struct xen_domctl *op);

/* Turns a createdomain request of any version into the layout of the build's headers. */
int read_domain_config(const struct xen_domctl *op, struct xen_domctl_createdomain *config);
