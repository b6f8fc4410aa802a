/*
 * Parses the SRAT, which puts each CPU and each range of memory in a *proximity domain*, and the
 * SLIT, which gives the distances between those. Half an SRAT would misplace guests unnoticed, so
 * any fault discards all of it.
 */
#include "drivers/acpi/srat.h"

#include "common/console/console.h"
#include "lib/string.h"

#define HEADER_REVISION 8

#define SRAT_ENTRIES 48
#define SRAT_APIC    0
#define SRAT_MEMORY  1
#define SRAT_X2APIC  2

#define ENTRY_ENABLED      BIT(0)
#define MEMORY_NONVOLATILE BIT(2)

#define SLIT_COUNT  36
#define SLIT_MATRIX 44

#define TOO_MANY_NODES "has more than 64 nodes"
_Static_assert(MAX_NODES == 64 && MAX_NODE_RANGES == 256, "the messages name these limits");

struct srat_reader {
    const struct acpi_info *info;
    struct acpi_nodes *found;
    uint32_t domain_mask;
};

static unsigned int number_node(const struct srat_reader *reader, uint32_t domain)
{
    struct node_map *map = &reader->found->map;
    unsigned int node = node_of_proximity_domain(map, domain & reader->domain_mask);

    if (node != NO_NODE || map->count == MAX_NODES)
        return node;
    map->proximity_domains[map->count] = domain & reader->domain_mask;
    return map->count++;
}

/* The functions that read a part of the SRAT give what is wrong with it, or NULL. */

static const char *add_cpu(const struct srat_reader *reader, uint32_t apic_id, uint32_t domain,
                           uint32_t flags)
{
    /* The table may also name the CPUs of empty sockets, which make no node. */
    for (unsigned int i = 0; i < reader->info->cpu_count && (flags & ENTRY_ENABLED); i++) {
        if (reader->info->cpus[i].apic_id != apic_id)
            continue;
        reader->found->cpu_nodes[i] = number_node(reader, domain);
        if (reader->found->cpu_nodes[i] == NO_NODE)
            return TOO_MANY_NODES;
    }
    return NULL;
}

/* Ranges of one node that touch or overlap become one. */
static const char *insert_range(struct node_map *map, struct node_range range)
{
    unsigned int kept = 0;

    /*@ loop unroll MAX_NODE_RANGES + 1; */
    for (unsigned int i = 0; i < map->range_count; i++) {
        struct node_range old = map->ranges[i];

        if (old.node == range.node && old.first <= range.end && range.first <= old.end) {
            range.first = MIN(range.first, old.first);
            range.end = MAX(range.end, old.end);
        } else if (old.first < range.end && range.first < old.end) {
            return "puts the same memory in two nodes";
        } else {
            map->ranges[kept++] = old;
        }
    }
    if (kept == MAX_NODE_RANGES)
        return "has more than 256 ranges of memory";

    map->range_count = kept + 1;
    /*@ dynamic_split kept; */
    for (; kept > 0 && map->ranges[kept - 1].first > range.first; kept--)
        map->ranges[kept] = map->ranges[kept - 1];
    map->ranges[kept] = range;
    return NULL;
}

static const char *add_memory(const struct srat_reader *reader, struct acpi_table entry)
{
    uint64_t start = acpi_field(entry, 8, 8), size = acpi_field(entry, 16, 8);
    uint32_t flags = acpi_field(entry, 28, 4);
    struct node_range range = { start >> PAGE_SHIFT, (start + size) >> PAGE_SHIFT, NO_NODE };

    if (!(flags & ENTRY_ENABLED) || (flags & MEMORY_NONVOLATILE) || range.first == range.end)
        return NULL;
    if (range.end < range.first)
        return "has memory beyond the last address";
    range.node = number_node(reader, acpi_field(entry, 2, 4));
    return range.node == NO_NODE ? TOO_MANY_NODES : insert_range(&reader->found->map, range);
}

static const char *read_entry(const struct srat_reader *reader, struct acpi_table entry)
{
    switch (entry.bytes[0]) {
    case SRAT_APIC:
        return add_cpu(reader, acpi_field(entry, 3, 1),
                       acpi_field(entry, 9, 3) << 8 | acpi_field(entry, 2, 1),
                       acpi_field(entry, 4, 4));
    case SRAT_X2APIC:
        return add_cpu(reader, acpi_field(entry, 8, 4), acpi_field(entry, 4, 4),
                       acpi_field(entry, 12, 4));
    case SRAT_MEMORY:
        return add_memory(reader, entry);
    default:
        return NULL;
    }
}

static const char *read_srat(const struct srat_reader *reader, struct acpi_table srat)
{
    const char *fault = NULL;
    size_t offset = SRAT_ENTRIES;

    /*@ dynamic_split offset; */
    while (offset < srat.size && !fault) {
        struct acpi_table entry = { srat.bytes + offset, acpi_field(srat, offset + 1, 1) };

        if (entry.size < 2 || entry.size > srat.size - offset)
            return "is damaged";
        fault = read_entry(reader, entry);
        offset += entry.size;
    }
    return fault;
}

static bool read_slit(struct acpi_table slit, struct node_map *map)
{
    uint64_t count = acpi_field(slit, SLIT_COUNT, 8);

    for (unsigned int from = 0; from < map->count; from++) {
        for (unsigned int to = 0; to < map->count; to++) {
            uint64_t row = map->proximity_domains[from], column = map->proximity_domains[to];

            if (count > slit.size || row >= count || column >= count)
                return false;

            uint8_t distance = acpi_field(slit, SLIT_MATRIX + row * count + column, 1);

            if (from == to ? distance != LOCAL_DISTANCE : distance < LOCAL_DISTANCE)
                return false;
            map->distances[from][to] = distance;
        }
    }
    return true;
}

static void find_distances(struct acpi_table slit, struct node_map *map)
{
    if (read_slit(slit, map))
        return;
    if (slit.size && map->count > 1)
        log_at(LOG_WARNING,
               "ACPI: the SLIT has no valid distances: all nodes count as equally far");
    for (unsigned int from = 0; from < map->count; from++) {
        for (unsigned int to = 0; to < map->count; to++)
            map->distances[from][to] = from == to ? LOCAL_DISTANCE : REMOTE_DISTANCE;
    }
}

bool acpi_read_nodes(const struct acpi_info *info, struct acpi_nodes *found)
{
    struct acpi_table srat = acpi_find_table(info, "SRAT");

    /* In the first revision a domain has 8 bits, and the rest may hold anything. */
    const struct srat_reader reader = { info, found,
                                        acpi_field(srat, HEADER_REVISION, 1) < 2 ? UINT8_MAX
                                                                                 : UINT32_MAX };

    memset(&found->map, 0, sizeof(found->map));
    memset(found->cpu_nodes, NO_NODE, sizeof(found->cpu_nodes));

    const char *fault = read_srat(&reader, srat);

    if (fault)
        log_at(LOG_WARNING, "ACPI: the SRAT %s: the host counts as one node", fault);
    if (fault || !found->map.range_count)
        return false;
    find_distances(acpi_find_table(info, "SLIT"), &found->map);
    return true;
}
