/*
 * A *placement* says on which nodes memory should lie. Every allocation follows the calling CPU's,
 * which is that of the domain that it runs. Code that allocates for another domain says so:
 *
 *     const struct placement *previous = placement_switch(&d->placement);
 *
 *     ...
 *     placement_switch(previous);
 */
#pragma once

#include "common/mem/nodes/nodes.h"

struct placement {
    node_set_t nodes; /* used in turn. None means the CPU's own. Atomic. */
    bool strict;      /* when they are full, fail rather than use the nearest other */
};

/* NULL means the CPU's own node. Gives the placement that held before. */
const struct placement *placement_switch(const struct placement *placement);

/* One node of this CPU's placement, and its own if that is among them. */
unsigned int placement_main_node(void);

/* The nodes themselves if any of them has memory, or else the nearest that have. */
node_set_t nodes_with_memory_near(node_set_t set);

/* Whether a page from page_alloc() is outside this CPU's placement. */
bool page_is_misplaced(const void *page);

/* Trades a misplaced page that nobody is using for a copy. Without memory it gives the original. */
void *page_move(void *page);
