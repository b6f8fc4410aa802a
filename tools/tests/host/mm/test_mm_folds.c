/*
 * F8: when a kernel's text gets large pages, and how it loses them. After every call the model
 * compares the copies with the guest's tables, and the fake TLB refuses a page in two sizes.
 */
#include "arch/x86/control/isolation.h"
#include "fuzz.h"
#include "mm/kernel_text.h"

static struct vcpu *v;

/* Any CPU may walk at any time, and does the most harm just before it is flushed. */
WRAP(void, xpti_advance_epoch, struct mm_locked held)
{
    unsigned int selected = this_cpu()->id;

    for (unsigned int cpu = 0; cpu < WORLD_CPUS; cpu++) {
        cpu_select(cpu);
        fake_tlb_fill();
    }
    cpu_select(selected);
    real_xpti_advance_epoch(held);
}

static void build_usual_kernel(void)
{
    v = build_kernel((struct isolation){ .xpti = true, .tlb_mode = TLB_TAGGED, .view = true });
}

static bool runs_on_large_page(struct vcpu *on)
{
    cpu_select(on->xpti->tlb.cpu);

    const struct fake_tlb *tlb = fake_tlb_fill();

    for (size_t i = 0; i < tlb->count; i++) {
        if (tlb->entries[i].is_part)
            return true;
    }
    return false;
}

static void switch_to(struct vcpu *on, mfn_t l4)
{
    CHECK_EQ(mmuext(on, MMUEXT_NEW_BASEPTR, l4), 0);
    model_check_tlb_is_fresh(on);
}

/* Skips the wait, and leaves both vCPUs on the first root. */
static bool folds(void)
{
    skip_wait_for_folds(v->domain);
    for (unsigned int i = ARRAY_SIZE(roots); i-- > 0;) {
        switch_to(v, roots[i]);
        switch_to(sibling(v), roots[i]);
    }
    CHECK_EQ(runs_on_large_page(v), runs_on_large_page(sibling(v)));
    return runs_on_large_page(v);
}

static void set(mfn_t table, unsigned int index, pte_t pte)
{
    CHECK_EQ(write_pte(v, table, index, pte), 0);
}

TEST(a_kernels_text_is_folded_after_some_switches_but_never_for_a_process)
{
    build_usual_kernel();
    for (unsigned int i = 1; i <= FOLD_INTERVAL; i++) {
        switch_to(v, roots[i % 2]);
        CHECK_EQ(runs_on_large_page(v), i == FOLD_INTERVAL);
    }
    CHECK_EQ(mmuext(v, MMUEXT_NEW_USER_BASEPTR, roots[0]), 0);
    CHECK_EQ(xpti_shadow_table(v, MODE_USER)[LAST_SLOT], table_of(roots[0])[LAST_SLOT]);
}

TEST(failed_tries_grow_rare_until_the_text_changes)
{
    build_usual_kernel();
    set(tables[1], 7, text_pte(7) | PTE_WRITABLE);
    for (unsigned int i = 0; i < 4 * FOLD_INTERVAL; i++)
        CHECK_EQ(mmuext(v, MMUEXT_NEW_BASEPTR, roots[0]), 0);
    CHECK_EQ(v->domain->mm->folds.failures, 2);

    set(tables[1], 7, text_pte(7));
    for (unsigned int i = 1; i <= FOLD_INTERVAL; i++)
        CHECK_EQ(mmuext(v, MMUEXT_NEW_BASEPTR, roots[i % 2]), 0);
    CHECK(runs_on_large_page(v));
}

TEST(any_write_on_the_way_to_a_large_page_undoes_it_on_every_vcpu)
{
    build_usual_kernel();

    const struct {
        mfn_t table;
        unsigned int index;
        pte_t pte;
    } writes[] = {
        { tables[1], 7, 0 },
        { tables[1], 7, text_pte(8) },
        { tables[2], TEXT_SLOT, 0 },
        { tables[2], 0, link_of(tables[1]) },
        { tables[3], IMAGE_SLOT, 0 },
        { tables[3], 0, link_of(tables[2]) },
        { roots[0], LAST_SLOT, link_of(tables[3]) },
    };

    for (unsigned int i = 0; i < ARRAY_SIZE(writes); i++) {
        pte_t old = table_of(writes[i].table)[writes[i].index];

        CHECK(folds());
        set(writes[i].table, writes[i].index, writes[i].pte);
        CHECK(!runs_on_large_page(v) && !runs_on_large_page(sibling(v)));
        switch_to(v, roots[1]);
        CHECK(!runs_on_large_page(v));
        set(writes[i].table, writes[i].index, old);
    }
}

TEST(an_l3_that_is_torn_down_and_made_anew_has_lost_its_copy)
{
    build_usual_kernel();
    CHECK(folds());
    switch_to(v, guest_of(v)->tables[TOP_LEVEL]);
    switch_to(sibling(v), guest_of(v)->tables[TOP_LEVEL]);
    for (unsigned int i = 0; i < ARRAY_SIZE(roots); i++)
        CHECK_EQ(mmuext(v, MMUEXT_UNPIN_TABLE, roots[i]), 0);
    table_of(tables[3])[IMAGE_SLOT] = 0;
    switch_to(v, roots[0]);
    CHECK(!runs_on_large_page(v));
}

TEST(only_what_one_large_page_can_say_is_folded)
{
    static const pte_t flips[] = { PTE_PRESENT, PTE_WRITABLE, PTE_USER, PTE_NO_EXECUTE };

    build_usual_kernel();
    for (unsigned int i = 0; i < ARRAY_SIZE(flips); i++) {
        set(tables[1], LAST_SLOT, text_pte(LAST_SLOT) ^ flips[i]);
        CHECK(!folds());
    }
    set(tables[1], LAST_SLOT, text_pte(0));
    CHECK(!folds());
}

/* The model checks both. */
TEST(a_fold_keeps_the_rights_of_its_branch_and_sets_accessed)
{
    build_usual_kernel();
    set(tables[1], LAST_SLOT, text_pte(LAST_SLOT) ^ ACCESSED_DIRTY);
    set(tables[2], TEXT_SLOT, link_of(tables[1]) ^ (PTE_ACCESSED | PTE_NO_EXECUTE));
    set(tables[3], IMAGE_SLOT, link_of(tables[2]) ^ PTE_ACCESSED);
    CHECK(folds());
}

/* Puts an L1 with 512 leaves from `first` on in the place of the text's. */
static void replace_text(pte_t first)
{
    mfn_t l1 = new_frame(v);

    for (unsigned long index = 0; index < TABLE_ENTRIES; index++)
        table_of(l1)[index] = first + index * PAGE_SIZE;
    set(tables[2], TEXT_SLOT, link_of(l1));
}

TEST(leaves_that_are_all_alike_must_be_aligned_read_only_and_the_kernels)
{
    build_usual_kernel();
    replace_text(text_pte(0) | PTE_WRITABLE);
    CHECK(!folds());
    replace_text(text_pte(0) | PTE_USER);
    CHECK(!folds());
    replace_text(text_pte(0) | PTE_NO_EXECUTE);
    CHECK(folds());

    /* A run that starts one frame late needs the frame after the extent. */
    v->domain->max_pages = WORLD_FRAMES;
    while (frame_of(mfn_add(text, TABLE_ENTRIES))->owner != FRAME_OWNER(1))
        new_frame(v);
    replace_text(text_pte(1));
    CHECK(!folds());
}

TEST(a_table_with_a_memory_error_is_not_read_for_folding)
{
    build_usual_kernel();
    world_enter(v);
    frame_of(tables[1])->flags |= FRAME_POISONED;
    world_leave();
    CHECK(!folds());
}

TEST(nothing_is_folded_beside_global_pages)
{
    v = build_kernel((struct isolation){ .tlb_mode = TLB_GLOBAL });
    CHECK(!folds());
}

TEST(a_change_to_global_pages_undoes_the_folds)
{
    build_usual_kernel();
    CHECK(folds());
    world_stop(v);
    world_stop(sibling(v));
    world_enter(start_vcpu(0));
    CHECK_EQ(isolation_change(v->domain, (struct isolation_request){ .xpti = CHOICE_OFF }), 0);
    world_leave();
    CHECK_EQ(v->domain->xpti->isolation.tlb_mode, TLB_GLOBAL);
    world_run(v, 2);
    CHECK(!runs_on_large_page(v));
}

TEST(nothing_is_folded_without_fast_paths)
{
    CHECK(machine_option("fast-paths", "false"));
    v = build_kernel((struct isolation){ .xpti = true, .tlb_mode = TLB_TAGGED });
    CHECK(!folds());
}

TEST(folding_waits_for_memory_and_returns_it)
{
    world_start();

    unsigned long free_frames = heap_free_frames();

    build_usual_kernel();
    world_hog_memory(1);
    CHECK(!folds());
    world_release_memory();
    CHECK(folds());
    world_destroy_guest(guest_of(v));
    CHECK_EQ(heap_free_frames(), free_frames);
}

static void set_tracking(unsigned int operation)
{
    struct xen_domctl_shadow_op op = { .op = operation };

    world_stop(v);
    world_stop(sibling(v));
    world_enter_anywhere();
    CHECK_EQ(mm_dirty_log_op(v->domain, &op), 0);
    world_leave();
}

TEST(folds_give_way_to_dirty_tracking_and_come_back_after_a_live_update)
{
    build_usual_kernel();
    CHECK(folds());
    set_tracking(XEN_DOMCTL_SHADOW_OP_ENABLE_LOGDIRTY);
    CHECK(!folds());
    set(tables[1], 7, text_pte(7) & ~PTE_ACCESSED);
    CHECK(!folds() && !(table_of(tables[1])[7] & PTE_ACCESSED));
    set_tracking(XEN_DOMCTL_SHADOW_OP_OFF);
    CHECK(folds());

    world_update();
    v = world.guests[1].domain->vcpus[0];
    set(tables[2], 0, 0);
    CHECK(folds());
    set(tables[1], 7, 0);
    CHECK(!runs_on_large_page(v));
}

void fuzz_run(void)
{
    if (!v)
        build_usual_kernel();
    while (more_choices()) {
        struct vcpu *on = v->domain->vcpus[choose(GUEST_VCPUS)];
        unsigned int level = 1 + choose(TOP_LEVEL);
        const unsigned int slots[] = { 0, 7, TEXT_SLOT, IMAGE_SLOT, LAST_SLOT };
        mfn_t table = level == TOP_LEVEL ? CHOOSE_FROM(roots) : tables[level];
        pte_t pte = level == 1 ? text_pte(slots[1]) : link_of(tables[level - 1]);

        if (choose(2)) {
            v->domain->mm->folds.switches = choose(2) << 30;
            switch_to(on, CHOOSE_FROM(roots));
        } else if (choose(4)) {
            CHECK_EQ(write_pte(on, table, slots[level], choose(8) ? pte : 0), 0);
        } else {
            world_run(on, choose(WORLD_CPUS));
        }
    }
}

TEST(random_writes_and_switches_keep_the_copies_true)
{
    fuzz_seeded(1, 1500);
    CHECK(v->domain->xpti->domain_flushes > 20);
}
