/* Loading microcode on a running host, as xen-ucode asks. */
#pragma once

#include "lib/abi.h"

/*
 * An update changes what the CPU offers, which concerns higher layers. Once all CPUs have taken
 * one, each of them calls `adopt`, within the same rendezvous.
 */
void late_microcode_init(void (*adopt)(void));

/* The commands of platform_op that xen-ucode uses; -XEN_ENOSYS for any other. */
struct xen_platform_op;
int late_microcode_op(struct xen_platform_op *op, bool *has_output);
