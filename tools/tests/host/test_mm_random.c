/* Seeded random hypercalls from several domains and vCPUs, with the model checked after each. */
#include <stdlib.h>

#include "mm_script.h"
#include "mm_world.h"

#define SEEDS        6
#define SCRIPT_BYTES 40000

TEST(random_hypercalls_keep_every_count_and_never_expose_a_table)
{
    static uint8_t script[SCRIPT_BYTES];

    world_start();
    for (unsigned short seed = 0; seed < SEEDS; seed++) {
        unsigned short state[3] = { seed, seed, seed };

        for (size_t i = 0; i < sizeof(script); i++)
            script[i] = nrand48(state) >> 16;
        script_run(script, sizeof(script));
    }

    CHECK(script_totals.succeeded > 1000 && script_totals.refused > 1000);
    CHECK(world.restarts > 1000 && script_totals.abandoned > 20);
    CHECK(script_totals.root_changes > 200);
    CHECK(script_totals.grants > 20 && script_totals.emulated_writes > 50);
}
