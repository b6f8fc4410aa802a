/* The two sysctls of xenpm. The control lock is held. */
#pragma once

#include "lib/abi.h"

#include <xen/sysctl.h>

int xenpm_statistics(struct xen_sysctl_get_pmstat *request);
int xenpm_control(struct xen_sysctl_pm_op *request, uint32_t interface_version);

/* Finds an online CPU's record, or gives the error that xenpm expects. */
struct frequency;
int xenpm_find_frequency(uint32_t cpu, struct frequency **found);
