/* Hosts with several nodes: what the toolstack is told, and where memory, vCPUs and scrubbing go.
 */
#include <string.h>

#include "arch/x86/boot/dom0_options.h"
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/cpu.h"
#include "common/lifecycle/lifecycle.h"
#include "common/mem/node_heap.h"
#include "common/mem/retirement.h"
#include "common/sched/sched.h"
#include "machine/guest.h"
#include "machine/parts.h"
#include "numa/numa_firmware.h"
#include "test.h"

#include <xen/memory.h>
#include <xen/sysctl.h>

#define FRAMES  8192UL
#define RUBBISH 0x5a

static unsigned int scrubbers_kicked;

WRAP(void, arch_kick_cpu, unsigned int cpu)
{
    __atomic_add_fetch(&scrubbers_kicked, !READ_ONCE(cpus[cpu].schedule_due), __ATOMIC_RELAXED);
    real_arch_kick_cpu(cpu);
}

/* Each digit is the node of one CPU, or of one equal share of the frames. No border is aligned. */
static void start_host(const char *cpu_nodes, const char *memory_nodes)
{
    unsigned long share = FRAMES / strlen(memory_nodes);

    for (unsigned int cpu = 0; cpu_nodes[cpu]; cpu++)
        srat_add_cpu(cpu_apic_id(cpu), cpu_nodes[cpu] - '0');
    for (unsigned long i = 0; memory_nodes[i]; i++)
        srat_add_memory(i * share + 3, (i + 1) * share + 3, memory_nodes[i] - '0');
    machine.frames = FRAMES;
    machine.shares_test_memory = true;
    machine_boot(strlen(cpu_nodes));
    guest_start(0, 1);
    CHECK_EQ(vcpu_set_affinity(dom0->vcpus[0], &(struct cpu_set){ .bits = { 1 } }, NULL), 0);
    machine_run(0);
}

static void ask(struct xen_sysctl *op)
{
    op->interface_version = XEN_SYSCTL_INTERFACE_VERSION;
    CHECK_EQ(HYPERCALL(dom0->vcpus[0], sysctl, (unsigned long)op), 0);
}

static long control(const struct domain *d, struct xen_domctl op)
{
    op.interface_version = XEN_DOMCTL_INTERFACE_VERSION;
    op.domain = d->id;
    return HYPERCALL(dom0->vcpus[0], domctl, (unsigned long)&op);
}

static long node_affinity_op(const struct domain *d, uint32_t command, node_set_t *set)
{
    return control(d, (struct xen_domctl){ .cmd = command,
                                           .u.nodeaffinity.nodemap = { .bitmap.p = (uint8_t *)set,
                                                                       .nr_bits = 64 } });
}

static long choose_nodes(const struct domain *d, node_set_t set)
{
    return node_affinity_op(d, XEN_DOMCTL_setnodeaffinity, &set);
}

static node_set_t nodes_of(const struct domain *d)
{
    node_set_t set = 0;

    CHECK_EQ(node_affinity_op(d, XEN_DOMCTL_getnodeaffinity, &set), 0);
    return set;
}

/* In the order of libxl's calls. */
static struct domain *create_on(node_set_t set, unsigned int vcpus)
{
    const struct xen_domctl_createdomain config = guest_config(vcpus);
    struct domain *d;

    CHECK_EQ(domain_create(DOMID_INVALID, &config, &d), 0);
    CHECK_EQ(choose_nodes(d, set), 0);
    CHECK_EQ(
        control(d, (struct xen_domctl){ .cmd = XEN_DOMCTL_max_mem, .u.max_mem.max_memkb = MIB(1) }),
        0);
    return d;
}

static long populate(const struct domain *d, unsigned long count, unsigned int order,
                     unsigned int flags)
{
    struct xen_memory_reservation request = {
        .nr_extents = count, .extent_order = order, .mem_flags = flags, .domid = d->id
    };

    return HYPERCALL(dom0->vcpus[0], memory_op, XENMEM_increase_reservation,
                     (unsigned long)&request);
}

static unsigned long frames_on(const struct domain *d, unsigned int node)
{
    unsigned long count = 0;

    for (unsigned long number = 0; number < FRAMES; number++)
        count += frame_table[number].owner == FRAME_OWNER(d->id) &&
                 (frame_table[number].type_count == 0) && node_of_frame(as_mfn(number)) == node;
    return count;
}

static unsigned int node_of_page(const void *page)
{
    return node_of_frame(virt_to_mfn(page));
}

static mfn_t take_on(unsigned int node, unsigned int order)
{
    const struct placement there = { BIT(node), .strict = true };
    const struct placement *previous = placement_switch(&there);
    mfn_t mfn = heap_alloc(order, ANY_ADDRESS);

    placement_switch(previous);
    return mfn;
}

TEST(toolstack_sees_four_nodes_of_which_one_lacks_memory_and_one_cpus)
{
    static const uint8_t matrix[] = { 10, 12, 21, 255, 12, 10, 22, 31,
                                      21, 22, 10, 32,  30, 31, 32, 10 };
    struct xen_sysctl_meminfo memory[4] = { 0 };
    struct xen_sysctl_cputopo places[4] = { 0 };
    uint32_t distances[16] = { 0 };
    struct xen_sysctl host = { .cmd = XEN_SYSCTL_physinfo };
    struct xen_sysctl numa = { .cmd = XEN_SYSCTL_numainfo,
                               .u.numainfo = { 9, .meminfo.p = memory, .distance.p = distances } };

    slit_write(4, matrix);
    start_host("0012", "0233");
    ask(&host);
    ask(&numa);
    ask(&(struct xen_sysctl){ .cmd = XEN_SYSCTL_cputopoinfo,
                              .u.cputopoinfo = { 4, .cputopo.p = places } });

    CHECK(host.u.physinfo.nr_nodes == 4 && host.u.physinfo.max_node_id == 3);
    CHECK_EQ(numa.u.numainfo.num_nodes, 4);
    CHECK(places[1].node == 0 && places[2].node == 1 && places[3].node == 2);
    CHECK(memory[1].memsize == 0 && memory[2].memsize == FRAMES / 4 * PAGE_SIZE);
    CHECK_EQ(memory[0].memfree + memory[2].memfree + memory[3].memfree,
             host.u.physinfo.free_pages * PAGE_SIZE);
    CHECK(distances[1] == 12 && distances[3] == XEN_INVALID_NODE_DIST && distances[14] == 32);
    CHECK(logged("Node 3 (proximity domain 3): 0 CPUs, 15 MiB"));
}

TEST(numa_off_leaves_one_node)
{
    machine.command_line = "numa=off";
    start_host("01", "01");
    CHECK_EQ(nodes.count, 1);
    CHECK_EQ(choose_nodes(dom0, BIT(1)), -XEN_EINVAL);
    CHECK_EQ(nodes_of(dom0), BIT(0));
}

TEST(dom0_nodes_names_proximity_domains)
{
    machine.command_line = "dom0_nodes=3,relaxed,9";
    start_host("53", "53");
    CHECK_EQ(dom0_choose_nodes(), BIT(1));
    CHECK(!dom0_nodes_are_strict() && logged("proximity domain 9, which is not a node"));
}

TEST(no_block_spans_two_nodes_and_each_node_gives_all_that_it_has)
{
    start_host("01", "0101");
    for (unsigned int node = 0; node < 2; node++) {
        for (unsigned int order = 10; order-- > 0;) {
            for (mfn_t mfn; !mfn_is_invalid(mfn = take_on(node, order));) {
                CHECK_EQ(node_of_frame(mfn), node);
                CHECK_EQ(node_of_frame(mfn_add(mfn, BIT(order) - 1)), node);
            }
        }
        CHECK_EQ(heap_free_frames_on(BIT(node)), 0);
    }
}

static void check_vcpu_pages(const struct vcpu *v, unsigned int node)
{
    CHECK_EQ(node_of_page(v->pv->entry), node);
    CHECK_EQ(node_of_page(v->pv->traps), node);
    CHECK_EQ(node_of_page(v->xpti->window.l1), node);
    CHECK_EQ(node_of_page(v->xpti->info.l1), node);
    for (unsigned int i = 0; i < GUEST_MODES * ROOTS_PER_MODE; i++) {
        const pte_t *table = v->xpti->shadows[i % GUEST_MODES][i / GUEST_MODES].table;

        CHECK_EQ(node_of_page(table), node);
        CHECK_EQ(node_of_frame(pte_mfn(table[L4_SLOT_WINDOW])), node);
    }
}

TEST(guest_gets_its_frames_and_shadows_on_its_node_and_returns_them)
{
    start_host("0123", "0123");
    for (unsigned int node = 0; node < 4; node++) {
        unsigned long before = heap_free_frames();
        struct domain *d = create_on(BIT(node), 12);

        CHECK_EQ(populate(d, 600, 0, 0), 600);
        CHECK_EQ(frames_on(d, node), 600);
        for_each_vcpu (v, d)
            check_vcpu_pages(v, node);
        guest_destroy(d);
        CHECK_EQ(heap_free_frames(), before);
    }
}

TEST(pages_of_a_guest_that_has_run_stay_where_they_are)
{
    start_host("01", "01");

    struct domain *d = guest_start(DOMID_INVALID, 2);
    const void *page = d->vcpus[1]->pv->entry;

    domain_pause(d);
    CHECK_EQ(choose_nodes(d, BIT(1 - node_of_page(page))), 0);
    CHECK_EQ(control(d, (struct xen_domctl){ .cmd = XEN_DOMCTL_max_mem }), 0);
    CHECK_EQ(d->vcpus[1]->pv->entry, page);
}

TEST(memory_follows_the_vcpus_unless_nodes_are_chosen)
{
    start_host("0011", "01");

    struct domain *d = create_on(~0UL, 1);

    CHECK_EQ(populate(d, 100, 0, 0), 100);
    CHECK(frames_on(d, 0) == 50 && frames_on(d, 1) == 50);
    vcpu_set_affinity(d->vcpus[0], NULL, &(struct cpu_set){ .bits = { BIT(2) } });
    CHECK_EQ(populate(d, 100, 0, 0), 100);
    CHECK(frames_on(d, 1) == 150 && nodes_of(d) == BIT(1));
    vcpu_set_affinity(d->vcpus[0], &(struct cpu_set){ .bits = { BIT(1) } }, NULL);
    CHECK_EQ(nodes_of(d), BIT(0));
    CHECK_EQ(choose_nodes(d, BIT(1)), 0);
    CHECK_EQ(nodes_of(d), BIT(1));
    CHECK_EQ(choose_nodes(d, BIT(2)), -XEN_EINVAL);
}

TEST(full_or_memoryless_node_spills_to_the_nearest_unless_the_request_is_exact)
{
    slit_write(3, (const uint8_t[]){ 10, 20, 20, 30, 10, 15, 20, 15, 10 });
    start_host("012", "0022");

    struct domain *d = create_on(BIT(1), 1);

    check_vcpu_pages(d->vcpus[0], 2);
    CHECK_EQ(populate(d, 1, 0, XENMEMF_exact_node(1)), 0);
    CHECK_EQ(populate(d, 1, 0, XENMEMF_exact_node(3)), 0);
    CHECK_EQ(populate(d, 5, 0, XENMEMF_exact_node(0)), 5);

    long room = heap_free_frames_on(BIT(2));

    CHECK_EQ(populate(d, room + 10, 0, 0), room + 10);
    CHECK_EQ(frames_on(d, 2), room);
    CHECK_EQ(frames_on(d, 0), 15);
}

TEST(node_in_small_pieces_is_preferred_to_large_extents_elsewhere)
{
    start_host("01", "01");

    struct domain *d = create_on(BIT(1), 1);
    static mfn_t taken[FRAMES];
    unsigned int count = 0;

    while (!mfn_is_invalid(taken[count] = take_on(1, 0)))
        count++;
    while (count--) {
        if (mfn_number(taken[count]) % 2)
            heap_free(taken[count], 0);
    }
    CHECK_EQ(populate(d, 1, 9, 0), 0);
    CHECK_EQ(populate(d, 512, 0, 0), 512);
    CHECK_EQ(frames_on(d, 1), 512);
}

TEST(lowest_memory_is_kept_for_devices_while_another_node_has_any)
{
    start_host("01", "01");

    /* As if node 0 were large enough for its reserve to reach frame 512. */
    node_heaps[0].total_frames = 512UL * 128;
    placement_switch(NULL);
    while (heap_free_frames_on(BIT(1)))
        CHECK(mfn_number(heap_alloc(0, ANY_ADDRESS)) >= 512);
    CHECK(mfn_number(heap_alloc(0, ANY_ADDRESS)) < 512);
}

TEST(vcpus_go_to_their_node_and_leave_it_only_when_it_is_full)
{
    start_host("000111", "01");

    struct domain *d = guest_start(DOMID_INVALID, 2), *other = guest_start(DOMID_INVALID, 2);
    unsigned int abroad = 0;

    domain_pause(other);
    CHECK(choose_nodes(d, BIT(1)) == 0 && choose_nodes(other, BIT(1)) == 0);
    machine_run(SECONDS(1));
    for_each_vcpu (v, d)
        CHECK_EQ(cpus[vcpu_cpu(v)].node, 1);

    domain_unpause(other);
    machine_run(SECONDS(1));
    for (unsigned int id = 0; id < 2; id++)
        abroad += !cpus[vcpu_cpu(d->vcpus[id])].node + !cpus[vcpu_cpu(other->vcpus[id])].node;
    CHECK_EQ(abroad, 1);
}

/* Scrubbing. */

static mfn_t take_and_soil(unsigned int node, unsigned int order)
{
    mfn_t first = take_on(node, order);

    memset(mfn_to_virt(first), RUBBISH, PAGE_SIZE << order);
    return first;
}

static bool is_zero(mfn_t first, unsigned int order)
{
    const char *bytes = mfn_to_virt(first);

    return !bytes[0] && !memcmp(bytes, bytes + 1, (PAGE_SIZE << order) - 1);
}

TEST(freeing_wakes_a_cpu_of_that_node_and_a_clean_host_sleeps)
{
    start_host("0011", "01");
    for (unsigned int round = 0; round < 3; round++) {
        mfn_t mfn = take_and_soil(1, 0);

        scrubbers_kicked = 0;
        heap_free(mfn, 0);
        CHECK(!heap_scrub_some() && !is_zero(mfn, 0));
        CHECK(apic_has_request(&fake_cpus[2]));
        machine_run(0);
        CHECK(is_zero(mfn, 0));
        machine_run(SECONDS(10));
        CHECK_EQ(scrubbers_kicked, 1);
        CHECK_EQ(fake_cpus[2].timer_due, NANOS_NEVER);
    }
}

TEST(much_dirt_wakes_every_idle_cpu_of_the_node)
{
    start_host("01111", "01");
    heap_free(take_and_soil(1, 10), 10);
    for (unsigned int cpu = 1; cpu < 5; cpu++) {
        CHECK(apic_has_request(&fake_cpus[cpu]));
        cpu_enter(cpu);
        CHECK(heap_scrub_some());
    }
    CHECK_EQ(heap_node_dirty_frames(1), 1024 - 4 * 16);
}

TEST(node_without_cpus_is_scrubbed_by_the_nearest)
{
    slit_write(3, (const uint8_t[]){ 10, 20, 30, 20, 10, 15, 30, 15, 10 });
    start_host("01", "0122");

    mfn_t first = take_and_soil(2, 8);

    heap_free(first, 8);
    CHECK(!heap_scrub_some());
    machine_run(0);
    CHECK(is_zero(first, 8));
}

static void finish_scrubbing(void)
{
    for (unsigned long number = 0; number < FRAMES; number++) {
        struct frame *frame = &frame_table[number];

        if (frame->owner == FRAME_OWNER_HEAP && frame->free.content == CONTENT_BEING_SCRUBBED)
            frame->free.content = CONTENT_ZERO;
    }
}

TEST(frame_is_not_retired_while_a_cpu_is_zeroing_it)
{
    start_host("01", "01");

    mfn_t mfn = take_on(1, 0);

    heap_free(mfn, 0);
    machine_run(0);
    frame_of(mfn)->free.content = CONTENT_BEING_SCRUBBED;
    machine.on_pause = finish_scrubbing;
    CHECK_EQ(frame_retire(mfn, MARK_POISONED), 0);
    CHECK_EQ(frame_of(mfn)->free.content, CONTENT_ZERO);
}

static void allocate_or_scrub(unsigned int cpu)
{
    for (unsigned int round = 0; round < 300; round++) {
        mfn_t first = take_on(1, 4);
        const char *bytes = mfn_to_virt(first);

        CHECK(is_zero(first, 4));
        memset(mfn_to_virt(first), cpu, PAGE_SIZE << 4);
        heap_scrub_some();
        for (size_t i = 0; i < PAGE_SIZE << 4; i += PAGE_SIZE)
            CHECK_EQ(bytes[i], cpu);
        heap_free(first, 4);
        heap_scrub_some();
    }
}

TEST(scrubbers_and_allocators_at_once_give_zeros_and_wipe_nothing_in_use)
{
    start_host("0111", "01");
    machine_run_in_threads(allocate_or_scrub);
    CHECK_EQ(heap_node_dirty_frames(1), 0);
}
