/* Two-level event channels, within one vCPU. */
#include "test.h"
#include "../snippets.h"

TEST(event_sets_bit_selector_and_pending_byte, .rows = "V2")
{
    evtchn_port_t port = bind_ipi(0);

    MUST(port_op(EVTCHNOP_send, port));
    EXPECT(port_is_pending(port));
    EXPECT_EQ(cpus[0].info->evtchn_pending_sel, BIT(port / 64));
    EXPECT_EQ(cpus[0].info->evtchn_upcall_pending, 1);
    EXPECT_EQ(event_count[port], 0);
    take_events();
    EXPECT_EQ(event_count[port], 1);
}

TEST(event_callback_runs_masked, .rows = "A1")
{
    MUST(port_op(EVTCHNOP_send, bind_ipi(0)));
    REQUIRE_EQ(TRAP(take_events()), VEC_EVENT);
    EXPECT_EQ(CAUGHT.entry_mask, 1);
    EXPECT_EQ(CAUGHT.frame.cs, FLAT_KERNEL_CS & ~3);
    EXPECT_EQ(CAUGHT.frame.rflags & FLAG_IF, FLAG_IF);
    EXPECT_EQ(CAUGHT.frame.rax, 4 << 16 | 17);
}

TEST(iret_that_unmasks_delivers_a_pending_event, .rows = "A2")
{
    struct iret_context frames[] = { kernel_frame(do_ud2), user_frame(do_ud2) };

    MUST(port_op(EVTCHNOP_send, bind_ipi(0)));
    for (unsigned int i = 0; i < ARRAY_SIZE(frames); i++) {
        EXPECT_EQ(run_frame(frames[i]), VEC_UD);
        frames[i].rflags |= FLAG_IF;
        EXPECT_EQ(run_frame(frames[i]), VEC_EVENT);
        EXPECT_EQ(CAUGHT.frame.rip, do_ud2);
        EXPECT_EQ(CAUGHT.frame.cs, frames[i].cs);
    }
}

static long unmasked(long (*call)(void))
{
    cpus[0].info->evtchn_upcall_mask = 0;
    return call();
}

static long switch_stack(void)
{
    return HYPERCALL(stack_switch, FLAT_KERNEL_SS, cpus[0].user_stack);
}

static long set_fs_base(void)
{
    return HYPERCALL(set_segment_base, SEGBASE_FS, 0);
}

static long flush_one_page(void)
{
    return mmuext(MMUEXT_INVLPG_LOCAL, SCRATCH(0), 0);
}

TEST(fast_hypercalls_deliver_a_pending_event, .place = IN_BOTH)
{
    MUST(port_op(EVTCHNOP_send, bind_ipi(0)));
    EXPECT_EQ(TRAP(unmasked(switch_stack)), VEC_EVENT);
    EXPECT_EQ(TRAP(unmasked(set_fs_base)), VEC_EVENT);

    /* An interrupt may deliver the event before the call is made, but not every time. */
    for (unsigned int attempt = 0; attempt < 10; attempt++) {
        EXPECT_EQ(TRAP(unmasked(flush_one_page)), VEC_EVENT);
        if (CAUGHT.frame.rax == 0)
            break;
    }
    EXPECT_EQ(CAUGHT.frame.rax, 0);
}

TEST(masked_port_waits_for_unmask, .rows = "V2")
{
    evtchn_port_t port = bind_ipi(0);

    shared_info->evtchn_mask[0] |= BIT(port);
    MUST(port_op(EVTCHNOP_send, port));
    EXPECT(port_is_pending(port));
    EXPECT_EQ(cpus[0].info->evtchn_upcall_pending, 0);
    MUST(port_op(EVTCHNOP_unmask, port));
    EXPECT_EQ(shared_info->evtchn_mask[0] & BIT(port), 0);
    take_events();
    EXPECT_EQ(event_count[port], 1);
}

TEST(loopback_channel_connects_two_ports, .rows = "V2")
{
    evtchn_port_t near = alloc_unbound(DOMID_SELF, DOMID_SELF);

    EXPECT_EQ(port_status(near).status, EVTCHNSTAT_unbound);
    evtchn_port_t far = bind_interdomain(DOMID_SELF, near);

    /* Binding signals the new port, in case a send was lost before. */
    take_events();
    EXPECT_EQ(event_count[far], 1);
    EXPECT_EQ(port_status(near).status, EVTCHNSTAT_interdomain);
    EXPECT_EQ(port_status(near).u.interdomain.port, far);
    MUST(port_op(EVTCHNOP_send, far));
    take_events();
    EXPECT_EQ(event_count[near], 1);
    EXPECT_EQ(event_count[far], 1);

    MUST(port_op(EVTCHNOP_close, far));
    EXPECT_EQ(port_status(far).status, EVTCHNSTAT_closed);
    EXPECT_EQ(port_status(near).status, EVTCHNSTAT_unbound);
}

TEST(send_on_an_unbound_port_is_dropped, .rows = "V2", .needs_own_builder = true)
{
    EXPECT_EQ(port_op(EVTCHNOP_send, alloc_unbound(DOMID_SELF, DOMID_SELF)), 0);
    EXPECT_EQ(shared_info->evtchn_pending[0], 0);
}

TEST(closed_port_is_refused_and_reused_clean, .rows = "V2")
{
    evtchn_port_t port = bind_ipi(0);

    MUST(port_op(EVTCHNOP_send, port));
    MUST(port_op(EVTCHNOP_close, port));
    EXPECT_EQ(port_op(EVTCHNOP_send, port), -XEN_EINVAL);
    EXPECT_EQ(port_op(EVTCHNOP_close, port), -XEN_EINVAL);
    EXPECT_EQ(bind_ipi(0), port);
    EXPECT(!port_is_pending(port));
}

TEST(port_numbers_are_checked, .rows = "V1")
{
    static const evtchn_port_t ports[] = { EVTCHN_2L_NR_CHANNELS, EVTCHN_FIFO_NR_CHANNELS, ~0U };

    EXPECT_EQ(port_op(EVTCHNOP_send, 0), -XEN_EINVAL);
    for (unsigned int i = 0; i < ARRAY_SIZE(ports); i++) {
        EXPECT_EQ(port_op(EVTCHNOP_send, ports[i]), -XEN_EINVAL);
        EXPECT_EQ(port_op(EVTCHNOP_close, ports[i]), -XEN_EINVAL);
        EXPECT_EQ(port_op(EVTCHNOP_unmask, ports[i]), -XEN_EINVAL);
    }
}

TEST(virq_binds_once, .rows = "V2")
{
    struct evtchn_bind_virq again = { .virq = VIRQ_TIMER }, unknown = { .virq = NR_VIRQS };
    struct evtchn_bind_virq no_vcpu = { .virq = VIRQ_TIMER, .vcpu = 99 };

    EXPECT_EQ(port_status(timer_port).status, EVTCHNSTAT_virq);
    EXPECT_EQ(HYPERCALL(event_channel_op, EVTCHNOP_bind_virq, &again), -XEN_EEXIST);
    EXPECT_EQ(HYPERCALL(event_channel_op, EVTCHNOP_bind_virq, &unknown), -XEN_EINVAL);
    EXPECT_EQ(HYPERCALL(event_channel_op, EVTCHNOP_bind_virq, &no_vcpu), -XEN_ENOENT);
    EXPECT_EQ(port_op(EVTCHNOP_send, timer_port), -XEN_EINVAL);
}

TEST(ports_run_out_at_the_domains_limit, .rows = "V1 B5", .place = IN_DOMU,
     .needs_own_builder = true)
{
    struct evtchn_bind_ipi op = { .vcpu = 0 };
    evtchn_port_t last = 0;
    long rc;

    while (!(rc = HYPERCALL(event_channel_op, EVTCHNOP_bind_ipi, &op)))
        last = op.port;
    EXPECT_EQ(rc, -XEN_ENOSPC);
    EXPECT_EQ(last, creation_request().u.createdomain.max_evtchn_port);
    MUST(port_op(EVTCHNOP_send, last));
    take_events();
    EXPECT_EQ(event_count[last], 1);
}

TEST(reset_closes_every_port, .rows = "V2", .place = IN_DOMU, .needs_own_builder = true)
{
    struct evtchn_reset reset = { .dom = DOMID_SELF };
    evtchn_port_t port = bind_interdomain(DOMID_SELF, alloc_unbound(DOMID_SELF, DOMID_SELF));

    MUST(HYPERCALL(event_channel_op, EVTCHNOP_reset, &reset));
    EXPECT_EQ(port_status(port).status, EVTCHNSTAT_closed);
    EXPECT_EQ(port_status(timer_port).status, EVTCHNSTAT_closed);
    EXPECT_EQ(bind_virq(VIRQ_TIMER, 0), 1);
}

TEST(block_returns_at_once_if_an_event_is_pending, .place = IN_BOTH)
{
    evtchn_port_t port = bind_ipi(0);

    MUST(port_op(EVTCHNOP_send, port));
    block();
    EXPECT_EQ(event_count[port], 1);
}

TEST(vcpu_info_can_move_once, .rows = "V3 F5", .place = IN_DOMU)
{
    char *page = alloc_page();
    struct vcpu_register_vcpu_info place = { .mfn = mfn_of(page), .offset = PAGE_SIZE - 8 };
    evtchn_port_t port = bind_ipi(0);

    EXPECT_EQ(HYPERCALL(vcpu_op, VCPUOP_register_vcpu_info, 0, &place), -XEN_ENXIO);
    place.offset = 3;
    EXPECT_EQ(HYPERCALL(vcpu_op, VCPUOP_register_vcpu_info, 0, &place), -XEN_ENXIO);
    place = (struct vcpu_register_vcpu_info){ .mfn = mfn_of(kernel_l4) };
    EXPECT_EQ(HYPERCALL(vcpu_op, VCPUOP_register_vcpu_info, 0, &place), -XEN_EINVAL);

    place = (struct vcpu_register_vcpu_info){ .mfn = mfn_of(page), .offset = 0x840 };
    MUST(HYPERCALL(vcpu_op, VCPUOP_register_vcpu_info, 0, &place));
    cpus[0].info = (struct vcpu_info *)(page + place.offset);
    EXPECT_EQ(cpus[0].info->evtchn_upcall_mask, 1);
    EXPECT_NE(HYPERCALL(vcpu_op, VCPUOP_register_vcpu_info, 0, &place), 0);

    MUST(port_op(EVTCHNOP_send, port));
    take_events();
    EXPECT_EQ(event_count[port], 1);
    EXPECT_EQ(run_user(peek, UNMAPPED), VEC_PF);
    EXPECT_EQ(CAUGHT.cr2, UNMAPPED);

    /* The hypervisor writes to this frame now, so it can never be a table. */
    make_readonly(page);
    long rc = pin(page, 1);

    MUST(try_make_writable(page));
    EXPECT_EQ(rc, -XEN_EINVAL);
}
