/* What the files of the memory_op hypercall share. Each handler gives the hypercall's result. */
#pragma once

#include "common/domain/domain.h"

#include <xen/memory.h>

/* An interrupted operation keeps its position above the command, and the restart checks it again.
 */
#define MEMORY_COMMAND_BITS 6

/* The work of one element of a list. */
#define EXTENT_CYCLES 300

struct memory_request {
    struct domain *caller;
    unsigned int command;
    gva_t argument;
    unsigned long position;
};

/* The ABI's lists of frames are arrays of xen_pfn_t, whether they hold mfns or pfns. */
_Static_assert(sizeof(mfn_t) == sizeof(xen_pfn_t) && sizeof(pfn_t) == sizeof(xen_pfn_t),
               "lists are copied to and from a guest as they are");

static inline gva_t list_element(gva_t list, unsigned long index)
{
    return gva_add(list, index * sizeof(xen_pfn_t));
}

static inline int get_controlled_domain(struct domain *caller, domid_t id, struct domain **d)
{
    return caller->controls_domains ? domain_get_target(caller, id, d) : -XEN_EPERM;
}

/* memory_extents.c */
long memory_change_reservation(struct memory_request *request);
long memory_claim(const struct memory_request *request);
long memory_exchange(const struct memory_request *request);

/* memory_maps.c */
long memory_get_own_map(const struct memory_request *request);
long memory_get_machine_map(const struct memory_request *request);
long memory_set_map(const struct memory_request *request);
