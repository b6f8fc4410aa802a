/* Dirty tracking: every kind of write is reported, and nothing else is. */
#include <string.h>

#include "arch/x86/mm/dirty/mirror.h"
#include "common/port/guest_copy.h"
#include "mm/world.h"

#include <xen/event_channel.h>

#define REPORTED_PAGES 16384
#define PAGE_NUMBER    70
#define TABLE_NUMBER   71

static struct vcpu *control, *guest;
static mfn_t page;

static int dirty_log_op(unsigned int command, unsigned int mode)
{
    struct xen_domctl_shadow_op op = {
        .op = command,
        .mode = mode,
        .dirty_bitmap.p = (void *)argument_address(control),
        .pages = REPORTED_PAGES,
    };
    int result;

    world_stop(guest);
    do {
        world_enter(control);
        result = mm_dirty_log_op(guest->domain, &op);
        world_leave();
    } while (result == -XEN_ERESTART);
    world_run(guest, 1);
    return result;
}

static bool was_reported(unsigned long bit)
{
    return bitmap_test(arguments_of(control), bit);
}

static bool next_round_has(unsigned long bit)
{
    CHECK_EQ(dirty_log_op(XEN_DOMCTL_SHADOW_OP_CLEAN, 0), 0);
    return was_reported(bit);
}

static bool last_round_has(unsigned long bit)
{
    CHECK_EQ(dirty_log_op(XEN_DOMCTL_SHADOW_OP_CLEAN, XEN_DOMCTL_SHADOW_LOGDIRTY_FINAL), 0);
    return was_reported(bit);
}

static unsigned long number_of(mfn_t mfn)
{
    return pfn_number(m2p_read(mfn));
}

/* A change is in the next round, and in no later one. */
static bool was_marked(mfn_t mfn)
{
    return next_round_has(number_of(mfn)) && !next_round_has(number_of(mfn));
}

/* Tracks a guest that has one page at SPARE_ADDRESS. */
static void start_tracking(pte_t flags)
{
    control = start_vcpu(0);
    guest = start_vcpu(1);
    world_run(control, 0);
    world_run(guest, 1);
    page = new_frame(guest);
    m2p_write(page, as_pfn(PAGE_NUMBER));
    m2p_write(first_l1(guest), as_pfn(TABLE_NUMBER));
    CHECK_EQ(map_spare(guest, pte_make(page, flags)), 0);
    CHECK_EQ(dirty_log_op(XEN_DOMCTL_SHADOW_OP_ENABLE_LOGDIRTY, 0), 0);
}

static bool touch(unsigned long address, unsigned int access)
{
    bool handled;

    world_enter(guest);
    handled = mm_handle_tracking_fault(guest, MODE_KERNEL, as_gva(address), &access);
    world_leave();
    return handled;
}

/* What the CPU would find for an address. */
static pte_t seen_at(unsigned long address)
{
    pte_t entry = pte_make(virt_to_mfn(xpti_shadow_table(guest, MODE_KERNEL)), PTE_PRESENT);

    for (unsigned int level = TOP_LEVEL; entry && level; level--)
        entry = table_of(pte_mfn(entry))[table_index(address, level)];
    return entry;
}

static pte_t rights_after(unsigned int access)
{
    CHECK(touch(SPARE_ADDRESS, access));
    return seen_at(SPARE_ADDRESS) & READ_WRITE;
}

TEST(a_read_gives_no_write_access_and_no_mark)
{
    start_tracking(READ_WRITE | PTE_DIRTY);
    CHECK_EQ(rights_after(0), READ_ONLY);
    CHECK(!next_round_has(PAGE_NUMBER));
}

TEST(a_write_is_reported_once_and_must_fault_again_after_that)
{
    start_tracking(READ_WRITE | PTE_DIRTY);
    machine.work_budget = 1;
    CHECK_EQ(rights_after(FAULT_WRITE), READ_WRITE);
    CHECK_EQ(dirty_log_op(XEN_DOMCTL_SHADOW_OP_PEEK, 0), 0);
    CHECK(was_reported(PAGE_NUMBER));
    CHECK(next_round_has(PAGE_NUMBER));
    CHECK_EQ(seen_at(SPARE_ADDRESS), 0);
    CHECK(!next_round_has(PAGE_NUMBER));
}

TEST(setting_the_dirty_bit_dirties_the_table)
{
    start_tracking(READ_WRITE);
    CHECK(touch(SPARE_ADDRESS, FAULT_WRITE));
    CHECK(spare_pte(guest) & PTE_DIRTY);
    CHECK(next_round_has(TABLE_NUMBER));
}

TEST(a_write_to_a_read_only_page_stays_the_guests_fault)
{
    start_tracking(READ_ONLY);
    CHECK(!touch(SPARE_ADDRESS, FAULT_WRITE));
    CHECK(!next_round_has(PAGE_NUMBER));
}

TEST(a_write_to_a_table_goes_through_to_its_mirror)
{
    start_tracking(READ_WRITE | PTE_DIRTY);
    CHECK_EQ(rights_after(FAULT_WRITE), READ_WRITE);
    CHECK_EQ(map_spare(guest, 0), 0);
    CHECK_EQ(seen_at(SPARE_ADDRESS), 0);
    CHECK_EQ(map_spare(guest, pte_make(page, READ_WRITE | PTE_DIRTY)), 0);
    CHECK_EQ(seen_at(SPARE_ADDRESS), spare_pte(guest));

    /* The walker must get its chance to set D and A again. */
    CHECK_EQ(map_spare(guest, pte_make(page, READ_WRITE)), 0);
    CHECK_EQ(seen_at(SPARE_ADDRESS) & READ_WRITE, READ_ONLY);
    CHECK_EQ(map_spare(guest, pte_make(page, PTE_PRESENT)), 0);
    CHECK_EQ(seen_at(SPARE_ADDRESS), 0);
    CHECK(next_round_has(TABLE_NUMBER));
}

TEST(a_new_root_leads_to_the_mirrors_that_exist)
{
    start_tracking(READ_ONLY);
    CHECK_EQ(rights_after(0), READ_ONLY);

    mfn_t l4 = new_frame(guest);

    table_of(l4)[BASE_L4_SLOT] = pte_make(guest_of(guest)->tables[3], READ_WRITE);
    CHECK_EQ(mmuext(guest, MMUEXT_NEW_BASEPTR, l4), 0);
    CHECK_EQ(seen_at(SPARE_ADDRESS), spare_pte(guest));
}

/* Each life of a table takes a new mirror, and shows nothing of the last. */
static void remake_a_table(unsigned int times)
{
    const unsigned long address = BASE_ADDRESS + TABLE_ENTRIES * PAGE_SIZE;
    mfn_t l1 = new_frame(guest), l2 = guest_of(guest)->tables[2];

    for (unsigned int turn = 0; turn < times; turn++) {
        unsigned int slot = turn % 2;

        CHECK_EQ(write_pte(guest, l1, slot, pte_make(page, READ_ONLY)), 0);
        CHECK_EQ(write_pte(guest, l1, !slot, 0), 0);
        CHECK_EQ(write_pte(guest, l2, 1, pte_make(l1, READ_WRITE)), 0);
        CHECK(touch(address + slot * PAGE_SIZE, 0));
        CHECK(seen_at(address + slot * PAGE_SIZE) && !seen_at(address + !slot * PAGE_SIZE));
        CHECK_EQ(write_pte(guest, l2, 1, 0), 0);
    }
}

TEST(mirrors_are_reused_once_they_reach_their_cap)
{
    start_tracking(READ_ONLY);

    const struct mirror_pool *pool = &guest->domain->mm->mirrors;

    remake_a_table(pool->cap + 10);
    CHECK(pool->allocated == pool->cap && pool->used < 20);
}

TEST(tracking_goes_on_when_the_host_has_no_more_memory)
{
    start_tracking(READ_ONLY);
    world_hog_memory(1);
    remake_a_table(3 * FIRST_MIRRORS);
    CHECK_EQ(guest->domain->mm->mirrors.allocated, FIRST_MIRRORS);
}

TEST(the_hypervisors_own_write_is_reported)
{
    const uint64_t word = 1;

    start_tracking(READ_WRITE | PTE_DIRTY);
    world_enter(guest);
    CHECK_EQ(copy_to_guest(as_gva(SPARE_ADDRESS), &word, sizeof(word)), 0);
    world_leave();
    CHECK(next_round_has(PAGE_NUMBER));
}

TEST(a_write_across_two_pages_is_reported_for_both)
{
    const uint64_t word = 1;
    mfn_t first;

    start_tracking(READ_WRITE);
    first = guest_of(guest)->arguments;
    world_enter(guest);
    CHECK_EQ(copy_to_guest(as_gva(argument_address(guest) + PAGE_SIZE - 4), &word, sizeof(word)),
             0);
    world_leave();
    CHECK(next_round_has(number_of(first)) && was_reported(number_of(mfn_add(first, 1))));
}

TEST(an_emulated_table_write_is_reported)
{
    pte_t *slot;

    start_tracking(READ_WRITE);
    slot = &table_of(first_l1(guest))[SPARE_INDEX];
    world_enter(guest);

    struct mm_locked mm = mm_lock(guest->domain);

    CHECK_EQ(mm_swap_pte(mm, slot, *slot, 0), 0);
    mm_unlock(mm);
    xpti_flush_local(guest, as_gva(SPARE_ADDRESS));
    world_leave();
    CHECK(was_marked(first_l1(guest)));
}

/* The toolstack sends a frame's type and pin with its contents. */
TEST(every_change_of_type_or_pin_is_reported)
{
    start_tracking(READ_ONLY);

    mfn_t l2 = guest_of(guest)->tables[2];

    CHECK_EQ(write_pte(guest, l2, 1, pte_make(page, READ_WRITE)), 0);
    CHECK(was_marked(page));
    CHECK_EQ(pin(guest, page, 1), 0);
    CHECK(was_marked(page));
    CHECK_EQ(mmuext(guest, MMUEXT_UNPIN_TABLE, page), 0);
    CHECK(was_marked(page));
    CHECK_EQ(write_pte(guest, l2, 1, 0), 0);
    CHECK(was_marked(page));
}

TEST(a_new_frame_and_a_new_number_are_reported)
{
    struct mmu_update *update;

    start_tracking(READ_ONLY);
    CHECK(was_marked(new_frame(guest)));

    update = arguments_of(guest);
    *update = (struct mmu_update){ mfn_to_paddr(page) | MMU_MACHPHYS_UPDATE, PAGE_NUMBER + 100 };
    CHECK_EQ(hypercall(guest, do_mmu_update, argument_address(guest), 1, 0, DOMID_SELF), 0);
    CHECK(next_round_has(PAGE_NUMBER + 100));
}

TEST(clearing_copying_and_writing_a_descriptor_are_reported)
{
    struct mmuext_op *copy;

    start_tracking(READ_ONLY);
    CHECK_EQ(mmuext(guest, MMUEXT_CLEAR_PAGE, page), 0);
    CHECK(was_marked(page));

    copy = arguments_of(guest);
    *copy = (struct mmuext_op){ MMUEXT_COPY_PAGE,
                                { mfn_number(page) },
                                { .src_mfn = mfn_number(first_l1(guest)) } };
    CHECK_EQ(hypercall(guest, do_mmuext_op, argument_address(guest), 1, 0, DOMID_SELF), 0);
    CHECK(was_marked(page));

    CHECK_EQ(hypercall(guest, do_update_descriptor, mfn_to_paddr(page), 0, 0, 0), 0);
    CHECK(was_marked(page));
}

TEST(a_descriptor_frame_is_reported_in_the_last_round_or_when_its_use_ends)
{
    start_tracking(READ_ONLY);

    struct hold *hold = hold_frame(guest_of(guest), page, TYPE_DESCRIPTORS);

    xpti_window_set_gdt_page(guest, 0, page);
    CHECK(last_round_has(PAGE_NUMBER));
    xpti_window_set_gdt_page(guest, 0, INVALID_MFN);
    xpti_window_set_ldt_page(guest, 15, page);
    CHECK(last_round_has(PAGE_NUMBER));
    xpti_window_set_ldt_page(guest, 15, INVALID_MFN);
    release_hold(hold);
    CHECK(was_marked(page));
}

TEST(a_writable_grant_is_reported_in_the_last_round_or_when_its_use_ends)
{
    start_tracking(READ_ONLY);

    paddr_t entry = mfn_to_paddr(first_l1(control)) + SPARE_INDEX * sizeof(pte_t);
    struct hold *hold = grant_map(control, guest_of(guest), page, false, entry);

    CHECK(!last_round_has(PAGE_NUMBER) && grant_unmap(hold) && !next_round_has(PAGE_NUMBER));
    hold = grant_map(control, guest_of(guest), page, true, entry);
    CHECK(last_round_has(PAGE_NUMBER));
    CHECK(grant_unmap(hold) && was_marked(page));
}

/* Both requests begin with the frame. */
static void give_to_events(unsigned int command, mfn_t mfn)
{
    struct evtchn_init_control *op = arguments_of(guest);
    unsigned long args[HYPERCALL_ARGS] = { command, argument_address(guest) };

    *op = (struct evtchn_init_control){ .control_gfn = mfn_number(mfn) };
    world_enter(guest);
    CHECK_EQ(do_event_channel_op(guest, args), 0);
    note_hold((struct hold){ guest_of(guest), mfn, .type = TYPE_WRITABLE });
    world_leave();
}

TEST(the_frames_of_events_and_of_vcpu_info_are_in_the_last_round)
{
    start_tracking(READ_ONLY);

    mfn_t control_block = new_frame(guest), event_array = new_frame(guest);

    give_to_events(EVTCHNOP_init_control, control_block);
    give_to_events(EVTCHNOP_expand_array, event_array);
    CHECK(!next_round_has(PAGE_NUMBER));
    CHECK(!last_round_has(PAGE_NUMBER));
    CHECK(was_reported(number_of(control_block)) && was_reported(number_of(event_array)));
    guest->info = mfn_to_virt(page);
    CHECK(last_round_has(PAGE_NUMBER));
}

static void map_in_dom0(unsigned int copy, pte_t flags)
{
    CHECK_EQ(write_pte_from(control, first_l1(control), SPARE_INDEX + copy,
                            flags ? pte_make(page, flags) : 0, guest->domain->id),
             0);
    CHECK_EQ(request_flush(control, MMUEXT_TLB_FLUSH_ALL, 0), 0);
}

TEST(what_dom0_maps_writable_is_reported_in_the_last_round_or_when_unmapped)
{
    start_tracking(READ_ONLY);
    map_in_dom0(0, READ_ONLY);
    CHECK(!last_round_has(PAGE_NUMBER));
    map_in_dom0(0, READ_WRITE);
    CHECK(last_round_has(PAGE_NUMBER) && !was_reported(TABLE_NUMBER));
    map_in_dom0(0, 0);
    CHECK(was_marked(page) && !last_round_has(PAGE_NUMBER));
}

TEST(with_many_writable_mappings_in_dom0_the_last_round_has_every_page)
{
    start_tracking(READ_ONLY);
    for (unsigned int copy = 0; copy <= LISTED_FOREIGN_WRITES; copy++)
        map_in_dom0(copy, READ_WRITE);
    for (unsigned int copy = 0; copy < LISTED_FOREIGN_WRITES; copy++)
        map_in_dom0(copy, 0);
    CHECK(!next_round_has(TABLE_NUMBER));
    CHECK(last_round_has(PAGE_NUMBER) && was_reported(TABLE_NUMBER));
    map_in_dom0(LISTED_FOREIGN_WRITES, 0);
    CHECK(!last_round_has(TABLE_NUMBER));
}

TEST(numbers_beyond_the_bitmap_are_in_the_last_round_alone)
{
    start_tracking(READ_ONLY);

    unsigned long beyond = guest->domain->mm->log_dirty.tracked;

    CHECK(beyond < REPORTED_PAGES && !next_round_has(beyond));
    CHECK(last_round_has(beyond) && !was_reported(beyond - 1));
}

TEST(tracking_gives_its_tables_back_and_refuses_reports_when_off)
{
    unsigned long free_when_off;

    start_tracking(READ_WRITE);
    CHECK_EQ(dirty_log_op(XEN_DOMCTL_SHADOW_OP_ENABLE_LOGDIRTY, 0), -XEN_EINVAL);
    CHECK_EQ(dirty_log_op(XEN_DOMCTL_SHADOW_OP_OFF, 0), 0);
    CHECK_EQ(dirty_log_op(XEN_DOMCTL_SHADOW_OP_CLEAN, 0), -XEN_EINVAL);
    free_when_off = heap_free_frames();

    world_hog_memory(FIRST_MIRRORS - 1);
    CHECK_EQ(dirty_log_op(XEN_DOMCTL_SHADOW_OP_ENABLE_LOGDIRTY, 0), -XEN_ENOMEM);
    world_release_memory();
    CHECK_EQ(heap_free_frames(), free_when_off);
    CHECK(!xpti_is_tracked(guest));
}

/* A13 */
TEST(the_last_round_covers_an_interrupted_validation)
{
    start_tracking(READ_WRITE);

    mfn_t l2 = new_frame(guest), l1s[] = { new_frame(guest), new_frame(guest) };
    unsigned long args[HYPERCALL_ARGS] = { argument_address(guest), 1, 0, DOMID_SELF };

    for (unsigned int i = 0; i < 2; i++)
        table_of(l2)[i] = pte_make(l1s[i], READ_WRITE);
    CHECK(next_round_has(number_of(l1s[1])));
    *(struct mmuext_op *)arguments_of(guest) =
        (struct mmuext_op){ MMUEXT_PIN_L2_TABLE, .arg1.mfn = mfn_number(l2) };
    machine.work_budget = 1;
    CHECK_EQ(hypercall_once(guest, do_mmuext_op, args), -XEN_ERESTART);
    CHECK_EQ(frame_table_level(frame_of(l1s[1])), 0);

    CHECK(last_round_has(number_of(l1s[1])) && was_reported(number_of(l2)));
    CHECK(mm_is_finished(guest->domain));
}
