/* Retired frames: what the heap does with them, and what the toolstack is told. */
#include <stdlib.h>
#include <string.h>

#include "common/mem/retirement.h"
#include "machine/guest.h"
#include "test.h"

#include <xen/sysctl.h>

#define RUBBISH 0xa5

static struct domain *control;
static uint32_t statuses[256];

static void boot(void)
{
    machine.frames = 8192;
    machine.shares_test_memory = true;
    machine_boot(1);
    control = guest_start(0, 1);
}

static long request_range(uint32_t command, uint32_t start, uint32_t end)
{
    struct xen_sysctl op = { .cmd = XEN_SYSCTL_page_offline_op,
                             .interface_version = XEN_SYSCTL_INTERFACE_VERSION,
                             .u.page_offline = { command, start, end, { statuses } } };

    return HYPERCALL(control->vcpus[0], sysctl, (unsigned long)&op);
}

static uint32_t request(uint32_t command, mfn_t mfn)
{
    CHECK_EQ(request_range(command, mfn_number(mfn), mfn_number(mfn)), 0);
    return statuses[0];
}

static mfn_t dirty_free_frame(void)
{
    mfn_t mfn = heap_alloc(0, ANY_ADDRESS);

    memset(mfn_to_virt(mfn), RUBBISH, PAGE_SIZE);
    heap_free(mfn, 0);
    return mfn;
}

/* Takes all free memory, none of which may be marked, and gives the number of frames. */
static unsigned long drain_heap(void)
{
    unsigned long count = 0;

    for (mfn_t mfn; !mfn_is_invalid(mfn = heap_alloc(0, ANY_ADDRESS)); count++)
        CHECK_EQ(frame_mark_of(mfn), MARK_NONE);
    return count;
}

TEST(free_frame_is_neither_scrubbed_nor_given_out)
{
    boot();

    mfn_t mfn = dirty_free_frame();
    unsigned long before = heap_free_frames();

    CHECK_EQ(frame_retire(mfn, MARK_POISONED), 0);
    CHECK_EQ(heap_free_frames(), before - 1);
    while (heap_scrub_some())
        continue;
    CHECK_EQ(drain_heap(), before - 1);
    CHECK_EQ(*(uint8_t *)mfn_to_virt(mfn), RUBBISH);
}

TEST(marked_frames_drop_out_of_a_block_as_it_is_freed)
{
    boot();

    unsigned long before = heap_free_frames();
    mfn_t block = heap_alloc(4, ANY_ADDRESS);
    static const unsigned int marked[] = { 15, 0, 6, 7 };

    for (unsigned int i = 0; i < ARRAY_SIZE(marked); i++)
        CHECK_EQ(frame_retire(mfn_add(block, marked[i]), MARK_POISONED), 0);
    CHECK_EQ(frame_of(block)->owner, FRAME_OWNER_HYPERVISOR);
    heap_free(block, 4);
    CHECK_EQ(drain_heap(), before - ARRAY_SIZE(marked));
}

TEST(any_order_of_offline_and_online_loses_no_memory)
{
    boot();

    unsigned long before = heap_free_frames();
    mfn_t block = heap_alloc(9, ANY_ADDRESS);

    heap_free(block, 9);
    srand(1);
    for (unsigned int round = 0; round < 5000; round++) {
        mfn_t mfn = mfn_add(block, rand() % 512);

        if (rand() % 2)
            CHECK_EQ(frame_retire(mfn, MARK_OFFLINE), 0);
        else
            frame_bring_back(mfn);
    }
    for (unsigned int i = 0; i < 512; i++)
        frame_bring_back(mfn_add(block, i));
    CHECK(mfn_equal(heap_alloc(9, ANY_ADDRESS), block));
    CHECK_EQ(drain_heap(), before - 512);
}

TEST(toolstack_takes_a_free_frame_offline_and_back)
{
    boot();

    mfn_t mfn = dirty_free_frame();

    CHECK_EQ(request(sysctl_query_page_offline, mfn), 0);
    CHECK_EQ(request(sysctl_page_offline, mfn), PG_OFFLINE_OFFLINED);
    CHECK_EQ(request(sysctl_page_offline, mfn), PG_OFFLINE_OFFLINED);
    CHECK_EQ(request(sysctl_query_page_offline, mfn), PG_OFFLINE_STATUS_OFFLINED);
    CHECK_EQ(request(sysctl_page_online, mfn), PG_ONLINE_ONLINED);
    CHECK_EQ(request(sysctl_page_online, mfn), 0);
    drain_heap();
    CHECK_EQ(*(uint8_t *)mfn_to_virt(mfn), 0);
}

TEST(guests_frame_goes_offline_when_the_guest_ends)
{
    boot();

    struct domain *d = guest_start(7, 1);
    mfn_t mfn = guest_add_frame(d);

    CHECK_EQ(request(sysctl_page_offline, mfn),
             PG_OFFLINE_PENDING | PG_OFFLINE_OWNED | 7 << PG_OFFLINE_OWNER_SHIFT);
    CHECK_EQ(request(sysctl_query_page_offline, mfn), PG_OFFLINE_STATUS_OFFLINE_PENDING);
    guest_destroy(d);
    CHECK_EQ(request(sysctl_query_page_offline, mfn), PG_OFFLINE_STATUS_OFFLINED);
}

TEST(poisoned_frame_cannot_be_brought_back)
{
    boot();

    mfn_t mfn = dirty_free_frame();

    CHECK_EQ(frame_retire(mfn, MARK_POISONED), 0);
    CHECK_EQ(request(sysctl_page_offline, mfn), PG_OFFLINE_OFFLINED | PG_OFFLINE_BROKEN);
    CHECK_EQ(request_range(sysctl_page_online, mfn_number(mfn), mfn_number(mfn)), -XEN_EINVAL);
    CHECK_EQ(statuses[0], PG_ONLINE_FAILED | PG_ONLINE_BROKEN);
    CHECK_EQ(request(sysctl_query_page_offline, mfn),
             PG_OFFLINE_STATUS_OFFLINED | PG_OFFLINE_STATUS_BROKEN);
}

TEST(bad_requests_are_refused)
{
    boot();
    CHECK_EQ(request_range(sysctl_page_offline, 2, 1), -XEN_EINVAL);
    CHECK_EQ(request_range(sysctl_page_offline, 0, UINT32_MAX), -XEN_E2BIG);
    CHECK_EQ(request_range(sysctl_page_offline, UINT32_MAX, UINT32_MAX), -XEN_EINVAL);
    CHECK_EQ(request_range(99, FIRST_FREE_FRAME, FIRST_FREE_FRAME), -XEN_EINVAL);
    CHECK_EQ(request_range(sysctl_page_offline, FIRST_DEVICE_FRAME, FIRST_DEVICE_FRAME + 1),
             -XEN_EINVAL);
    CHECK_EQ(statuses[0], PG_OFFLINE_FAILED | PG_OFFLINE_NOT_CONV_RAM);
    CHECK_EQ(statuses[1], PG_OFFLINE_INVALID);
}

TEST(requests_leave_room_for_errors)
{
    mfn_t first = as_mfn(END_OF_DEVICE_FRAMES);
    unsigned int count = 0;

    boot();
    while (frame_retire(mfn_add(first, count), MARK_OFFLINE) == 0)
        count++;
    CHECK_EQ(count, MAX_OFFLINE_FRAMES);
    while (frame_retire(mfn_add(first, count), MARK_POISONED) == 0)
        count++;
    CHECK_EQ(count, MAX_MARKED_FRAMES);
    CHECK_EQ(frame_retire(first, MARK_POISONED), 0);
}
