/*
 * The machine's NUMA *nodes*: groups of CPUs and memory that are close to each other. A node may
 * lack either. Until the firmware's tables say otherwise, everything is in node 0.
 */
#pragma once

#include "lib/bitmap.h"

#define MAX_NODES       64 /* so that a set of them is one word */
#define MAX_NODE_RANGES 256
#define NO_NODE         0xff

/* In ACPI's unit. */
#define LOCAL_DISTANCE       10
#define REMOTE_DISTANCE      20 /* unless the firmware knows better */
#define UNREACHABLE_DISTANCE 255

typedef unsigned long node_set_t;

/* Frame numbers. */
struct node_range {
    unsigned long first, end;
    unsigned int node;
};

struct node_map {
    unsigned int count;
    uint32_t proximity_domains[MAX_NODES]; /* ACPI's numbers for the nodes */
    uint8_t distances[MAX_NODES][MAX_NODES];

    /* They rise, and do not overlap. */
    struct node_range ranges[MAX_NODE_RANGES];
    unsigned int range_count;
};

/* Fixed before a second CPU starts. Its ranges leave no frame out, and neighbours differ. */
extern struct node_map nodes;

/* Takes over a map with at least one range, once each CPU's record names its node. */
void nodes_adopt(const struct node_map *map);

static inline node_set_t all_nodes(void)
{
    return ~0UL >> (MAX_NODES - nodes.count);
}

#define for_each_node(node, set) for_each_set_bit (node, &(set), nodes.count)

static inline const struct node_range *node_range_of(mfn_t mfn)
{
    unsigned int low = 0, high = nodes.range_count - 1;

    while (unlikely(low < high)) {
        unsigned int middle = (low + high) / 2;

        if (mfn_number(mfn) < nodes.ranges[middle].end)
            high = middle;
        else
            low = middle + 1;
    }
    return &nodes.ranges[low];
}

static inline unsigned int node_of_frame(mfn_t mfn)
{
    return node_range_of(mfn)->node;
}

/* The node with this number of ACPI's, or NO_NODE. */
unsigned int node_of_proximity_domain(const struct node_map *map, unsigned long domain);

/* Rank 0 is the node itself, and higher ranks are ever farther from it. */
unsigned int node_by_distance(unsigned int from, unsigned int rank);

/* The node itself if it has an online CPU, or else the nearest that has. */
unsigned int node_with_cpus_near(unsigned int node);

/* Online or not. */
void cpus_of_nodes(node_set_t set, struct cpu_set *result);
node_set_t nodes_of_cpus(const struct cpu_set *set);
