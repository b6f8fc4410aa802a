/* A guest's jobs.  Its operations are those that Linux makes, on frames from all of its memory. */
#include "../../../tests/pv/tests/snippets.h"
#include "growth.h"

#define MAX_EXTENTS 4096
#define FAR_AHEAD   (1000 * SECOND)
#define GRANT_TABLE SCRATCH(100)

static xen_pfn_t extents[MAX_EXTENTS];
static unsigned int extent_count;
static volatile unsigned int running_vcpus;
static uint64_t *roots[2];

static void populate(void)
{
    extent_count = mailbox->value[VALUE_MIB] / EXTENT_MIB;
    REQUIRE(extent_count >= WARM_UP + ROUNDS && extent_count <= MAX_EXTENTS);
    for (unsigned int i = 0; i < extent_count; i++)
        extents[i] = (i + 1UL) << EXTENT_ORDER;
    begin_stretch("populate");
    REQUIRE_EQ(
        reservation_op(XENMEM_populate_physmap, DOMID_SELF, extents, extent_count, EXTENT_ORDER),
        extent_count);
    report("end", "populate", mailbox->value[VALUE_MIB]);
}

/* Each number has an extent of its own, and together they span the guest's memory. */
static xen_pfn_t frame_for(unsigned int number)
{
    return extents[number * extent_count / (WARM_UP + ROUNDS)] + number;
}

/* It stays in the guest, so every flush of the domain must reach it.  PAUSE ends its turn. */
static _Noreturn void keep_running(void)
{
    __atomic_add_fetch(&running_vcpus, 1, __ATOMIC_SEQ_CST);
    for (;;)
        asm volatile("pause");
}

static void start_vcpus(void)
{
    static char stacks[MAX_VCPUS][256] __attribute__((aligned(16)));
    static struct vcpu_guest_context context;
    unsigned int vcpus = mailbox->value[VALUE_VCPUS];

    for (unsigned int id = 1; id < vcpus; id++) {
        fill_context(&context, NULL);
        context.user_regs.rip = (uint64_t)keep_running;
        context.user_regs.rsp = (uint64_t)stacks[id] + sizeof(stacks[id]) - 8;
        shared_info->vcpu_info[id].evtchn_upcall_mask = 1;
        MUST(HYPERCALL(vcpu_op, VCPUOP_initialise, id, &context));
        MUST(HYPERCALL(vcpu_op, VCPUOP_stop_periodic_timer, id));
        MUST(HYPERCALL(vcpu_op, VCPUOP_up, id));
    }
    while (running_vcpus < vcpus - 1)
        asm volatile("pause");
}

static void make_system_call(unsigned int number __attribute__((unused)))
{
    struct iret_context frame = user_frame(do_syscall);

    frame.rflags |= FLAG_IF;
    while (run_frame(frame) == VEC_EVENT)
        take_events();
    REQUIRE_EQ(CAUGHT.frame.vector, VEC_SYSCALL);
}

static void map_and_unmap_page(unsigned int number)
{
    MUST(write_entry(&scratch_l1[0], frame_for(number) << PAGE_SHIFT | PTE_DATA | PTE_U));
    poke(SCRATCH(0), number);
    __atomic_exchange_n(&scratch_l1[0], 0, __ATOMIC_SEQ_CST);
    MUST(mmuext(MMUEXT_INVLPG_LOCAL, SCRATCH(0), 0));
}

static void switch_root(unsigned int number)
{
    MUST(mmuext(MMUEXT_NEW_BASEPTR, mfn_of(roots[number % 2]), 0));
}

static void set_timer(unsigned int number)
{
    MUST(set_one_shot_timer(0, FAR_AHEAD + (number % 2 ? SECOND : -SECOND), 0));
}

static void shoot_down_page(unsigned int number __attribute__((unused)))
{
    MUST(mmuext(MMUEXT_INVLPG_ALL, SCRATCH(0), 0));
}

/* The frame changes its type, and so the whole domain is flushed. */
static void make_and_drop_table(unsigned int number)
{
    xen_pfn_t frame = frame_for(number);

    map(SCRATCH(0), frame << PAGE_SHIFT | PTE_DATA);
    poke(SCRATCH(0), 0);
    map(SCRATCH(0), frame << PAGE_SHIFT | PTE_P);
    MUST(mmuext(MMUEXT_PIN_L1_TABLE, frame, 0));
    MUST(mmuext(MMUEXT_UNPIN_TABLE, frame, 0));
    map(SCRATCH(0), 0);
}

static void balloon_page(unsigned int number)
{
    xen_pfn_t frame = frame_for(number);

    REQUIRE_EQ(reservation_op(XENMEM_decrease_reservation, DOMID_SELF, &frame, 1, 0), 1);
    frame = DOMU_PAGES + number;
    REQUIRE_EQ(reservation_op(XENMEM_populate_physmap, DOMID_SELF, &frame, 1, 0), 1);
}

static void measure_operations(void)
{
    for (unsigned int i = 0; i < ARRAY_SIZE(roots); i++) {
        roots[i] = new_root(0);
        MUST(pin(roots[i], 4));
    }
    measure("syscall", make_system_call);
    measure("map-page", map_and_unmap_page);
    measure("switch-root", switch_root);
    measure("set-timer", set_timer);
    measure("shootdown", shoot_down_page);
    measure("new-table", make_and_drop_table);
    measure("balloon", balloon_page);
}

static void grant_page_to_dom0(void)
{
    volatile struct grant_entry_v1 *entry = (struct grant_entry_v1 *)GRANT_TABLE + SHARED_REF;
    xen_pfn_t frame;
    struct gnttab_setup_table op = { .dom = DOMID_SELF, .nr_frames = 1, .frame_list.p = &frame };

    MUST(HYPERCALL(grant_table_op, GNTTABOP_setup_table, &op, 1));
    MUST(op.status);
    map(GRANT_TABLE, frame << PAGE_SHIFT | PTE_DATA);
    entry->frame = mfn_of(alloc_page());
    entry->domid = 0;
    entry->flags = GTF_permit_access;
}

void serve_dom0(void)
{
    evtchn_port_t port = bind_interdomain(0, mailbox->value[VALUE_PORT]);

    /* A new port is pending.  An idle guest has a timer set. */
    await_events(port, 1);
    MUST(set_one_shot_timer(0, FAR_AHEAD, 0));
    grant_page_to_dom0();
    for (unsigned int events = 2;; events++) {
        MUST(port_op(EVTCHNOP_send, port));
        await_events(port, events);
        if (mailbox->step == JOB_POPULATE)
            populate();
        else if (mailbox->step == JOB_START_VCPUS)
            start_vcpus();
        else if (mailbox->step == JOB_MEASURE)
            measure_operations();
    }
}
