/* How frames come to a domain and leave it. The model checks counts and TLBs after every call. */
#include <string.h>

#include "arch/x86/platform/firmware/firmware.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/grant/grant_state.h"
#include "common/mem/claims.h"
#include "common/work.h"
#include "mm/world.h"

#include <xen/domctl.h>

/* The second argument page holds lists. */
static xen_pfn_t *list_of(const struct vcpu *v)
{
    return (xen_pfn_t *)((char *)arguments_of(v) + PAGE_SIZE);
}

static void *list_address(const struct vcpu *v, unsigned int index)
{
    return (void *)(argument_address(v) + PAGE_SIZE + index * sizeof(xen_pfn_t));
}

static long memory_op(struct vcpu *v, unsigned long command, const void *argument, size_t size)
{
    memcpy(arguments_of(v), argument, size);
    return hypercall(v, do_memory_op, command, argument_address(v), 0, 0);
}

static long reserve(struct vcpu *v, unsigned long command, unsigned long count, unsigned int order,
                    domid_t id)
{
    struct xen_memory_reservation reservation = {
        .extent_start.p = command == XENMEM_claim_pages ? NULL : list_address(v, 0),
        .nr_extents = count,
        .extent_order = order,
        .domid = id,
    };

    return memory_op(v, command, &reservation, sizeof(reservation));
}

static long give_back(struct vcpu *v, mfn_t mfn)
{
    xen_pfn_t extent = mfn_number(mfn);

    return change_extent(v, XENMEM_decrease_reservation, &extent, 0);
}

/* Trades two frames for one extent, which is to be numbered from 70. */
static long exchange_pair(struct vcpu *v, mfn_t first, mfn_t second, unsigned int address_bits)
{
    struct xen_memory_exchange op = {
        .in = { .extent_start.p = list_address(v, 0), .nr_extents = 2, .domid = DOMID_SELF },
        .out = { .extent_start.p = list_address(v, 2),
                 .nr_extents = 1,
                 .extent_order = 1,
                 .mem_flags = address_bits,
                 .domid = DOMID_SELF },
    };

    list_of(v)[0] = mfn_number(first);
    list_of(v)[1] = mfn_number(second);
    list_of(v)[2] = 70;

    long result = memory_op(v, XENMEM_exchange, &op, sizeof(op));

    CHECK_EQ(((struct xen_memory_exchange *)arguments_of(v))->nr_exchanged, result ? 0 : 2);
    return result;
}

static bool is_owner(const struct vcpu *v, mfn_t mfn)
{
    return frame_of(mfn)->owner == FRAME_OWNER(v->domain->id);
}

/* P6, T12 */
TEST(a_frame_that_is_given_back_stays_until_its_last_use_and_a_flush)
{
    struct vcpu *v = start_vcpu(1);
    mfn_t data = new_frame(v), table = new_frame(v), l1 = guest_of(v)->tables[1];
    unsigned long pages = v->domain->pages;

    world_run(sibling(v), 0);
    CHECK_EQ(write_pte(v, l1, SPARE_INDEX, pte_make(data, READ_ONLY)), 0);
    CHECK_EQ(pin(v, table, 1), 0);
    CHECK_EQ(give_back(v, data), 1);
    CHECK_EQ(give_back(v, data), 0);
    CHECK_EQ(give_back(v, table), 1);
    CHECK_EQ(give_back(v, virt_to_mfn(v->domain->shared)), 0);
    CHECK(is_owner(v, data) && is_owner(v, table) && (frame_of(table)->flags & FRAME_PINNED));
    CHECK_EQ(v->domain->pages, pages);

    CHECK_EQ(write_pte(v, l1, SPARE_INDEX, 0), 0);
    CHECK_EQ(mmuext(v, MMUEXT_UNPIN_TABLE, table), 0);
    CHECK(!is_owner(v, data) && !is_owner(v, table));
    CHECK_EQ(v->domain->pages, pages - 2);
}

/* P6 */
TEST(exchange_takes_only_unused_frames_and_is_all_or_nothing)
{
    struct vcpu *v = start_vcpu(1), *other = start_vcpu(2);
    mfn_t first = new_frame(v), second = new_frame(v), mapped = new_frame(v);

    v->domain->max_pages = v->domain->pages;
    CHECK_EQ(write_pte(v, guest_of(v)->tables[1], SPARE_INDEX, pte_make(mapped, READ_ONLY)), 0);
    CHECK_EQ(exchange_pair(v, first, mapped, 0), -XEN_EINVAL);
    CHECK_EQ(write_pte(v, guest_of(v)->tables[1], SPARE_INDEX, pte_make(mapped, READ_WRITE)), 0);
    CHECK_EQ(exchange_pair(v, first, mapped, 0), -XEN_EINVAL);
    CHECK_EQ(exchange_pair(v, first, first, 0), -XEN_EINVAL);
    CHECK_EQ(exchange_pair(v, first, new_frame(other), 0), -XEN_EINVAL);
    CHECK_EQ(exchange_pair(v, first, second, 18), -XEN_ENOMEM);
    CHECK(is_owner(v, first) && is_owner(v, second));

    CHECK_EQ(exchange_pair(v, first, second, 21), 0);

    xen_pfn_t extent = list_of(v)[2];

    CHECK(extent % 2 == 0 && extent < MIB(2) >> PAGE_SHIFT && is_owner(v, as_mfn(extent + 1)));
    CHECK_EQ(m2p_table[extent + 1], 71);
    CHECK(!is_owner(v, first) && !is_owner(v, second));
}

/* B1, B3 */
TEST(populate_is_preemptible_and_numbers_its_frames)
{
    struct vcpu *dom0_vcpu = start_vcpu(0), *v = start_vcpu(1);
    unsigned long pages = v->domain->pages;

    for (xen_pfn_t i = 0; i < 10; i++)
        list_of(dom0_vcpu)[i] = 100 + 4 * i;
    machine.work_budget = 1;
    CHECK_EQ(reserve(dom0_vcpu, XENMEM_populate_physmap, 10, 2, 1), 10);
    CHECK_EQ(world.restarts, 9);
    CHECK_EQ(v->domain->pages, pages + 40);
    for (unsigned int i = 0; i < 40; i++)
        CHECK_EQ(m2p_table[list_of(dom0_vcpu)[i / 4] + i % 4], 100 + i);

    CHECK_EQ(reserve(dom0_vcpu, XENMEM_decrease_reservation | 11 << 6, 10, 2, 1), -XEN_EINVAL);
    machine.work_budget = WORK_BUDGET;
    CHECK_EQ(reserve(dom0_vcpu, XENMEM_decrease_reservation, 10, 2, 1), 10);
    CHECK_EQ(v->domain->pages, pages);
    CHECK_EQ(v->domain->xpti->domain_flushes, 1);
}

/* B5 */
TEST(populate_stops_at_the_limit_and_at_the_end_of_memory)
{
    struct vcpu *v = start_vcpu(1);

    CHECK_EQ(reserve(v, XENMEM_populate_physmap, 1, MAX_EXTENT_ORDER + 1, DOMID_SELF), 0);
    CHECK_EQ(reserve(v, XENMEM_populate_physmap, 1, 64, DOMID_SELF), 0);
    CHECK_EQ(reserve(v, XENMEM_populate_physmap, ~0UL, 0, DOMID_SELF), -XEN_EINVAL);
    CHECK_EQ(reserve(v, XENMEM_populate_physmap, 1, 0, 2), -XEN_EPERM);

    world_hog_memory(3);
    CHECK_EQ(reserve(v, XENMEM_increase_reservation, 5, 0, DOMID_SELF), 3);
    CHECK(pfn_is_invalid(m2p_read(as_mfn(list_of(v)[0]))));
    world_release_memory();
    v->domain->max_pages = v->domain->pages + 5;
    CHECK_EQ(reserve(v, XENMEM_populate_physmap, 5, 1, DOMID_SELF), 2);
}

TEST(claimed_memory_goes_only_to_its_claimant)
{
    struct vcpu *dom0_vcpu = start_vcpu(0), *v = start_vcpu(1), *other = start_vcpu(2);
    unsigned long pages = v->domain->pages;

    world_hog_memory(10);
    CHECK_EQ(reserve(v, XENMEM_claim_pages, pages + 8, 0, DOMID_SELF), -XEN_EPERM);
    CHECK_EQ(reserve(dom0_vcpu, XENMEM_claim_pages, pages + 11, 0, 1), -XEN_ENOMEM);
    CHECK_EQ(reserve(dom0_vcpu, XENMEM_claim_pages, pages + 8, 0, 1), 0);
    CHECK_EQ(reserve(dom0_vcpu, XENMEM_claim_pages, pages + 1, 0, 1), -XEN_EINVAL);
    CHECK_EQ(reserve(other, XENMEM_populate_physmap, 5, 0, DOMID_SELF), 2);
    CHECK_EQ(reserve(v, XENMEM_populate_physmap, 5, 0, DOMID_SELF), 5);
    CHECK_EQ(promised_frames(), 3);
    world_destroy_guest(guest_of(v));
    CHECK_EQ(promised_frames(), 0);
}

/* B6 */
TEST(a_destroyed_domain_returns_every_frame_once_nobody_maps_it)
{
    struct vcpu *dom0_vcpu = start_vcpu(0);
    mfn_t l1 = guest_of(dom0_vcpu)->tables[1];

    /* The first domain may leave the object allocator with more pages. */
    world_destroy_guest(guest_of(start_vcpu(1)));

    unsigned long free_before = heap_free_frames();
    struct vcpu *v = start_vcpu(1);
    mfn_t shared = virt_to_mfn(v->domain->shared);

    CHECK_EQ(write_pte_from(dom0_vcpu, l1, 20, pte_make(new_frame(v), READ_WRITE), 1), 0);
    CHECK_EQ(write_pte_from(dom0_vcpu, l1, 21, pte_make(shared, READ_ONLY), 1), 0);
    machine.work_budget = 1;
    world_destroy_guest(guest_of(v));
    CHECK(world.restarts > 10);
    CHECK_EQ(reserve(dom0_vcpu, XENMEM_populate_physmap, 1, 0, 1), 0);

    CHECK_EQ(write_pte(dom0_vcpu, l1, 20, 0), 0);
    CHECK_EQ(v->domain->references, 1);
    CHECK_EQ(write_pte(dom0_vcpu, l1, 21, 0), 0);
    CHECK(!world.guests[1].domain);
    CHECK_EQ(heap_free_frames(), free_before);
}

/* B8 */
TEST(a_frame_is_scrubbed_before_its_next_owner_sees_it)
{
    static const char zeros[PAGE_SIZE];
    struct vcpu *v = start_vcpu(1), *other = start_vcpu(2);
    mfn_t mfn = new_frame(v);

    memset(mfn_to_virt(mfn), 0x5a, PAGE_SIZE);
    world_hog_memory(0);
    CHECK_EQ(give_back(v, mfn), 1);
    CHECK(mfn_equal(new_frame(other), mfn));
    CHECK_EQ(memcmp(mfn_to_virt(mfn), zeros, PAGE_SIZE), 0);
}

TEST(a_guest_writes_the_m2p_only_for_its_own_frames)
{
    struct vcpu *v = start_vcpu(1), *other = start_vcpu(2);
    struct mmu_update *update = arguments_of(v);
    mfn_t own = new_frame(v);

    *update = (struct mmu_update){ mfn_to_paddr(own) | MMU_MACHPHYS_UPDATE, 77 };
    CHECK_EQ(hypercall(v, do_mmu_update, argument_address(v), 1, 0, DOMID_SELF), 0);
    CHECK_EQ(pfn_number(m2p_read(own)), 77);
    update->ptr = mfn_to_paddr(new_frame(other)) | MMU_MACHPHYS_UPDATE;
    CHECK_EQ(hypercall(v, do_mmu_update, argument_address(v), 1, 0, DOMID_SELF), -XEN_EINVAL);
}

TEST(a_guest_reads_the_memory_map_that_dom0_set_and_never_the_hosts)
{
    struct vcpu *dom0_vcpu = start_vcpu(0), *v = start_vcpu(1);
    const struct e820_entry entry = { 0, MIB(256), E820_RAM };
    struct xen_memory_map map = { .nr_entries = 4, .buffer.p = list_address(v, 0) };
    struct xen_foreign_memory_map set = { 1, { .nr_entries = 1, .buffer = map.buffer } };

    CHECK_EQ(memory_op(v, XENMEM_memory_map, &map, sizeof(map)), -XEN_ENOSYS);
    CHECK_EQ(memory_op(v, XENMEM_machine_memory_map, &map, sizeof(map)), -XEN_EPERM);
    CHECK_EQ(memory_op(v, XENMEM_set_memory_map, &set, sizeof(set)), -XEN_EPERM);

    memcpy(list_of(dom0_vcpu), &entry, sizeof(entry));
    CHECK_EQ(memory_op(dom0_vcpu, XENMEM_set_memory_map, &set, sizeof(set)), 0);
    CHECK_EQ(memory_op(v, XENMEM_memory_map, &map, sizeof(map)), 0);
    CHECK_EQ(((struct xen_memory_map *)arguments_of(v))->nr_entries, 1);
    CHECK_EQ(memcmp(list_of(v), &entry, sizeof(entry)), 0);

    firmware.memory_map_entries = 5;
    CHECK_EQ(memory_op(dom0_vcpu, XENMEM_machine_memory_map, &map, sizeof(map)), -XEN_EINVAL);
}

TEST(queries_give_the_answers_that_the_tools_expect)
{
    struct vcpu *dom0_vcpu = start_vcpu(0), *v = start_vcpu(1);
    const domid_t id = 1;
    struct xen_machphys_mfn_list extents = { .max_extents = 3,
                                             .extent_start.p = list_address(dom0_vcpu, 0) };
    struct xen_mem_acquire_resource table = { .domid = 1,
                                              .type = XENMEM_resource_grant_table,
                                              .nr_frames = 1,
                                              .frame_list.p = list_address(dom0_vcpu, 0) };

    v->domain->shared->arch.max_pfn = 500;
    CHECK_EQ(memory_op(dom0_vcpu, XENMEM_maximum_gpfn, &id, sizeof(id)), 499);
    CHECK_EQ(memory_op(dom0_vcpu, XENMEM_current_reservation, &id, sizeof(id)), v->domain->pages);
    CHECK_EQ(memory_op(dom0_vcpu, XENMEM_get_vnumainfo, &id, sizeof(id)), -XEN_EOPNOTSUPP);
    CHECK_EQ(memory_op(dom0_vcpu, XENMEM_get_sharing_freed_pages, &id, 0), -XEN_ENOSYS);

    CHECK_EQ(memory_op(dom0_vcpu, XENMEM_machphys_mfn_list, &extents, sizeof(extents)), 0);
    CHECK_EQ(list_of(dom0_vcpu)[0], FIRST_M2P_FRAME);
    CHECK_EQ(memory_op(dom0_vcpu, XENMEM_acquire_resource, &table, sizeof(table)), 0);
    CHECK_EQ(list_of(dom0_vcpu)[0],
             mfn_number(virt_to_mfn(grant_frame_of(v->domain->grants, 0)->shared)));
    CHECK_EQ(memory_op(v, XENMEM_acquire_resource, &table, sizeof(table)), -XEN_EPERM);
    table.frame = ~0UL;
    CHECK_EQ(memory_op(dom0_vcpu, XENMEM_acquire_resource, &table, sizeof(table)), -XEN_EINVAL);
}
