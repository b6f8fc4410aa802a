/*
 * The profile: the events of ring 0, by the instruction that caused them.
 * It is exact while the CPUs take turns, as they do under -icount.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "cpu.h"
#include "internal.h"

uint64_t *tlbcpu_profile_now;

/* From an address to its counters.  Generated code points into them, so none is ever freed. */
static GHashTable *places;
static GMutex lock;

uint64_t *tlbcpu_profile_at(vaddr pc)
{
    uint64_t *counters;

    if (!tlbcpu_options.profile) {
        return NULL;
    }
    g_mutex_lock(&lock);
    if (!places) {
        places = g_hash_table_new(NULL, NULL);
    }
    counters = g_hash_table_lookup(places, GSIZE_TO_POINTER(pc));
    if (!counters) {
        counters = g_new0(uint64_t, EV_COUNT);
        g_hash_table_insert(places, GSIZE_TO_POINTER(pc), counters);
    }
    g_mutex_unlock(&lock);
    return counters;
}

static void drain_place(void *pc, void *value, void *json)
{
    uint64_t *counters = value;

    for (int event = 0; event < EV_COUNT; event++) {
        if (counters[event]) {
            g_string_append_printf(json, "[%" PRIu64 ",\"%s\",%" PRId64 "],", (uint64_t)pc,
                                   event_names[event], (int64_t)counters[event]);
            counters[event] = 0;
        }
    }
}

void profile_drain(GString *json)
{
    g_mutex_lock(&lock);
    if (places) {
        g_string_append(json, ",\"profile\":[");
        g_hash_table_foreach(places, drain_place, json);
        if (g_str_has_suffix(json->str, ",")) {
            g_string_truncate(json, json->len - 1);
        }
        g_string_append_c(json, ']');
    }
    g_mutex_unlock(&lock);
}
