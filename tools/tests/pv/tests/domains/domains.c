/* The life of a domain, seen from dom0. */
#include "test.h"

static void do_nothing(void)
{
}

static void count_forever(void)
{
    for (;;)
        mailbox->step++;
}

TEST(domain_is_built_runs_and_shuts_down, .place = IN_DOM0)
{
    struct guest *guest = create_guest(do_nothing);
    struct xen_domctl_getdomaininfo info = guest_info(guest);

    EXPECT_EQ(info.flags & (XEN_DOMINF_paused | XEN_DOMINF_shutdown), XEN_DOMINF_paused);
    EXPECT_EQ(info.tot_pages, DOMU_PAGES);
    EXPECT_EQ(info.max_pages, DOMU_MAX_PAGES);
    EXPECT_EQ(info.max_vcpu_id, 1);
    EXPECT_EQ(info.nr_online_vcpus, 1);
    for (unsigned int pfn = 0; pfn < DOMU_PAGES; pfn++)
        REQUIRE_EQ(machine_to_phys_mapping[guest->p2m[pfn]], pfn);
    control_guest(guest, XEN_DOMCTL_unpausedomain);
    finish_guest(guest);
}

static void ask_for_reboot(void)
{
    shut_down(SHUTDOWN_reboot);
}

TEST(shutdown_is_announced_with_its_reason, .place = IN_DOM0)
{
    evtchn_port_t port = bind_virq(VIRQ_DOM_EXC, 0);

    EXPECT_EQ(await_shutdown(start_guest(ask_for_reboot)), SHUTDOWN_reboot);
    AWAIT((take_events(), event_count[port]));
}

TEST(paused_domain_stands_still, .rows = "B7", .place = IN_DOM0)
{
    struct guest *guest = start_guest(count_forever);
    struct xen_domctl op = { 0 };

    for (unsigned int round = 0; round < 3; round++) {
        control_guest(guest, XEN_DOMCTL_pausedomain);
        uint64_t step = guest->mailbox->step;

        sleep_for(2 * MILLISECOND);
        EXPECT_EQ(guest->mailbox->step, step);
        control_guest(guest, XEN_DOMCTL_unpausedomain);
        AWAIT(guest->mailbox->step != step);
    }
    EXPECT_EQ(domctl(XEN_DOMCTL_pausedomain, 0, &op), -XEN_EINVAL);
}

static void crash(void)
{
    MUST(HYPERCALL(set_trap_table, NULL));
    expect_crash("has no handler");
    peek(UNMAPPED);
}

TEST(crash_stops_the_offender_alone, .rows = "E7 T1", .place = IN_DOM0)
{
    struct guest *bystander = start_guest(count_forever);

    finish_guest(start_guest(crash));
    uint64_t step = bystander->mailbox->step;

    AWAIT(bystander->mailbox->step != step);
}

/* Holds one of everything that a domain can hold, and then dies. */
static void hoard_and_crash(void)
{
    static xen_pfn_t frames[64];
    struct gnttab_setup_table table = { .dom = DOMID_SELF, .nr_frames = 4, .frame_list.p = frames };
    struct evtchn_init_control fifo = { .control_gfn = mfn_of(alloc_page()) };
    struct evtchn_expand_array array = { .array_gfn = mfn_of(alloc_page()) };
    struct vcpu_register_vcpu_info info = { .mfn = mfn_of(alloc_page()) };
    uint64_t *ldt = page_holding(DESC_DATA);

    MUST(HYPERCALL(grant_table_op, GNTTABOP_setup_table, &table, 1));
    map(SCRATCH(0), frames[0] << PAGE_SHIFT | PTE_DATA);
    REQUIRE_EQ(reservation_op(XENMEM_increase_reservation, DOMID_SELF, frames, 64, 0), 64);
    MUST(pin(new_tree(frames[0] << PAGE_SHIFT | PTE_DATA).l3, 3));
    MUST(mmuext(MMUEXT_NEW_USER_BASEPTR, mfn_of(new_root(0)), 0));
    load_gdt(alloc_page());
    make_readonly(ldt);
    MUST(mmuext(MMUEXT_SET_LDT, (uint64_t)ldt, 1));
    WRITE_REGISTER(es, LDT_SELECTOR(0));
    for (unsigned int i = 0; i < 300; i++)
        bind_ipi(0);
    MUST(HYPERCALL(vcpu_op, VCPUOP_register_vcpu_info, 1, &info));
    start_second_vcpu(count_forever);
    MUST(set_one_shot_timer(0, now() + SECOND, 0));
    MUST(HYPERCALL(event_channel_op, EVTCHNOP_init_control, &fifo));
    MUST(HYPERCALL(event_channel_op, EVTCHNOP_expand_array, &array));
    crash();
}

/* Xen frees some objects lazily, and keeps pools. */
#define XEN_LEFTOVER_PAGES 64

static void expect_free_pages(uint64_t before)
{
    if (options.xenolith)
        EXPECT_EQ(settled_free_pages(), before);
    else
        AWAIT(free_pages() + XEN_LEFTOVER_PAGES >= before);
}

TEST(destroyed_domain_returns_all_memory, .rows = "B6", .place = IN_DOM0)
{
    uint64_t before = settled_free_pages();

    for (unsigned int round = 0; round < 2; round++) {
        finish_guest(start_guest(hoard_and_crash));
        destroy_guest(create_guest(do_nothing));
        expect_free_pages(before);
    }
}

TEST(refused_creation_leaves_nothing_behind, .rows = "B5 B6", .place = IN_DOM0)
{
    struct guest *existing = create_guest(do_nothing);
    uint64_t before = settled_free_pages();
    struct xen_domctl op = creation_request();

    EXPECT_EQ(domctl(XEN_DOMCTL_createdomain, existing->id, &op), -XEN_EEXIST);
    op = creation_request();
    op.u.createdomain.max_vcpus = 1000000;
    EXPECT_EQ(domctl(XEN_DOMCTL_createdomain, 0, &op), -XEN_EINVAL);
    op = creation_request();
    op.u.createdomain.max_grant_frames = 1000000;
    EXPECT_EQ(domctl(XEN_DOMCTL_createdomain, 0, &op), -XEN_EINVAL);
    expect_free_pages(before);
}

TEST(mapped_domain_lingers_until_it_is_unmapped, .rows = "B6", .place = IN_DOM0)
{
    struct guest *guest = create_guest(do_nothing);
    domid_t id = guest->id;

    MUST(mmu_update_one(machine_address(scratch_l1), guest->p2m[1] << PAGE_SHIFT | PTE_P, id));
    begin_destroying(guest);
    EXPECT(domain_exists(id));
    EXPECT_EQ(peek(SCRATCH(0)), peek(VIRT_BASE + PAGE_SIZE));
    poke((uint64_t)scratch_l1, 0);
    MUST(mmuext(MMUEXT_TLB_FLUSH_ALL, 0, 0));
    AWAIT(!domain_exists(id));
}

static struct vcpu_guest_context context;

static long context_op(uint32_t cmd, const struct guest *guest)
{
    struct xen_domctl op = { .u.vcpucontext.ctxt.p = &context };

    return domctl(cmd, guest->id, &op);
}

static void publish_roots(void)
{
    mailbox->value[0] = mfn_of(kernel_l4);
    mailbox->value[1] = mfn_of(user_l4);
    mailbox->value[2] = mfn_of(scratch_l1);
    count_forever();
}

static struct guest *paused_guest_with_roots(void)
{
    struct guest *guest = start_guest(publish_roots);

    AWAIT(guest->mailbox->step);
    control_guest(guest, XEN_DOMCTL_pausedomain);
    return guest;
}

TEST(context_names_the_guests_own_roots, .rows = "A11", .place = IN_DOM0)
{
    struct guest *guest = paused_guest_with_roots();
    uint64_t step = guest->mailbox->step;

    MUST(context_op(XEN_DOMCTL_getvcpucontext, guest));
    EXPECT_EQ(xen_cr3_to_pfn(context.ctrlreg[3]), guest->mailbox->value[0]);
    EXPECT_EQ(xen_cr3_to_pfn(context.ctrlreg[1]), guest->mailbox->value[1]);
    EXPECT_EQ(context.event_callback_eip, stub_address(VEC_EVENT));
    EXPECT_EQ(context.trap_ctxt[VEC_PF].address, stub_address(VEC_PF));
    EXPECT(context.flags & VGCF_in_kernel);

    MUST(context_op(XEN_DOMCTL_setvcpucontext, guest));
    control_guest(guest, XEN_DOMCTL_unpausedomain);
    AWAIT(guest->mailbox->step != step);
}

static uint64_t frame_kind(const struct guest *guest, xen_pfn_t frame)
{
    struct xen_domctl op = { .u.getpageframeinfo3 = { .num = 1, .array.p = &frame } };

    MUST(domctl(XEN_DOMCTL_getpageframeinfo3, guest->id, &op));
    return frame & XEN_DOMCTL_PFINFO_LTAB_MASK;
}

static long foreign_mmuext(const struct guest *guest, unsigned int cmd, uint64_t frame)
{
    struct mmuext_op op = { .cmd = cmd, .arg1.mfn = frame };

    return HYPERCALL(mmuext_op, &op, 1, NULL, guest->id);
}

/* A page between the image and the builder's pages, which a guest maps but never uses. */
#define IDLE_PFN (DOMU_PAGES - 8)

TEST(frame_info_gives_live_types_only, .rows = "A13", .place = IN_DOM0)
{
    struct guest *guest = paused_guest_with_roots();
    xen_pfn_t extra = DOMU_PAGES;

    EXPECT_EQ(frame_kind(guest, guest->mailbox->value[0]),
              XEN_DOMCTL_PFINFO_L4TAB | XEN_DOMCTL_PFINFO_LPINTAB);
    EXPECT_EQ(frame_kind(guest, guest->mailbox->value[2]), XEN_DOMCTL_PFINFO_L1TAB);
    EXPECT_EQ(frame_kind(guest, guest->p2m[0]), XEN_DOMCTL_PFINFO_NOTAB);
    EXPECT_EQ(frame_kind(guest, mfn_of(kernel_l4)), XEN_DOMCTL_PFINFO_XTAB);

    REQUIRE_EQ(reservation_op(XENMEM_populate_physmap, guest->id, &extra, 1, 0), 1);
    MUST(foreign_mmuext(guest, MMUEXT_CLEAR_PAGE, extra));
    MUST(foreign_mmuext(guest, MMUEXT_PIN_L2_TABLE, extra));
    EXPECT_EQ(frame_kind(guest, extra), XEN_DOMCTL_PFINFO_L2TAB | XEN_DOMCTL_PFINFO_LPINTAB);
    MUST(foreign_mmuext(guest, MMUEXT_UNPIN_TABLE, extra));
    EXPECT_EQ(frame_kind(guest, extra), XEN_DOMCTL_PFINFO_NOTAB);
}

TEST(context_validates_unpinned_roots_once_dom0_lets_go, .rows = "A12", .place = IN_DOM0,
     .xenolith_only = HOSTILE)
{
    struct guest *guest = paused_guest_with_roots();
    struct xen_domctl second_vcpu = { .u.vcpucontext = { .vcpu = 1, .ctxt.p = &context } };
    xen_pfn_t roots[2] = { DOMU_PAGES, DOMU_PAGES + 1 };

    REQUIRE_EQ(reservation_op(XENMEM_populate_physmap, guest->id, roots, 2, 0), 2);
    for (unsigned int i = 0; i < 2; i++) {
        MUST(mmu_update_one(machine_address(&scratch_l1[i]), roots[i] << PAGE_SHIFT | PTE_DATA,
                            guest->id));
        memset((void *)SCRATCH(i), 0, PAGE_SIZE);
    }
    MUST(context_op(XEN_DOMCTL_getvcpucontext, guest));
    context.ctrlreg[3] = xen_pfn_to_cr3(roots[0]);
    context.ctrlreg[1] = xen_pfn_to_cr3(roots[1]);
    context.flags &= ~VGCF_online;

    map(SCRATCH(0), 0);
    EXPECT_EQ(domctl(XEN_DOMCTL_setvcpucontext, guest->id, &second_vcpu), -XEN_EINVAL);
    EXPECT_EQ(frame_kind(guest, roots[0]), XEN_DOMCTL_PFINFO_NOTAB);
    map(SCRATCH(1), 0);
    EXPECT_EQ(domctl(XEN_DOMCTL_setvcpucontext, guest->id, &second_vcpu), 0);
    EXPECT_EQ(frame_kind(guest, roots[1]), XEN_DOMCTL_PFINFO_L4TAB);
}

static void call_through_new_page(void)
{
    long (*xen_version)(long) =
        (void *)(VIRT_BASE + (uint64_t)IDLE_PFN * PAGE_SIZE + __HYPERVISOR_xen_version * 32L);

    EXPECT_EQ(xen_version(XENVER_version), 4 << 16 | 17);
}

TEST(tools_can_fill_a_hypercall_page, .place = IN_DOM0)
{
    struct guest *guest = create_guest(call_through_new_page);
    struct xen_domctl op = { .u.hypercall_init.gmfn = guest->p2m[DOMU_PAGES - 1] };

    /* The last page is a page table. */
    EXPECT_NE(domctl(XEN_DOMCTL_hypercall_init, guest->id, &op), 0);
    op.u.hypercall_init.gmfn = guest->p2m[IDLE_PFN];
    MUST(domctl(XEN_DOMCTL_hypercall_init, guest->id, &op));
    control_guest(guest, XEN_DOMCTL_unpausedomain);
    finish_guest(guest);
}

#define PINGS 20

static void answer_pings(void)
{
    evtchn_port_t port = mailbox->value[0];

    for (unsigned int ping = 1; ping <= PINGS; ping++) {
        while (event_count[port] < ping)
            block();
        MUST(port_op(EVTCHNOP_send, port));
    }
}

TEST(events_cross_domains_until_one_dies, .rows = "V2", .place = IN_DOM0)
{
    struct guest *guest = create_guest(answer_pings);

    guest->mailbox->value[0] = alloc_unbound(guest->id, 0);
    evtchn_port_t port = bind_interdomain(guest->id, guest->mailbox->value[0]);

    take_events();
    event_count[port] = 0;
    control_guest(guest, XEN_DOMCTL_unpausedomain);
    for (unsigned int ping = 1; ping <= PINGS; ping++) {
        MUST(port_op(EVTCHNOP_send, port));
        AWAIT((sleep_for(MILLISECOND / 10), event_count[port] == ping));
    }
    finish_guest(guest);
    EXPECT_EQ(port_status(port).status, EVTCHNSTAT_unbound);
    EXPECT_EQ(port_op(EVTCHNOP_send, port), 0);
}
