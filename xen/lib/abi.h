/* The base of Xen's public ABI. Include it before any other <xen/...> header. */
#pragma once

#define __XEN_TOOLS__ 1

#ifndef __ASSEMBLY__
#include "lib/types.h"
#include <xen/errno.h>
#endif

#include <xen/xen.h>

/* Never reaches a guest: the hypercall is made again instead. */
#define XEN_ERESTART 85

/* A guest handle is a guest's address, whatever its C type says. */
#define handle_gva(handle) as_gva((unsigned long)(handle).p)
