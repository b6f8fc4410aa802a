/* What the control hypercalls share. */
#pragma once

#include "common/domain/domain.h"
#include "common/sched/toolstack.h"

#include <xen/domctl.h>
#include <xen/sysctl.h>

/* Held throughout each domctl and sysctl, arch_domctl() and arch_sysctl() included. */
extern struct spinlock control_lock;

void domain_get_info(struct domain *d, struct xen_domctl_getdomaininfo *info);
