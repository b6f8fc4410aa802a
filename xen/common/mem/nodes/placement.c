/* Chooses the node from which an allocation is served. */
#include "common/mem/nodes/placement.h"

#include "common/cpu.h"
#include "common/mem/node_heap.h"
#include "lib/string.h"

/*
 * Some devices reach only low addresses, and those are all on one node. So this part of that node,
 * at most, is given out only when every other node is full.
 */
#define LOW_RESERVE_DIVISOR 128

const struct placement *placement_switch(const struct placement *placement)
{
    const struct placement *previous = this_cpu()->placement;

    this_cpu()->placement = placement;
    return previous;
}

static node_set_t wanted_nodes(void)
{
    const struct cpu *cpu = this_cpu();
    node_set_t wanted = cpu->placement ? READ_ONCE(cpu->placement->nodes) : 0;

    return wanted ? wanted : BIT(cpu->node);
}

unsigned int placement_main_node(void)
{
    node_set_t wanted = wanted_nodes();

    return wanted & BIT(this_cpu()->node) ? this_cpu()->node : (unsigned int)__builtin_ctzl(wanted);
}

static unsigned int take_turn(node_set_t wanted)
{
    struct cpu *cpu = this_cpu();
    node_set_t later = wanted & (~1UL << cpu->last_node_used);

    cpu->last_node_used = __builtin_ctzl(later ? later : wanted);
    return cpu->last_node_used;
}

static zone_set_t reserved_zones(void)
{
    return zones_below(node_heaps[nodes.ranges[0].node].total_frames / LOW_RESERVE_DIVISOR);
}

static mfn_t take_nearest(unsigned int from, node_set_t among, unsigned int order, zone_set_t zones)
{
    mfn_t first = INVALID_MFN;

    for (unsigned int rank = 0; rank < nodes.count && mfn_is_invalid(first); rank++) {
        struct node_heap *heap = &node_heaps[node_by_distance(from, rank)];

        if (among & BIT(node_by_distance(from, rank)))
            first = node_heap_take(heap, order, zones);
    }
    return first;
}

mfn_t placement_take(unsigned int order, zone_set_t zones)
{
    const struct placement *placement = this_cpu()->placement;
    node_set_t wanted = wanted_nodes();
    node_set_t allowed = placement && placement->strict ? wanted : all_nodes();
    zone_set_t ordinary = zones & ~reserved_zones();
    unsigned int node = take_turn(wanted);
    mfn_t first = take_nearest(node, wanted, order, ordinary);

    if (mfn_is_invalid(first))
        first = take_nearest(node, allowed & ~wanted, order, ordinary);
    if (mfn_is_invalid(first))
        first = take_nearest(node, allowed, order, zones);
    return first;
}

static unsigned int node_with_memory_near(unsigned int node)
{
    unsigned int rank = 0;

    while (rank + 1 < nodes.count && !node_heaps[node_by_distance(node, rank)].total_frames)
        rank++;
    return node_by_distance(node, rank);
}

node_set_t nodes_with_memory_near(node_set_t set)
{
    node_set_t nearest = 0;

    for_each_node (node, set)
        nearest |= BIT(node_with_memory_near(node));
    return nearest & set ? nearest & set : nearest;
}

bool page_is_misplaced(const void *page)
{
    return !(wanted_nodes() & BIT(node_of_frame(virt_to_mfn(page))));
}

void *page_move(void *page)
{
    const struct placement there = { wanted_nodes(), .strict = true };

    if (!page_is_misplaced(page))
        return page;

    const struct placement *previous = placement_switch(&there);
    void *copy = page_alloc();

    placement_switch(previous);
    if (!copy)
        return page;
    memcpy(copy, page, PAGE_SIZE);
    page_free(page);
    return copy;
}
