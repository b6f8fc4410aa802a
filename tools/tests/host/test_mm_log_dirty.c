/* Dirty tracking: every kind of write is reported, and nothing else is. */
#include <string.h>

#include "arch/x86/xpti/hypervisor_map.h"
#include "arch/x86/xpti/soft_tlb.h"
#include "mm_world.h"

#include <xen/domctl.h>

#define REPORTED_PAGES 8192
#define PAGE_NUMBER    70
#define TABLE_NUMBER   71

static struct vcpu *control, *guest;
static mfn_t page;

static int shadow_op(unsigned int command, unsigned int mode)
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
        result = mm_shadow_op(guest->domain, &op);
        world_leave();
    } while (result == -XEN_ERESTART);
    world_run(guest, 1);
    return result;
}

static bool was_reported(pfn_t pfn)
{
    return bitmap_test(arguments_of(control), pfn);
}

static bool next_round_has(pfn_t pfn)
{
    CHECK_EQ(shadow_op(XEN_DOMCTL_SHADOW_OP_CLEAN, 0), 0);
    return was_reported(pfn);
}

/* Tracks a guest that has one page at SPARE_ADDRESS. */
static void start_tracking(pte_t flags)
{
    control = start_vcpu(0);
    guest = start_vcpu(1);
    world_run(control, 0);
    world_run(guest, 1);
    page = new_frame(guest);
    m2p_table[page] = PAGE_NUMBER;
    m2p_table[first_l1(guest)] = TABLE_NUMBER;
    CHECK_EQ(map_spare(guest, pte_make(page, flags)), 0);
    CHECK_EQ(shadow_op(XEN_DOMCTL_SHADOW_OP_ENABLE_LOGDIRTY, 0), 0);
}

/* What the CPU would find for SPARE_ADDRESS, after a fault if one is asked for. */
static pte_t soft_entry_after(bool faults, unsigned int access, bool handled)
{
    pte_t entry;

    world_enter(guest);
    if (faults)
        CHECK_EQ(mm_handle_tracking_fault(guest, MODE_KERNEL, SPARE_ADDRESS, &access), handled);
    soft_tlb_catch_up(guest);
    entry = soft_tlb_leaves(guest, MODE_KERNEL, SPARE_ADDRESS)[SPARE_SLOT];
    world_leave();
    return entry;
}

TEST(a_read_gives_no_write_access_and_no_mark)
{
    start_tracking(READ_WRITE | PTE_DIRTY);
    CHECK_EQ(soft_entry_after(true, 0, true) & READ_WRITE, READ_ONLY);
    CHECK(!next_round_has(PAGE_NUMBER));
}

TEST(a_write_is_reported_once_and_must_fault_again_after_that)
{
    start_tracking(READ_WRITE | PTE_DIRTY);
    world.budget = 1;
    CHECK_EQ(soft_entry_after(true, FAULT_WRITE, true) & READ_WRITE, READ_WRITE);
    CHECK_EQ(shadow_op(XEN_DOMCTL_SHADOW_OP_PEEK, 0), 0);
    CHECK(was_reported(PAGE_NUMBER));
    CHECK(next_round_has(PAGE_NUMBER));
    CHECK_EQ(soft_entry_after(false, 0, false), 0);
    CHECK(!next_round_has(PAGE_NUMBER));
}

TEST(setting_the_dirty_bit_dirties_the_table)
{
    start_tracking(READ_WRITE);
    soft_entry_after(true, FAULT_WRITE, true);
    CHECK(spare_entry(guest) & PTE_DIRTY);
    CHECK(next_round_has(TABLE_NUMBER));
}

TEST(a_write_to_a_read_only_page_stays_the_guests_fault)
{
    start_tracking(READ_ONLY);
    CHECK_EQ(soft_entry_after(true, FAULT_WRITE, false), 0);
    CHECK(!next_round_has(PAGE_NUMBER));
}

TEST(a_page_flush_drops_the_soft_entry)
{
    start_tracking(READ_WRITE);
    CHECK(soft_entry_after(true, 0, true));
    CHECK_EQ(map_spare(guest, 0), 0);
    CHECK_EQ(mmuext(guest, MMUEXT_INVLPG_LOCAL, SPARE_ADDRESS), 0);
    CHECK_EQ(soft_entry_after(false, 0, false), 0);
    CHECK(next_round_has(TABLE_NUMBER));
}

TEST(a_page_flush_leaves_the_hypervisors_tables_alone)
{
    start_tracking(READ_WRITE);
    CHECK_EQ(mmuext(guest, MMUEXT_INVLPG_LOCAL, ENTRY_PAGE_START), 0);
    soft_entry_after(false, 0, false);
    CHECK(guest->xpti->window.l1[WINDOW_ENTRY_PAGE] & PTE_PRESENT);
}

TEST(the_hypervisors_own_write_is_reported)
{
    const uint64_t word = 1;

    start_tracking(READ_WRITE | PTE_DIRTY);
    world_enter(guest);
    CHECK_EQ(copy_to_guest(SPARE_ADDRESS, &word, sizeof(word)), 0);
    world_leave();
    CHECK(next_round_has(PAGE_NUMBER));
}

TEST(tracking_gives_its_tables_back_and_refuses_reports_when_off)
{
    unsigned long free_when_off;

    start_tracking(READ_WRITE);
    CHECK_EQ(shadow_op(XEN_DOMCTL_SHADOW_OP_ENABLE_LOGDIRTY, 0), -XEN_EINVAL);
    CHECK_EQ(shadow_op(XEN_DOMCTL_SHADOW_OP_OFF, 0), 0);
    CHECK_EQ(shadow_op(XEN_DOMCTL_SHADOW_OP_CLEAN, 0), -XEN_EINVAL);
    free_when_off = heap_free_frames();

    world_hog_memory(SOFT_TLB_TABLES + 8);
    CHECK_EQ(shadow_op(XEN_DOMCTL_SHADOW_OP_ENABLE_LOGDIRTY, 0), -XEN_ENOMEM);
    world_release_memory();
    CHECK_EQ(heap_free_frames(), free_when_off);
    CHECK(!soft_tlb_is_on(guest));
}
