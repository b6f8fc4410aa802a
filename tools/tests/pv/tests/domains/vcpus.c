/* Two vCPUs of one domain: start-up, events between them, shared tables and remote flushes. */
#include "test.h"
#include "../snippets.h"

#define ROUNDS 12

/* vCPU 0 raises `asked`, and vCPU 1 follows with `answered`. */
static volatile uint64_t asked, answered, answer;
static evtchn_port_t ports[2];

static void answer_and_go_down(void)
{
    for (;;) {
        answered++;
        MUST(HYPERCALL(vcpu_op, VCPUOP_down, 1));
    }
}

TEST(second_vcpu_goes_up_and_down, .place = IN_DOMU)
{
    struct vcpu_guest_context context;

    EXPECT_EQ(HYPERCALL(vcpu_op, VCPUOP_is_up, 0), 1);
    EXPECT_EQ(HYPERCALL(vcpu_op, VCPUOP_is_up, 1), 0);
    EXPECT_EQ(HYPERCALL(vcpu_op, VCPUOP_is_up, 2), -XEN_ENOENT);
    EXPECT_EQ(HYPERCALL(vcpu_op, VCPUOP_up, 1), -XEN_EINVAL);
    fill_context(&context, answer_and_go_down);
    start_context(&context);
    join_second_vcpu();
    EXPECT_EQ(answered, 1);
    EXPECT_EQ(HYPERCALL(vcpu_op, VCPUOP_initialise, 1, &context), -XEN_EEXIST);
    MUST(HYPERCALL(vcpu_op, VCPUOP_up, 1));
    join_second_vcpu();
    EXPECT_EQ(answered, 2);
}

static void return_pings(void)
{
    for (unsigned int ping = 1; ping <= 200; ping++) {
        while (event_count[ports[1]] < ping)
            block();
        MUST(port_op(EVTCHNOP_send, ports[0]));
    }
}

/* Each send races with the other side's decision to block.  A lost wake-up hangs both. */
TEST(no_wake_up_is_lost, .rows = "V2", .place = IN_DOMU)
{
    ports[0] = bind_ipi(0);
    ports[1] = bind_ipi(1);
    start_second_vcpu(return_pings);
    for (unsigned int ping = 1; ping <= 200; ping++) {
        MUST(port_op(EVTCHNOP_send, ports[1]));
        while (event_count[ports[0]] < ping)
            block();
    }
    join_second_vcpu();
}

static bool answer_syscall(struct trap_frame *frame)
{
    if (frame->vector == VEC_EVENT) {
        handle_events();
        return true;
    }
    frame->rip = (uint64_t)do_syscall;
    return frame->vector == VEC_SYSCALL && !asked;
}

static void make_syscalls(void)
{
    struct iret_context frame = user_frame(do_syscall);

    frame.rflags |= FLAG_IF;
    this_cpu()->hook = answer_syscall;
    EXPECT_EQ(run_frame(frame), VEC_SYSCALL);
}

/* This vCPU makes no hypercall but iret, so only the entry and exit paths can notice an event. */
TEST(no_event_is_lost_between_syscall_and_iret, .rows = "A2 V2", .place = IN_DOMU)
{
    ports[1] = bind_ipi(1);
    start_second_vcpu(make_syscalls);
    for (unsigned int ping = 1; ping <= 3 * ROUNDS; ping++) {
        MUST(port_op(EVTCHNOP_send, ports[1]));
        AWAIT(event_count[ports[1]] == ping);
    }
    asked = 1;
    join_second_vcpu();
}

static void poll_once(void)
{
    struct sched_poll poll = { .ports.p = &ports[1], .nr_ports = 1 };

    answered = 1;
    while (!port_is_pending(ports[1]))
        MUST(HYPERCALL(sched_op, SCHEDOP_poll, &poll));
}

/* This is how Linux waits for a spin lock. */
TEST(masked_event_ends_a_poll, .place = IN_DOMU)
{
    ports[1] = bind_ipi(1);
    shared_info->evtchn_mask[0] |= BIT(ports[1]);
    start_second_vcpu(poll_once);
    AWAIT(answered);
    sleep_for(MILLISECOND);
    MUST(port_op(EVTCHNOP_send, ports[1]));
    join_second_vcpu();
}

TEST(port_moves_to_another_vcpu, .rows = "V2", .place = IN_DOMU)
{
    evtchn_port_t near = alloc_unbound(DOMID_SELF, DOMID_SELF),
                  far = bind_interdomain(DOMID_SELF, near);
    struct evtchn_bind_vcpu move = { .port = near, .vcpu = 1 };

    take_events();
    MUST(HYPERCALL(event_channel_op, EVTCHNOP_bind_vcpu, &move));
    EXPECT_EQ(port_status(near).vcpu, 1);
    MUST(port_op(EVTCHNOP_send, far));
    EXPECT_EQ(cpus[1].info->evtchn_upcall_pending, 1);
    EXPECT_EQ(cpus[0].info->evtchn_upcall_pending, 0);
    move.vcpu = 2;
    EXPECT_EQ(HYPERCALL(event_channel_op, EVTCHNOP_bind_vcpu, &move), -XEN_ENOENT);
    move = (struct evtchn_bind_vcpu){ .port = timer_port, .vcpu = 1 };
    EXPECT_EQ(HYPERCALL(event_channel_op, EVTCHNOP_bind_vcpu, &move), -XEN_EINVAL);
}

static void send_on_both_ports(void)
{
    for (answered = 1; !asked;) {
        for (unsigned int i = 0; i < 2; i++) {
            long rc = port_op(EVTCHNOP_send, ports[i]);

            REQUIRE(rc == 0 || rc == -XEN_EINVAL);
        }
    }
}

TEST(send_races_with_close_and_bind, .rows = "V2", .place = IN_DOMU, .xenolith_only = HOSTILE)
{
    start_second_vcpu(send_on_both_ports);
    AWAIT(answered);
    for (unsigned int round = 0; round < 300; round++) {
        ports[0] = alloc_unbound(DOMID_SELF, DOMID_SELF);
        ports[1] = bind_interdomain(DOMID_SELF, ports[0]);
        MUST(port_op(EVTCHNOP_close, ports[round % 2]));
        MUST(port_op(EVTCHNOP_close, ports[1 - round % 2]));
    }
    asked = 1;
    join_second_vcpu();
}

/* Keeps SPARE_ADDRESS in the TLB of both modes, and says what it shows when asked. */
static void watch_spare_address(void)
{
    while (answered < ROUNDS) {
        AWAIT(asked > answered);
        answer = peek(SPARE_ADDRESS);
        EXPECT_EQ(user_result(peek, SPARE_ADDRESS), answer);
        answered++;
    }
}

static uint64_t ask_second_vcpu(void)
{
    asked++;
    AWAIT(answered == asked);
    return answer;
}

static void link_in_both_roots(const uint64_t *l3)
{
    MUST(write_entry(&kernel_l4[SPARE_SLOT], pte_of(l3, PTE_TABLE)));
    MUST(write_entry(&user_l4[SPARE_SLOT], pte_of(l3, PTE_TABLE)));
}

TEST(flushes_reach_the_other_vcpu, .rows = "T5", .place = IN_DOMU)
{
    static const unsigned int flushes[] = { MMUEXT_INVLPG_MULTI, MMUEXT_TLB_FLUSH_MULTI,
                                            MMUEXT_INVLPG_ALL, MMUEXT_TLB_FLUSH_ALL };
    struct tree tree = new_tree(0);
    uint64_t only_vcpu_1 = BIT(1);

    link_in_both_roots(tree.l3);
    start_second_vcpu(watch_spare_address);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        MUST(write_entry(tree.l1, pte_of(page_holding(round), PTE_DATA | PTE_U)));
        MUST(mmuext(flushes[round % ARRAY_SIZE(flushes)], SPARE_ADDRESS, (uint64_t)&only_vcpu_1));
        EXPECT_EQ(ask_second_vcpu(), round);
    }
    join_second_vcpu();
}

static void look_each_time_up(void)
{
    for (;;) {
        answer = peek(SPARE_ADDRESS);
        EXPECT_EQ(user_result(peek, SPARE_ADDRESS), answer);
        MUST(HYPERCALL(vcpu_op, VCPUOP_down, 1));
    }
}

TEST(flushes_reach_a_vcpu_that_is_not_running, .rows = "T4 T5 F2", .place = IN_DOMU)
{
    struct tree tree = new_tree(pte_of(page_holding(0), PTE_DATA | PTE_U));

    link_in_both_roots(tree.l3);
    start_second_vcpu(look_each_time_up);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        join_second_vcpu();
        EXPECT_EQ(answer, round);
        MUST(write_entry(tree.l1, pte_of(page_holding(round + 1), PTE_DATA | PTE_U)));
        MUST(mmuext(round % 2 ? MMUEXT_INVLPG_ALL : MMUEXT_TLB_FLUSH_ALL, SPARE_ADDRESS, 0));
        MUST(HYPERCALL(vcpu_op, VCPUOP_up, 1));
    }
}

TEST(shared_l4_change_reaches_the_other_vcpu, .rows = "T10", .place = IN_DOMU)
{
    start_second_vcpu(watch_spare_address);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        link_in_both_roots(new_tree(pte_of(page_holding(round), PTE_DATA | PTE_U)).l3);
        if (round)
            MUST(mmuext(MMUEXT_INVLPG_ALL, SPARE_ADDRESS, 0));
        EXPECT_EQ(ask_second_vcpu(), round);
    }
    join_second_vcpu();
}

static void write_before_and_after(void)
{
    poke(SCRATCH(0), 0);
    answered = 1;
    AWAIT(asked);
    EXPECT_EQ(TRAP(poke(SCRATCH(0), 1)), VEC_PF);
}

TEST(new_table_is_not_writable_from_the_other_vcpu, .rows = "T11 T12", .place = IN_DOMU,
     .xenolith_only = HOSTILE)
{
    uint64_t *page = alloc_page();

    make_readonly(page);
    map(SCRATCH(0), pte_of(page, PTE_DATA | PTE_U));
    start_second_vcpu(write_before_and_after);
    AWAIT(answered);
    MUST(write_entry(scratch_l1, 0));
    MUST(pin(page, 2));
    asked = 1;
    join_second_vcpu();
}

static void dirty_the_page(void)
{
    while (answered < ROUNDS) {
        AWAIT(asked > answered);
        MUST(mmuext(MMUEXT_INVLPG_LOCAL, SCRATCH(0), 0));
        poke(SCRATCH(0), 1);
        answered++;
    }
}

TEST(emulated_pte_write_keeps_a_racing_dirty_bit, .rows = "A9", .place = IN_DOMU)
{
    map(SCRATCH(0), pte_of(alloc_page(), PTE_DATA));
    start_second_vcpu(dirty_the_page);
    while (asked < ROUNDS) {
        asked++;
        AWAIT((__atomic_fetch_and(scratch_l1, ~PTE_SOFT, __ATOMIC_SEQ_CST), answered == asked));
        EXPECT_EQ(scratch_l1[0] & PTE_D, PTE_D);
        __atomic_fetch_and(scratch_l1, ~PTE_D, __ATOMIC_SEQ_CST);
    }
    join_second_vcpu();
}

static struct mmu_update changing_request;
static uint64_t allowed_pte;

static void flip_the_request(void)
{
    for (answered = 1; !asked;) {
        poke((uint64_t)&changing_request.val, pte_of(kernel_l4, PTE_DATA));
        poke((uint64_t)&changing_request.val, allowed_pte);
    }
}

TEST(request_is_read_once, .rows = "P7", .place = IN_DOMU, .xenolith_only = HOSTILE)
{
    allowed_pte = pte_of(alloc_page(), PTE_DATA);
    changing_request.ptr = machine_address(scratch_l1);
    start_second_vcpu(flip_the_request);
    AWAIT(answered);
    for (unsigned int round = 0; round < 2000; round++) {
        HYPERCALL(mmu_update, &changing_request, 1, NULL, DOMID_SELF);
        REQUIRE((scratch_l1[0] & PTE_ADDRESS) != pte_of(kernel_l4, 0));
    }
    asked = 1;
    join_second_vcpu();
}

static void flush_all_vcpus(void)
{
    for (answered = 1; !asked;) {
        mmuext(MMUEXT_TLB_FLUSH_ALL, 0, 0);
    }
}

TEST(vcpu_stops_one_that_is_flushing_it, .rows = "B7", .place = IN_DOMU, .xenolith_only = HOSTILE)
{
    start_second_vcpu(flush_all_vcpus);
    AWAIT(answered);
    for (unsigned int round = 0; round < 50; round++) {
        MUST(HYPERCALL(vcpu_op, VCPUOP_down, 1));
        MUST(mmuext(MMUEXT_TLB_FLUSH_ALL, 0, 0));
        MUST(HYPERCALL(vcpu_op, VCPUOP_up, 1));
    }
    asked = 1;
    join_second_vcpu();
}

static bool count_nmi(struct trap_frame *frame)
{
    answered += frame->vector == VEC_NMI;
    return frame->vector == VEC_NMI;
}

/* Linux sends these for its backtraces.  The iret must allow the next one. */
TEST(virtual_nmi_ignores_the_event_mask, .place = IN_DOMU)
{
    cpus[0].hook = count_nmi;
    for (unsigned int round = 1; round <= 2; round++) {
        MUST(HYPERCALL(vcpu_op, VCPUOP_send_nmi, 0));
        AWAIT(answered == round);
    }
}

static bool send_nmi_from_the_first(struct trap_frame *frame)
{
    EXPECT_EQ(cpus[0].info->evtchn_upcall_mask, 1);
    if (++asked == 1) {
        MUST(HYPERCALL(vcpu_op, VCPUOP_send_nmi, 0));
        EXPECT_EQ(asked, 1);
    }
    return frame->vector == VEC_NMI;
}

TEST(virtual_nmi_masks_events_and_does_not_nest, .place = IN_DOMU)
{
    cpus[0].hook = send_nmi_from_the_first;
    cpus[0].info->evtchn_upcall_mask = 0;
    MUST(HYPERCALL(vcpu_op, VCPUOP_send_nmi, 0));
    EXPECT_EQ(asked, 2);
}

TEST(virtual_nmi_without_a_handler_is_dropped, .place = IN_DOMU, .xenolith_only = HOSTILE)
{
    MUST(HYPERCALL(set_trap_table, NULL));
    MUST(HYPERCALL(vcpu_op, VCPUOP_send_nmi, 0));
    set_trap(VEC_NMI, 0);
    EXPECT_EQ(TRAP(yield()), VEC_NONE);
}
