/* FIFO event channels.  A domain cannot simply go back to two levels, so each test has its own. */
#include "test.h"

#define PENDING BIT(EVTCHN_FIFO_PENDING)
#define MASKED  BIT(EVTCHN_FIFO_MASKED)
#define LINKED  BIT(EVTCHN_FIFO_LINKED)
#define DEFAULT EVTCHN_FIFO_PRIORITY_DEFAULT

static volatile struct evtchn_fifo_control_block *control;
static volatile event_word_t *words;

static long init_control(uint64_t frame, uint32_t offset, uint32_t vcpu)
{
    struct evtchn_init_control op = { .control_gfn = frame, .offset = offset, .vcpu = vcpu };
    long rc = HYPERCALL(event_channel_op, EVTCHNOP_init_control, &op);

    if (!rc)
        EXPECT_EQ(op.link_bits, EVTCHN_FIFO_LINK_BITS);
    return rc;
}

static long expand_array(uint64_t frame)
{
    return HYPERCALL(event_channel_op, EVTCHNOP_expand_array, &frame);
}

static long set_priority(evtchn_port_t port, uint32_t priority)
{
    struct evtchn_set_priority op = { .port = port, .priority = priority };

    return HYPERCALL(event_channel_op, EVTCHNOP_set_priority, &op);
}

static void use_fifo(void)
{
    control = alloc_page();
    words = alloc_page();
    MUST(init_control(mfn_of(control), 0, 0));
    MUST(expand_array(mfn_of(words)));
}

TEST(fifo_links_events_in_order, .rows = "V2", .place = IN_DOMU)
{
    use_fifo();
    evtchn_port_t first = bind_ipi(0), second = bind_ipi(0);

    MUST(port_op(EVTCHNOP_send, second));
    MUST(port_op(EVTCHNOP_send, first));
    MUST(port_op(EVTCHNOP_send, second));
    EXPECT_EQ(control->ready, BIT(DEFAULT));
    EXPECT_EQ(control->head[DEFAULT], second);
    EXPECT_EQ(words[second], PENDING | LINKED | first);
    EXPECT_EQ(words[first], PENDING | LINKED);
    EXPECT_EQ(TRAP(take_events()), VEC_EVENT);

    /* Once the queue is drained, its old tail can be its new head. */
    words[first] = words[second] = control->ready = 0;
    MUST(port_op(EVTCHNOP_send, first));
    EXPECT_EQ(control->ready, BIT(DEFAULT));
    EXPECT_EQ(control->head[DEFAULT], first);
    EXPECT_EQ(words[first], PENDING | LINKED);
}

TEST(fifo_has_a_queue_for_each_priority, .place = IN_DOMU)
{
    evtchn_port_t urgent = bind_ipi(0), plain = bind_ipi(0);

    EXPECT_EQ(set_priority(urgent, 0), -XEN_ENOSYS);
    use_fifo();
    EXPECT_EQ(set_priority(urgent, EVTCHN_FIFO_PRIORITY_MIN + 1), -XEN_EINVAL);
    MUST(set_priority(urgent, 0));
    MUST(port_op(EVTCHNOP_send, plain));
    MUST(port_op(EVTCHNOP_send, urgent));
    EXPECT_EQ(control->ready, BIT(0) | BIT(DEFAULT));
    EXPECT_EQ(control->head[0], urgent);
    EXPECT_EQ(control->head[DEFAULT], plain);
}

TEST(fifo_links_a_masked_event_at_unmask, .place = IN_DOMU)
{
    use_fifo();
    evtchn_port_t port = bind_ipi(0);

    words[port] = MASKED;
    MUST(port_op(EVTCHNOP_send, port));
    EXPECT_EQ(words[port], PENDING | MASKED);
    EXPECT_EQ(control->ready, 0);
    MUST(port_op(EVTCHNOP_unmask, port));
    EXPECT_EQ(words[port], PENDING | LINKED);
    EXPECT_EQ(control->head[DEFAULT], port);
}

TEST(fifo_keeps_an_event_until_its_word_exists, .rows = "V3", .place = IN_DOMU)
{
    evtchn_port_t port = bind_ipi(0);

    control = alloc_page();
    words = alloc_page();
    MUST(init_control(mfn_of(control), 0, 0));
    MUST(port_op(EVTCHNOP_send, port));
    MUST(expand_array(mfn_of(words)));
    EXPECT_EQ(words[port], PENDING | LINKED);
}

TEST(fifo_pages_are_checked, .rows = "V3 P1", .place = IN_DOMU)
{
    uint64_t frame = mfn_of(alloc_page());

    EXPECT_NE(expand_array(frame), 0);
    EXPECT_EQ(init_control(frame, PAGE_SIZE - 8, 0), -XEN_EINVAL);
    EXPECT_EQ(init_control(frame, 4, 0), -XEN_EINVAL);
    EXPECT_EQ(init_control(frame, 0, 2), -XEN_ENOENT);
    EXPECT_EQ(init_control(mfn_of(kernel_l4), 0, 0), -XEN_EINVAL);
    use_fifo();
    EXPECT_EQ(init_control(frame, 0, 0), -XEN_EINVAL);
    EXPECT_EQ(expand_array(mfn_of(kernel_l4)), -XEN_EINVAL);
    make_readonly((void *)words);
    EXPECT_EQ(pin((void *)words, 1), -XEN_EINVAL);
}

TEST(reset_returns_to_two_levels, .rows = "V2", .place = IN_DOMU, .needs_own_builder = true)
{
    struct evtchn_reset reset = { .dom = DOMID_SELF };

    use_fifo();
    MUST(HYPERCALL(event_channel_op, EVTCHNOP_reset, &reset));
    evtchn_port_t port = bind_ipi(0);

    MUST(port_op(EVTCHNOP_send, port));
    EXPECT(port_is_pending(port));
    EXPECT_EQ(words[port], 0);
}

TEST(fifo_survives_a_vcpu_without_a_control_block, .rows = "V3", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    use_fifo();
    evtchn_port_t port = bind_ipi(1);

    EXPECT_EQ(port_op(EVTCHNOP_send, port), 0);
    EXPECT_EQ(port_op(EVTCHNOP_unmask, port), 0);
    EXPECT_EQ(control->ready, 0);
}

static void scribble_on_words(void)
{
    for (uint32_t noise = 1;; noise = noise * 1664525 + 1013904223) {
        words[noise >> 8 & 7] = noise;
        control->head[DEFAULT] = noise;
        mailbox->step = 1;
    }
}

TEST(fifo_survives_scribbled_links, .rows = "V3", .place = IN_DOMU, .xenolith_only = HOSTILE)
{
    use_fifo();
    evtchn_port_t ports[] = { bind_ipi(0), bind_ipi(0), bind_ipi(0) };

    start_second_vcpu(scribble_on_words);
    AWAIT(mailbox->step);
    for (unsigned int round = 0; round < 1000; round++) {
        MUST(port_op(EVTCHNOP_send, ports[round % 3]));
        MUST(port_op(EVTCHNOP_unmask, ports[round % 3]));
    }
}
