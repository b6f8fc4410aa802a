/* Which locks a delivery waits for. A lock is jammed, as if by another CPU, until someone waits. */
#include "common/event/port.h"
#include "machine/guest.h"
#include "test.h"

static struct domain *guest;
static unsigned int ours, theirs; /* the ends of a channel from dom0 to the guest */

static struct spinlock *jammed;
static void (*meanwhile)(void);

static void unjam(void)
{
    CHECK(jammed);
    jammed->now_serving++;
    jammed = NULL;
    if (meanwhile)
        meanwhile();
}

#define WAITS_FOR(lock, statement)                                                                 \
    ({                                                                                             \
        jammed = (lock);                                                                           \
        jammed->next_ticket++;                                                                     \
        machine.on_pause = unjam;                                                                  \
        statement;                                                                                 \
        bool waited = !jammed;                                                                     \
        if (!waited)                                                                               \
            unjam();                                                                               \
        waited;                                                                                    \
    })

static struct spinlock *queue_lock(unsigned int vcpu)
{
    return &guest->vcpus[vcpu]->events->queue_lock;
}

static void start(void)
{
    machine_boot(1);
    guest_start(0, 1);
    guest = guest_start(1, 3);
    theirs = port_alloc_unbound(guest, 0);
    ours = port_bind_interdomain(dom0, guest, theirs);
    CHECK_EQ(port_move(guest, theirs, 1), 0);
}

static void send(void)
{
    CHECK_EQ(port_send(dom0, ours), 0);
}

static void give_control_block(unsigned int vcpu)
{
    struct evtchn_init_control op = { .control_gfn = mfn_number(guest_add_frame(guest)),
                                      .vcpu = vcpu };

    CHECK_EQ(fifo_init_control(guest, &op), 0);
}

TEST(a_send_takes_no_lock_of_a_whole_domain_or_of_another_vcpu)
{
    start();
    CHECK(!WAITS_FOR(&dom0->events->binding_lock, send()));
    CHECK(!WAITS_FOR(&guest->events->binding_lock, send()));
    CHECK(!WAITS_FOR(&guest->events->move_lock, send()));
    CHECK(!WAITS_FOR(queue_lock(0), send()));
    CHECK(WAITS_FOR(queue_lock(1), send()));
}

TEST(a_close_waits_for_the_senders_at_the_other_end)
{
    start();
    CHECK(WAITS_FOR(port_send_lock(dom0, port_find(dom0, ours)), port_close(guest, theirs)));
}

static void move_and_jam_the_new_vcpu(void)
{
    port_find(guest, theirs)->vcpu = 2;
    jammed = queue_lock(2);
    jammed->next_ticket++;
    meanwhile = NULL;
}

TEST(a_send_follows_a_port_that_moved_while_it_waited)
{
    start();
    meanwhile = move_and_jam_the_new_vcpu;
    CHECK(WAITS_FOR(queue_lock(1), send()));
    CHECK(guest->vcpus[2]->info->evtchn_upcall_pending);
}

TEST(a_moved_port_needs_its_old_queue_until_it_has_left_it)
{
    start();
    give_control_block(1);
    give_control_block(2);

    mfn_t array = guest_add_frame(guest);

    CHECK_EQ(fifo_expand_array(guest, array), 0);
    send();
    CHECK_EQ(port_move(guest, theirs, 2), 0);
    hw_zero_page(mfn_to_virt(array));
    CHECK(WAITS_FOR(queue_lock(1), send()));
    CHECK(!WAITS_FOR(queue_lock(1), send()));
}

TEST(a_change_of_abi_waits_for_the_deliveries_to_every_vcpu)
{
    start();
    CHECK(WAITS_FOR(queue_lock(2), give_control_block(0)));
    CHECK(WAITS_FOR(queue_lock(2), fifo_expand_array(guest, guest_add_frame(guest))));
}
