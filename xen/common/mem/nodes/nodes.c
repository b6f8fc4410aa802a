/* Which node each frame and each CPU is in, and which nodes are near each other. */
#include "common/mem/nodes/nodes.h"

#include "common/cpu.h"
#include "lib/string.h"

struct node_map nodes = {
    .count = 1,
    .distances = { { LOCAL_DISTANCE } },
    .ranges = { { .end = UINT64_MAX } },
    .range_count = 1,
};

static uint8_t by_distance[MAX_NODES][MAX_NODES];

/* Used only if there are several nodes. */
static struct cpu_set node_cpus[MAX_NODES];

/* What lies between the firmware's ranges goes to the range below it. */
static void close_gaps(const struct node_map *map)
{
    struct node_range *last = &nodes.ranges[0];

    *last = (struct node_range){ .node = map->ranges[0].node };
    for (unsigned int i = 1; i < map->range_count; i++) {
        if (map->ranges[i].node != last->node) {
            last->end = map->ranges[i].first;
            *++last = map->ranges[i];
        }
    }
    last->end = UINT64_MAX;
    nodes.range_count = last - nodes.ranges + 1;
}

/* Equally distant nodes follow in rotation, so that not every full node spills into node 0. */
static void sort_neighbours(unsigned int from)
{
    const uint8_t *distances = nodes.distances[from];
    uint8_t *sorted = by_distance[from];

    for (unsigned int i = 0; i < nodes.count; i++) {
        unsigned int node = (from + i) % nodes.count, place = i;

        for (; place > 0 && distances[sorted[place - 1]] > distances[node]; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = node;
    }
}

void nodes_adopt(const struct node_map *map)
{
    memcpy(&nodes, map, sizeof(nodes));
    close_gaps(map);
    for (unsigned int node = 0; node < nodes.count; node++)
        sort_neighbours(node);
    for (unsigned int cpu = 0; cpu < cpu_count; cpu++)
        bitmap_set(node_cpus[cpus[cpu].node].bits, cpu);
}

unsigned int node_of_proximity_domain(const struct node_map *map, unsigned long domain)
{
    for (unsigned int node = 0; node < map->count; node++) {
        if (map->proximity_domains[node] == domain)
            return node;
    }
    return NO_NODE;
}

unsigned int node_by_distance(unsigned int from, unsigned int rank)
{
    return by_distance[from][rank];
}

unsigned int node_with_cpus_near(unsigned int node)
{
    struct cpu_set online;

    for (unsigned int rank = 0; rank < nodes.count; rank++) {
        if (cpu_set_intersect(&online, &node_cpus[by_distance[node][rank]], &online_cpus))
            return by_distance[node][rank];
    }
    return node;
}

void cpus_of_nodes(node_set_t set, struct cpu_set *result)
{
    bool is_everywhere = !(all_nodes() & ~set);

    memset(result, is_everywhere ? 0xff : 0, sizeof(*result));
    for_each_node (node, set) {
        for (unsigned int i = 0; i < ARRAY_SIZE(result->bits); i++)
            result->bits[i] |= node_cpus[node].bits[i];
    }
}

node_set_t nodes_of_cpus(const struct cpu_set *set)
{
    node_set_t result = 0;

    for_each_cpu (cpu, set)
        result |= BIT(cpus[cpu].node);
    return result;
}
