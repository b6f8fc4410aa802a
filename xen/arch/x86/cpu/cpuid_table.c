/* Finds leaves in a table of CPUID's answers, and keeps the table within its own limits. */
#include "arch/x86/cpu/cpuid_table.h"

bool leaf_has_subleaves(uint32_t leaf)
{
    return leaf == LEAF_CACHES || leaf == LEAF_STRUCTURED || leaf == LEAF_TOPOLOGY ||
           leaf == LEAF_XSTATE;
}

static struct cpuid_leaf *element(struct cpuid_leaf *leaves, size_t count, uint32_t index)
{
    return index < count ? &leaves[bounded_index(index, count)] : NULL;
}

#define ELEMENT(array, index) element(array, ARRAY_SIZE(array), index)

struct cpuid_leaf *cpuid_find_leaf(struct cpuid_table *table, uint32_t leaf, uint32_t subleaf)
{
    switch (leaf) {
    case LEAF_CACHES:
        return ELEMENT(table->caches, subleaf);
    case LEAF_STRUCTURED:
        return ELEMENT(table->structured, subleaf);
    case LEAF_TOPOLOGY:
        return ELEMENT(table->topology, subleaf);
    case LEAF_XSTATE:
        return ELEMENT(table->xstate, subleaf);
    case LEAF_HYPERVISOR:
        return &table->hypervisor[0];
    case LEAF_HYPERVISOR + 0x100:
        return &table->hypervisor[1];
    default:
        if (leaf >= LEAF_EXTENDED)
            return ELEMENT(table->extended, leaf - LEAF_EXTENDED);
        return ELEMENT(table->basic, leaf);
    }
}

static void clear_from(struct cpuid_leaf *leaves, size_t count, size_t first)
{
    for (size_t i = first; i < count; i++)
        leaves[i] = (struct cpuid_leaf){ 0 };
}

#define CLEAR_FROM(array, first) clear_from(array, ARRAY_SIZE(array), first)

void cpuid_apply_limits(struct cpuid_table *table)
{
    uint32_t last_basic = MIN(table->basic[0].a, ARRAY_SIZE(table->basic) - 1);
    uint32_t last_structured = MIN(table->structured[0].a, ARRAY_SIZE(table->structured) - 1);
    uint32_t last_extended = MIN(table->extended[0].a & 0xffff, ARRAY_SIZE(table->extended) - 1);

    table->basic[0].a = last_basic;
    table->structured[0].a = last_structured;
    table->extended[0].a = LEAF_EXTENDED + last_extended;

    CLEAR_FROM(table->basic, last_basic + 1);
    CLEAR_FROM(table->structured, last_basic < LEAF_STRUCTURED ? 0 : last_structured + 1);
    CLEAR_FROM(table->extended, last_extended + 1);
    if (last_basic < LEAF_CACHES)
        CLEAR_FROM(table->caches, 0);
    if (last_basic < LEAF_TOPOLOGY)
        CLEAR_FROM(table->topology, 0);

    /* XSAVE is of no use without the leaf that gives its layout. */
    if (last_basic < LEAF_XSTATE) {
        CLEAR_FROM(table->xstate, 0);
        cpuid_set_feature(table, FEATURE(XSAVE), false);
    }
}
