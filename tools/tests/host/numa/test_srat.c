/* The parsers of the SRAT and the SLIT, with good, bad and random tables. */
#include <stdlib.h>
#include <string.h>

#include "drivers/acpi/srat.h"
#include "fuzz.h"
#include "machine/machine.h"
#include "numa/numa_firmware.h"
#include "test.h"

#define CPUS 8

static struct acpi_nodes found;

/* The copies have their exact sizes, so that ASan sees a read beyond them. */
static bool parse(void)
{
    static struct acpi_info info = { .cpu_count = CPUS, .table_count = 2 };
    const struct acpi_table originals[] = { srat, slit };

    for (unsigned int i = 0; i < CPUS; i++)
        info.cpus[i].apic_id = i;
    for (unsigned int i = 0; i < 2; i++) {
        info.tables[i] =
            (struct acpi_table){ malloc(MAX(originals[i].size, 1UL)), originals[i].size };
        memcpy(info.tables[i].bytes, originals[i].bytes, originals[i].size);
    }

    bool usable = acpi_read_nodes(&info, &found);

    free(info.tables[0].bytes);
    free(info.tables[1].bytes);
    return usable;
}

static void write_two_nodes(void)
{
    srat_add_cpu(0, 2);
    srat_add_cpu(7, 0);
    srat_add_memory(0x1000, 0x2000, 0);
    srat_add_memory(0, 0xa0, 2);
    srat_add_memory(0xa0, 0x1000, 2);
}

TEST(nodes_are_numbered_as_they_appear_and_distances_follow_the_domains)
{
    write_two_nodes();
    slit_write(3, (const uint8_t[]){ 10, 0, 31, 0, 0, 0, 21, 0, 10 });
    CHECK(parse());
    CHECK_EQ(found.map.count, 2);
    CHECK(found.cpu_nodes[0] == 0 && found.cpu_nodes[7] == 1 && found.cpu_nodes[1] == NO_NODE);
    CHECK_EQ(found.map.range_count, 2);
    CHECK(found.map.ranges[0].end == 0x1000 && found.map.ranges[1].node == 1);
    CHECK(found.map.distances[0][1] == 21 && found.map.distances[1][0] == 31);
}

TEST(what_is_disabled_absent_or_not_ram_makes_no_node)
{
    write_two_nodes();
    srat_add_cpu(CPUS, 5);
    srat_add_memory(0, 0x100, 6)[28] = 0;
    srat_add_memory(0x4000, 0x5000, 7)[28] = 5;
    srat_add_memory(0x6000, 0x6000, 8);
    CHECK(parse());
    CHECK_EQ(found.map.count, 2);
}

TEST(first_revision_has_domains_of_8_bits)
{
    srat_add_cpu(0, 0x100);
    srat_add_memory(0, 0x100, 0x200);
    CHECK(parse() && found.map.count == 2);
    srat.bytes[8] = 1;
    CHECK(parse() && found.map.count == 1);
}

TEST(bad_slit_leaves_all_nodes_equally_far)
{
    machine_boot(1);
    write_two_nodes();
    slit_write(2, (const uint8_t[]){ 10, 30, 30, 10 });
    CHECK(parse() && logged("ACPI: the SLIT has no valid distances"));
    CHECK(found.map.distances[0][1] == 20 && found.map.distances[1][1] == 10);
}

static void check_refusal(const char *words)
{
    log_forget();
    CHECK(!parse() && logged(words));
    srat.size = 0;
}

TEST(faulty_srat_is_discarded_with_its_cause)
{
    machine_boot(1);
    write_two_nodes();
    srat_add_memory(0x800, 0x900, 0);
    check_refusal("the same memory in two nodes");
    srat_add_memory(0, 1, 0)[1] = 0;
    check_refusal("is damaged");
    srat_add_memory(BIT(52) - 1, BIT(52) + 1, 0);
    check_refusal("beyond the last address");
    for (unsigned long i = 0; i <= MAX_NODES; i++)
        srat_add_memory(i, i + 1, i);
    check_refusal("more than 64 nodes");
    for (unsigned long i = 0; i <= MAX_NODE_RANGES; i++)
        srat_add_memory(i, i + 1, i % 2);
    check_refusal("more than 256 ranges");
}

static void check_map(const struct node_map *map)
{
    CHECK(map->count >= 1 && map->count <= MAX_NODES);
    for (unsigned int i = 0; i < CPUS; i++)
        CHECK(found.cpu_nodes[i] < map->count || found.cpu_nodes[i] == NO_NODE);

    nodes_adopt(map);
    for (unsigned int i = 0; i < map->range_count; i++) {
        CHECK(map->ranges[i].node < map->count);
        CHECK_EQ(node_of_frame(as_mfn(map->ranges[i].first)), map->ranges[i].node);
        CHECK_EQ(node_of_frame(as_mfn(map->ranges[i].end - 1)), map->ranges[i].node);
    }
    for (unsigned int node = 0; node < map->count; node++) {
        node_set_t seen = 0;

        CHECK_EQ(node_by_distance(node, 0), node);
        for (unsigned int rank = 0; rank < map->count; rank++)
            seen |= BIT(node_by_distance(node, rank));
        CHECK_EQ(seen, all_nodes());
    }
}

void fuzz_run(void)
{
    uint8_t matrix[4 * 4];

    if (!frame_table)
        machine_boot(1);
    log_forget();
    srat.size = 0;
    for (unsigned int i = choose(12); i > 0; i--) {
        unsigned long first = rarely() ? choose_number() : choose(256);

        srat_add_cpu(choose(CPUS + 1), choose(5));
        srat_add_memory(first, first + choose(16), choose(4));
    }
    for (unsigned int i = 0; i < sizeof(matrix); i++)
        matrix[i] = LOCAL_DISTANCE + (i % 5 ? choose(8) : 0);
    slit_write(4, matrix);
    damage(slit.bytes, slit.size);
    if (srat.size)
        damage(srat.bytes, srat.size);
    if (parse())
        check_map(&found.map);

    memcpy(srat.bytes, "SRAT", 4);
    memcpy(slit.bytes, "SLIT", 4);
    srat.bytes[8] = 3;
}

TEST(random_tables_give_a_sound_map_or_none)
{
    fuzz_seeded(2000, 256);
}
