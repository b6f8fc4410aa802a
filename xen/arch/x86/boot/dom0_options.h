/* What `dom0_mem=`, `dom0_max_vcpus=`, `dom0_nodes=` and `dom0_vcpus_pin` ask for. */
#pragma once

#include "common/mem/nodes/nodes.h"

/* All in frames. */
struct dom0_size {
    unsigned long wanted; /* by the options */
    unsigned long pages;  /* as much of that as the host can spare */
    unsigned long max_pages;
};

struct dom0_size dom0_choose_size(unsigned long available);

/* Whether `dom0_mem=` held a size without a unit, which its writer may not have meant as KiB. */
bool dom0_mem_has_bare_number(void);

/* May be above MAX_VCPUS. */
unsigned long dom0_choose_vcpus(unsigned int cpus);
bool dom0_vcpus_are_pinned(void);

/* The empty set if `dom0_nodes=` names none that exists. Logs those that do not. */
node_set_t dom0_choose_nodes(void);

/* Whether its vCPUs must stay on those nodes, or only prefer them. */
bool dom0_nodes_are_strict(void);
