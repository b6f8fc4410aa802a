/*
 * dom0's part.  `domains=N` counts dom0, and `mib=N` is the first guest's memory.  That guest has a
 * vCPU pinned to each CPU, and every other vCPU shares CPU 0.
 */
#include "growth.h"

#define KIB_PER_PAGE (PAGE_SIZE / 1024UL)
#define SIZED_GUESTS 8

#define SCRUB_TIME_PER_MIB MILLISECOND /* several times what either hypervisor needs */

static struct peer {
    struct guest *guest;
    evtchn_port_t port;
    unsigned int answers;
} peers[MAX_GUESTS - 1];

static unsigned int peer_count;
static char copy[PAGE_SIZE] PAGE_ALIGNED;

static uint64_t option(const char *name)
{
    const char *text = (const char *)start_info->cmd_line;
    uint64_t value = 0;

    for (; memcmp(text, name, strlen(name)); text++)
        REQUIRE(*text);
    for (text += strlen(name); *text >= '0' && *text <= '9'; text++)
        value = value * 10 + (*text - '0');
    return value;
}

static void pin_vcpu(domid_t id, unsigned int vcpu)
{
    set_vcpu_affinity(id, vcpu, XEN_VCPUAFFINITY_HARD, BIT(vcpu));
}

static void ask(const struct peer *peer, enum job job)
{
    peer->guest->mailbox->step = job;
    MUST(port_op(EVTCHNOP_send, peer->port));
}

static void await_answer(struct peer *peer)
{
    await_events(peer->port, ++peer->answers);
}

static void have_done(struct peer *peer, enum job job)
{
    ask(peer, job);
    await_answer(peer);
}

static void add_peer(unsigned int vcpus, uint64_t mib)
{
    REQUIRE(peer_count < ARRAY_SIZE(peers));

    struct xen_domctl request = creation_request();

    request.u.createdomain.max_vcpus = vcpus;

    struct peer *peer = &peers[peer_count++];
    struct guest *guest = create_guest_as(request, serve_dom0);

    allow_memory(guest, mib);
    for (unsigned int vcpu = 0; vcpu < vcpus; vcpu++)
        pin_vcpu(guest->id, vcpu);
    *peer = (struct peer){ guest, alloc_unbound(DOMID_SELF, guest->id), 0 };
    guest->mailbox->value[VALUE_PORT] = peer->port;
    guest->mailbox->value[VALUE_VCPUS] = vcpus;
    guest->mailbox->value[VALUE_MIB] = mib;
    control_guest(guest, XEN_DOMCTL_unpausedomain);
    await_answer(peer);
}

/* Operations that go round the guests. */

static void exchange_events(unsigned int number)
{
    have_done(&peers[number % peer_count], JOB_NOTHING);
}

/* Each round wakes all of the guests, so that they queue for the CPU. */
static void measure_queueing(void)
{
    begin_stretch("wake-all");
    for (unsigned int round = 0; round < ROUNDS; round++) {
        for (unsigned int i = 0; i < peer_count; i++)
            ask(&peers[i], JOB_NOTHING);
        for (unsigned int i = 0; i < peer_count; i++)
            await_answer(&peers[i]);
    }
    report("end", "wake-all", (uint64_t)ROUNDS * peer_count);
}

static void map_and_unmap_grant(unsigned int number)
{
    struct gnttab_map_grant_ref mapping = { .host_addr = SCRATCH(0),
                                            .flags = GNTMAP_host_map,
                                            .ref = SHARED_REF,
                                            .dom = peers[number % peer_count].guest->id };
    struct gnttab_unmap_grant_ref unmapping = { .host_addr = SCRATCH(0) };

    MUST(HYPERCALL(grant_table_op, GNTTABOP_map_grant_ref, &mapping, 1));
    MUST(mapping.status);
    poke(SCRATCH(0), number);
    unmapping.handle = mapping.handle;
    MUST(HYPERCALL(grant_table_op, GNTTABOP_unmap_grant_ref, &unmapping, 1));
    MUST(unmapping.status);
}

static void copy_grant(unsigned int number)
{
    struct gnttab_copy op = {
        .source = { .u.ref = SHARED_REF, .domid = peers[number % peer_count].guest->id },
        .dest = { .u.gmfn = mfn_of(copy), .domid = DOMID_SELF },
        .len = PAGE_SIZE,
        .flags = GNTCOPY_source_gref,
    };

    MUST(HYPERCALL(grant_table_op, GNTTABOP_copy, &op, 1));
    MUST(op.status);
}

/* Memory. */

static uint64_t pages_of(domid_t id)
{
    return guest_info(&(struct guest){ .id = id }).tot_pages;
}

static void report_memory(void)
{
    uint64_t pages = pages_of(0);

    for (unsigned int i = 0; i < peer_count; i++)
        pages += pages_of(peers[i].guest->id);
    report("value", "domains-kib", pages * KIB_PER_PAGE);
    report("value", "free-kib", free_pages() * KIB_PER_PAGE);
}

/* What a domain takes beyond its own pages: the mean of several, since objects share pages. */
static void report_domain_size(const char *name, unsigned int vcpus)
{
    uint64_t before = free_pages();

    for (unsigned int i = 0; i < SIZED_GUESTS; i++) {
        add_peer(vcpus, 0);
        have_done(&peers[peer_count - 1], JOB_START_VCPUS);
        control_guest(peers[peer_count - 1].guest, XEN_DOMCTL_pausedomain);
    }
    report("value", name, ((before - free_pages()) / SIZED_GUESTS - DOMU_PAGES) * KIB_PER_PAGE);
}

/*
 * Idle CPUs zero the guest's memory: on a machine with several during the hypercall, and otherwise
 * after it.  So the stretch lasts until they are done, and the log then says whether they were.
 */
static void measure_destruction(struct guest *guest, uint64_t mib)
{
    static const char keys[] = "Hu";
    struct xen_sysctl op = { .u.debug_keys = { .keys.p = keys, .nr_keys = strlen(keys) } };
    domid_t id = guest->id;

    control_guest(guest, XEN_DOMCTL_pausedomain);
    begin_stretch("destroy");
    begin_destroying(guest);
    sleep_for(mib * SCRUB_TIME_PER_MIB);
    report("end", "destroy", mib);
    REQUIRE(!domain_exists(id));
    MUST(sysctl(XEN_SYSCTL_debug_keys, &op));
}

static unsigned int cpu_count(void)
{
    struct xen_sysctl op = { 0 };

    MUST(sysctl(XEN_SYSCTL_physinfo, &op));
    REQUIRE(op.u.physinfo.nr_cpus <= MAX_VCPUS);
    return op.u.physinfo.nr_cpus;
}

TEST(operations, .place = IN_DOM0)
{
    uint64_t domains = option("domains="), mib = option("mib=");

    REQUIRE(domains >= 2);
    pin_vcpu(0, 0);
    add_peer(cpu_count(), mib);
    while (peer_count < domains - 1)
        add_peer(1, 0);
    have_done(&peers[0], JOB_POPULATE);
    have_done(&peers[0], JOB_START_VCPUS);
    report_memory();

    measure("event", exchange_events);
    measure_queueing();
    measure("grant-map", map_and_unmap_grant);
    measure("grant-copy", copy_grant);
    have_done(&peers[0], JOB_MEASURE);

    measure_destruction(peers[0].guest, mib);

    if (cpu_count() == MAX_VCPUS) {
        report_domain_size("one-vcpu-kib", 1);
        report_domain_size("all-vcpus-kib", MAX_VCPUS);
    }
}
