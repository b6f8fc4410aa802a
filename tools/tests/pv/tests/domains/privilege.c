/* What an unprivileged domain is refused. */
#include "test.h"

TEST(control_calls_need_privilege, .rows = "V4", .place = IN_DOMU)
{
    struct xen_domctl create = creation_request(), pause = { 0 };
    struct xen_sysctl info = { 0 };
    struct xen_platform_op platform = { .cmd = XENPF_settime64,
                                        .interface_version = XENPF_INTERFACE_VERSION };
    struct sched_remote_shutdown shutdown = { .domain_id = 0 };
    struct xen_memory_map memory_map = { .nr_entries = 1, .buffer.p = alloc_page() };

    EXPECT_EQ(domctl(XEN_DOMCTL_createdomain, 0, &create), -XEN_EPERM);
    EXPECT_EQ(domctl(XEN_DOMCTL_pausedomain, 0, &pause), -XEN_EPERM);
    EXPECT_EQ(sysctl(XEN_SYSCTL_physinfo, &info), -XEN_EPERM);
    EXPECT_EQ(HYPERCALL(platform_op, &platform), -XEN_EPERM);
    EXPECT_EQ(HYPERCALL(sched_op, SCHEDOP_remote_shutdown, &shutdown), -XEN_EPERM);
    EXPECT_EQ(HYPERCALL(memory_op, XENMEM_machine_memory_map, &memory_map), -XEN_EPERM);
    EXPECT_EQ(HYPERCALL(console_io, CONSOLEIO_read, 1, alloc_page()), -XEN_EPERM);
}

TEST(interrupts_need_privilege, .rows = "V4", .place = IN_DOMU)
{
    struct physdev_map_pirq map_pirq = {
        .domid = DOMID_SELF, .type = MAP_PIRQ_TYPE_GSI, .index = 9, .pirq = 9
    };
    struct physdev_setup_gsi gsi = { .gsi = 9 };
    struct physdev_apic apic = { .apic_physbase = 0xfec00000 };
    struct evtchn_bind_pirq bind = { .pirq = 9 };

    EXPECT_EQ(HYPERCALL(physdev_op, PHYSDEVOP_map_pirq, &map_pirq), -XEN_EPERM);
    EXPECT_EQ(HYPERCALL(physdev_op, PHYSDEVOP_setup_gsi, &gsi), -XEN_EPERM);
    EXPECT_EQ(HYPERCALL(physdev_op, PHYSDEVOP_apic_read, &apic), -XEN_EPERM);
    EXPECT_EQ(HYPERCALL(event_channel_op, EVTCHNOP_bind_pirq, &bind), -XEN_EPERM);
}

/* Runs `entry` in a domU that knows a frame of dom0, and a port that dom0 keeps for itself. */
static void show_dom0_to(void (*entry)(void))
{
    struct guest *guest = create_guest(entry);
    uint64_t *page = page_holding(1234);
    evtchn_port_t port = alloc_unbound(DOMID_SELF, DOMID_SELF);

    guest->mailbox->value[0] = mfn_of(page);
    guest->mailbox->value[1] = port;
    guest->mailbox->value[2] = mfn_of(scratch_l1);
    control_guest(guest, XEN_DOMCTL_unpausedomain);
    finish_guest(guest);
    EXPECT_EQ(page[0], 1234);
    EXPECT_EQ(scratch_l1[0], 0);
    EXPECT_EQ(machine_to_phys_mapping[mfn_of(page)], ((uint64_t)page - VIRT_BASE) / PAGE_SIZE);
    EXPECT_EQ(port_status(port).status, EVTCHNSTAT_unbound);
}

static void use_dom0_frames(void)
{
    xen_pfn_t frame = mailbox->value[0], table = mailbox->value[2];
    uint64_t address = frame << PAGE_SHIFT;

    EXPECT_EQ(try_map(SCRATCH(0), address | PTE_P), -XEN_EBUSY);
    EXPECT_EQ(mmu_update_one(machine_address(scratch_l1), address | PTE_P, 0), -XEN_EPERM);
    EXPECT_EQ(mmu_update_one(address, 0, DOMID_SELF), -XEN_EINVAL);
    EXPECT_EQ(mmu_update_one(table << PAGE_SHIFT, pte_of(image_start, PTE_P), DOMID_SELF),
              -XEN_EINVAL);
    EXPECT_EQ(mmu_update_one(address | MMU_MACHPHYS_UPDATE, 0, DOMID_SELF), -XEN_EINVAL);
    EXPECT_EQ(mmuext(MMUEXT_PIN_L1_TABLE, table, 0), -XEN_EINVAL);
    EXPECT_EQ(mmuext(MMUEXT_CLEAR_PAGE, frame, 0), -XEN_EINVAL);
    EXPECT_EQ(mmuext(MMUEXT_COPY_PAGE, mfn_of(alloc_page()), frame), -XEN_EINVAL);
    EXPECT_EQ(HYPERCALL(update_descriptor, address, 0), -XEN_EINVAL);
    EXPECT_EQ(pin(new_tree(address | PTE_P).l1, 1), DIFFERS(-XEN_EINVAL, -XEN_EBUSY));
    EXPECT(reservation_op(XENMEM_decrease_reservation, DOMID_SELF, &frame, 1, 0) <= 0);
    EXPECT(reservation_op(XENMEM_decrease_reservation, 0, &frame, 1, 0) <= 0);
}

TEST(guest_cannot_use_dom0s_frames, .rows = "P2 V4", .place = IN_DOM0)
{
    show_dom0_to(use_dom0_frames);
}

static void use_dom0_channels(void)
{
    struct evtchn_alloc_unbound alloc = { .dom = 0, .remote_dom = DOMID_SELF };
    struct evtchn_bind_interdomain bind = { .remote_dom = 0, .remote_port = mailbox->value[1] };
    struct evtchn_status status = { .dom = 0, .port = bind.remote_port };
    struct evtchn_reset reset = { .dom = 0 };
    struct gnttab_setup_table table = { .dom = 0, .nr_frames = 1, .frame_list.p = alloc_page() };

    EXPECT_EQ(HYPERCALL(event_channel_op, EVTCHNOP_alloc_unbound, &alloc), -XEN_EPERM);
    EXPECT_EQ(HYPERCALL(event_channel_op, EVTCHNOP_bind_interdomain, &bind), -XEN_EINVAL);
    EXPECT_EQ(HYPERCALL(event_channel_op, EVTCHNOP_status, &status), -XEN_EPERM);
    EXPECT_EQ(HYPERCALL(event_channel_op, EVTCHNOP_reset, &reset), -XEN_EPERM);
    MUST(HYPERCALL(grant_table_op, GNTTABOP_setup_table, &table, 1));
    EXPECT_EQ(table.status, GNTST_permission_denied);
}

TEST(guest_cannot_use_dom0s_ports_or_grant_table, .rows = "V4", .place = IN_DOM0)
{
    show_dom0_to(use_dom0_channels);
}
