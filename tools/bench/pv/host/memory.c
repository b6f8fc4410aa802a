/* Where a guest's frames come from, and how soon they are wiped once it is gone. */
#include "../../../tlbcpu/guest/tlbcpu-query.h"
#include "loads.h"

/* The machine has two nodes, each with two CPUs and 256 MiB. */
#define SECOND_NODES_CPUS  (BIT(2) | BIT(3))
#define SECOND_NODES_START (256UL << 20 >> PAGE_SHIFT)

#define GUEST_MIB     192
#define EXTENTS       (GUEST_MIB / EXTENT_MIB)
#define EXTENT_FRAMES BIT(EXTENT_ORDER)
#define PATIENCE      (20 * SECOND)

static xen_pfn_t extents[EXTENTS];
static char canary[32];

/* As xl does for `cpus_soft="node:1"`: first the affinity, and then the memory. */
static struct guest *create_on_second_node(void)
{
    struct xen_domctl request = creation_request();

    request.u.createdomain.max_vcpus = 1;

    struct guest *guest = create_guest_as(request, compute_for_ever);

    set_vcpu_affinity(guest->id, 0, XEN_VCPUAFFINITY_SOFT, SECOND_NODES_CPUS);
    allow_memory(guest, GUEST_MIB);
    for (unsigned int i = 0; i < EXTENTS; i++)
        extents[i] = (i + 1UL) << EXTENT_ORDER;
    REQUIRE_EQ(reservation_op(XENMEM_populate_physmap, guest->id, extents, EXTENTS, EXTENT_ORDER),
               EXTENTS);
    return guest;
}

/* Fills the scratch area with an extent of the domain's, or with no flags empties it. */
static void map_extent(domid_t owner, xen_pfn_t first, uint64_t flags)
{
    static struct mmu_update updates[EXTENT_FRAMES];

    for (unsigned int i = 0; i < EXTENT_FRAMES; i++) {
        updates[i].ptr = machine_address(&scratch_l1[i]);
        updates[i].val = flags ? (first + i) << PAGE_SHIFT | flags : 0;
    }
    MUST(HYPERCALL(mmu_update, updates, EXTENT_FRAMES, NULL, owner));
    MUST(mmuext(MMUEXT_TLB_FLUSH_ALL, 0, 0));
}

/* The canary is computed, so that no copy of this image holds it. */
static void mark_each_frame(const struct guest *guest)
{
    for (unsigned int i = 0; i < sizeof(canary); i++)
        ((volatile char *)canary)[i] = (char)(0xa5 + 37 * i);
    for (unsigned int extent = 0; extent < EXTENTS; extent++) {
        map_extent(guest->id, extents[extent], PTE_DATA);
        for (unsigned int i = 0; i < EXTENT_FRAMES; i++)
            memcpy((void *)SCRATCH(i), canary, sizeof(canary));
    }
    map_extent(DOMID_SELF, 0, 0);
}

/* The emulator searches its RAM, which takes no emulated time and asks the hypervisor nothing. */
static uint64_t marked_frames(void)
{
    struct tlbcpu_findings findings = { 0 };

    REQUIRE(tlbcpu_search(TLBCPU_ALL_RAM, canary, sizeof(canary), &findings));
    return findings.hits - 1;
}

TEST(memory, .place = IN_DOM0)
{
    struct guest *guest = create_on_second_node();
    unsigned int on_its_node = 0;

    for (unsigned int i = 0; i < EXTENTS; i++)
        on_its_node += extents[i] >= SECOND_NODES_START;
    report("value", "mib", GUEST_MIB);
    report("value", "mib-on-node", (uint64_t)on_its_node * EXTENT_MIB);

    mark_each_frame(guest);
    REQUIRE_EQ(marked_frames(), EXTENTS * EXTENT_FRAMES);

    /* A search is slow for the host, so they get rarer.  The figure is at most a tenth too high. */
    uint64_t began = now();

    begin_destroying(guest);
    while (marked_frames()) {
        REQUIRE(now() - began < PATIENCE);
        sleep_for((now() - began) / 10);
    }
    report("value", "wiped-after", now() - began);
    end_scene();
}
