/* What xen_version reports about this hypervisor. */
#pragma once

#include "common/control/releases/releases.h"

#define XEN_EXTRA_VERSION ".0-Xenolith"
#define XEN_CHANGESET     "Xenolith " XENOLITH_VERSION
#define XEN_CAPABILITIES  "xen-3.0-x86_64"
#define XEN_COMPILER      "gcc " __VERSION__

/* A build names no user, machine or date, so that it can be reproduced. */
#define XEN_COMPILE_BY     "xenolith"
#define XEN_COMPILE_DOMAIN "unknown"
#define XEN_COMPILE_DATE   "unknown"

/* Boot code fills these in. */
extern const void *hypervisor_build_id;
extern unsigned int hypervisor_build_id_size;
