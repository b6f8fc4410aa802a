/* What the log says when a request about memory is refused, and that it is silent otherwise. */
#include "mm/world.h"

/* Each check gets a period of the rate limit to itself. */
#define CHECK_REFUSED(call, cause)                                                                 \
    do {                                                                                           \
        machine.now += SECONDS(5);                                                                 \
        log_forget();                                                                              \
        CHECK((call) < 0);                                                                         \
        CHECK(logged(cause));                                                                      \
    } while (0)

TEST(a_refused_branch_names_its_cause)
{
    struct vcpu *v = start_vcpu(1);
    mfn_t l4 = guest_of(v)->tables[4], l2 = guest_of(v)->tables[2], spare = new_frame(v);
    pte_t pte = pte_make(spare, READ_WRITE);

    CHECK_REFUSED(write_pte(v, l4, 1, pte_make(l4, READ_ONLY)), "recursive page tables");
    CHECK_REFUSED(write_pte(v, l4, 256, pte), "its slot is the hypervisor's");
    CHECK_REFUSED(write_pte(v, l4, 1, pte_make(l2, READ_ONLY)), "in use as an L2 table");
    CHECK_REFUSED(write_pte(v, l2, 1, pte | PTE_LARGE), "large pages");
    CHECK_REFUSED(write_pte(v, l2, 1, pte | PTE_GLOBAL), "global or cache-control");
    table_of(spare)[7] = pte;
    CHECK_REFUSED(pin(v, spare, 4), "recursive page tables");
    CHECK(logged("is no L4 table: entry 7") && logged("cannot be pinned: an entry in or below"));
    CHECK_REFUSED(pin(v, spare, 1), "in use as an L1 table");
}

TEST(a_refused_leaf_names_its_cause)
{
    struct vcpu *v = start_vcpu(1), *other = start_vcpu(2);
    pte_t pte = pte_make(new_frame(v), READ_WRITE);

    CHECK_REFUSED(map_spare(v, pte_make(first_l1(v), READ_WRITE)), "in use as an L1 table");
    CHECK_REFUSED(map_spare(v, pte_make(first_l1(other), READ_ONLY)), "not this domain's");
    CHECK_REFUSED(map_spare(v, pte_make(DEVICE_MFN, READ_ONLY)), "only dom0 maps what is not RAM");
    CHECK_REFUSED(map_spare(v, pte | PTE_NO_CACHE), "cache-control bits");
    CHECK_REFUSED(map_spare(v, pte | PTE_GRANT), "kept for grant mappings");
    CHECK_REFUSED(hypercall(v, do_update_va_mapping, PAGE_SIZE, pte, 0, 0), "no L1 table covers");
}

TEST(a_refused_pin_root_or_descriptor_names_its_cause)
{
    const uint64_t call_gate = 0x0000ec00e0080000;
    struct vcpu *v = start_vcpu(1);
    mfn_t table = new_frame(v), data = guest_of(v)->arguments;

    CHECK_REFUSED(mmuext(v, MMUEXT_UNPIN_TABLE, table), "no pinned table");
    CHECK_REFUSED(hypercall(v, do_update_descriptor, mfn_to_paddr(table), call_gate, 0, 0),
                  "it is a gate");
    CHECK_EQ(pin(v, table, 1), 0);
    CHECK_REFUSED(pin(v, table, 1), "pinned already");
    CHECK_REFUSED(pin(v, data, 1), "cannot be pinned: the frame is mapped writable");
    CHECK_REFUSED(mmuext(v, MMUEXT_NEW_BASEPTR, table), "a root: the frame is in use as an L1");
    CHECK_REFUSED(mmuext(v, MMUEXT_CLEAR_PAGE, table), "cleared: the frame is in use as an L1");
    CHECK_REFUSED(hypercall(v, do_update_descriptor, mfn_to_paddr(table), 0, 0, 0),
                  "in use as an L1");
    CHECK_REFUSED(hypercall(v, do_set_gdt, 0, 8000, 0, 0), "the limit is 7168");
}

TEST(a_lack_of_memory_says_whose_it_is)
{
    struct vcpu *v = start_vcpu(1);
    xen_pfn_t extent = 0;

    world_hog_memory(0);
    CHECK_EQ(change_extent(v, XENMEM_populate_physmap, &extent, 0), 0);
    CHECK(logged("the host has 0 free") && !logged("maxmem"));
    world_release_memory();
    v->domain->max_pages = v->domain->pages;
    CHECK_EQ(change_extent(v, XENMEM_populate_physmap, &extent, 0), 0);
    CHECK(logged("its memory limit (maxmem)"));
}

TEST(restarts_and_clearing_what_is_not_mapped_log_nothing)
{
    struct vcpu *v = start_vcpu(1);
    mfn_t l4 = new_frame(v), l3 = new_frame(v);

    table_of(l4)[0] = pte_make(l3, READ_WRITE);
    table_of(l3)[0] = pte_make(new_frame(v), READ_WRITE);
    machine.work_budget = 1;
    log_forget();
    CHECK_EQ(pin(v, l4, 4), 0);
    CHECK_EQ(mmuext(v, MMUEXT_UNPIN_TABLE, l4), 0);
    CHECK_EQ(mmuext(v, MMUEXT_NEW_USER_BASEPTR, l4), 0);
    CHECK(world.restarts);
    CHECK_EQ(hypercall(v, do_update_va_mapping, PAGE_SIZE, 0, 0, 0), -XEN_EINVAL);
    CHECK_STR(log_text(), "");
}
