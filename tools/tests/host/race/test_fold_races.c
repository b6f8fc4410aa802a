/*
 * F8: two vCPUs switch processes and move between CPUs, which folds their kernel's text into a
 * large page, while one of them cuts the way to it. The fake TLB refuses an address in two sizes.
 */
#include "race/calls.h"

#include "common/port/vcpu.h"
#include "mm/kernel_text.h"

#define ACTIONS 24

static struct domain *d;

/* Set while a PTE on the way to the text is absent, and the call that cleared it has returned. */
static bool is_cut;
static bool has_seen_large_page;

static void check_tlb(void)
{
    const struct fake_tlb *tlb = fake_tlb_fill();

    for (size_t i = 0; i < tlb->count; i++) {
        CHECK(!(is_cut && tlb->entries[i].is_part));
        has_seen_large_page |= tlb->entries[i].is_part;
    }
}

/* The guest walks its tables before it takes each interrupt. */
static void compute(void)
{
    for (unsigned int turns = race_pick(40); turns; turns--) {
        race_pass();
        check_tlb();
        race_take_kick();
    }
}

static void switch_process(void)
{
    skip_wait_for_folds(d);
    CHECK_EQ(race_mmuext(MMUEXT_NEW_BASEPTR, roots[race_pick(ARRAY_SIZE(roots))]), 0);
}

static void cut_and_mend(void)
{
    static const unsigned int slots[] = { [1] = 7, [2] = TEXT_SLOT, [3] = IMAGE_SLOT };
    unsigned int level = 1 + race_pick(TOP_LEVEL - 1);
    pte_t old = table_of(tables[level])[slots[level]];

    CHECK_EQ(race_write_pte(tables[level], slots[level], 0, DOMID_SELF), 0);
    is_cut = true;
    compute();
    is_cut = false;
    CHECK_EQ(race_write_pte(tables[level], slots[level], old, DOMID_SELF), 0);
}

/* The CPU that has each vCPU, or that loads it next. */
static unsigned int hosts[GUEST_VCPUS];
static unsigned int actions_left[GUEST_VCPUS];

static void act(struct vcpu *v)
{
    unsigned int choice = race_pick(8);

    if (choice < 4) {
        switch_process();
    } else if (choice < 7) {
        (v->id ? compute : cut_and_mend)();
    } else {
        race_enter();
        arch_switch_vcpu(v, NULL);
        stores_drain();
        hosts[v->id] ^= GUEST_VCPUS;
    }
}

/* Each vCPU has two CPUs to itself. */
static void play(unsigned int cpu)
{
    struct vcpu *v = d->vcpus[cpu % GUEST_VCPUS];

    while (actions_left[v->id]) {
        if (hosts[v->id] != cpu) {
            race_pass();
            race_take_kick();
        } else if (!this_cpu()->vcpu) {
            RACE_CALL((arch_switch_vcpu(NULL, v), 0));
        } else {
            actions_left[v->id]--;
            act(v);
        }
    }
}

static void trial(void)
{
    tlb_settings.use_invpcid = race_pick(2);
    race_run(play, race_take_kick);
    model_check();
    CHECK(has_seen_large_page);
}

TEST(a_large_page_never_meets_small_ones_or_outlasts_its_tables)
{
    d = build_kernel((struct isolation){ .xpti = true, .tlb_mode = TLB_TAGGED, .view = true })
            ->domain;
    for_each_vcpu (v, d) {
        hosts[v->id] = v->id;
        actions_left[v->id] = ACTIONS;
        world_run(v, v->id);
    }
    race_in_guest = check_tlb;
    race_explore(trial, 8);
}
