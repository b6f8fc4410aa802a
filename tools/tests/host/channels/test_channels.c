/* Grants and events on the real mm: their set-up, their limits, and what the hypervisor sends. */
#include <string.h>

#include "channels/channel_script.h"
#include "common/console/debug_keys.h"
#include "common/event/port.h"
#include "common/grant/grant_state.h"
#include "common/hypfs_leaf.h"

static struct vcpu *control, *guest;

static void press(char letter)
{
    extern const struct debug_key first_key[] __asm__("__start_debug_keys");
    extern const struct debug_key keys_end[] __asm__("__stop_debug_keys");

    for (const struct debug_key *key = first_key; key < keys_end; key++) {
        if (key->letter == letter)
            key->handler();
    }
}

static const struct hypfs_leaf *leaf_at(const char *path)
{
    extern const struct hypfs_leaf first_leaf[] __asm__("__start_hypfs_leaves");
    const struct hypfs_leaf *leaf = first_leaf;

    while (strcmp(leaf->path, path) != 0)
        leaf++;
    return leaf;
}

static void start(void)
{
    control = start_vcpu(0);
    guest = start_vcpu(1);
}

/* The model knows nothing of the frames that these calls hold. */
static long call(struct vcpu *v, hypercall_handler *handler, unsigned int command, void *op,
                 size_t size)
{
    unsigned long args[HYPERCALL_ARGS] = { command, argument_address(v), 1 };

    memcpy(arguments_of(v), op, size);
    world_enter(v);

    long result = handler(v, args);

    world_leave_unchecked();
    memcpy(op, arguments_of(v), size);
    return result;
}

#define EVENT_OP(v, name, op) call(v, do_event_channel_op, EVTCHNOP_##name, op, sizeof(*(op)))
#define GRANT_OP(v, name, op) call(v, do_grant_table_op, GNTTABOP_##name, op, sizeof(*(op)))

static struct evtchn_status status_of(struct vcpu *v, evtchn_port_t port)
{
    struct evtchn_status op = { .dom = DOMID_SELF, .port = port };

    CHECK_EQ(EVENT_OP(v, status, &op), 0);
    return op;
}

TEST(channels_that_fail_at_any_allocation_leave_nothing)
{
    struct domain *d = start_vcpu(1)->domain;
    int error = -XEN_ENOMEM;

    grants_destroy(d);
    events_destroy(d);
    CHECK_EQ(grants_init(d, 0, 1), -XEN_EINVAL);
    CHECK_EQ(grants_init(d, 4097, 1), -XEN_EINVAL);
    CHECK_EQ(grants_init(d, 1, 32769), -XEN_EINVAL);
    for (unsigned long spare = 0; error; spare++) {
        world_hog_memory(spare);
        error = events_init(d, EVTCHN_FIFO_NR_CHANNELS);
        if (!error)
            error = grants_init(d, 4096, 1);
        CHECK(error == -XEN_ENOMEM || (!error && spare));
        CHECK_EQ(grants_release(d), 0);
        grants_destroy(d);
        events_destroy(d);
        CHECK_EQ(heap_free_frames(), spare);
        world_release_memory();
    }
}

TEST(grant_parameters_take_values_in_range_and_bind_later_domains)
{
    const struct hypfs_leaf *frames = leaf_at("/params/gnttab_max_frames");
    const struct hypfs_leaf *maptrack = leaf_at("/params/gnttab_max_maptrack_frames");
    struct hypfs_value value;

    CHECK_EQ(frames->write("", &(struct hypfs_value){ .text = "4097" }), -XEN_EINVAL);
    CHECK_EQ(frames->write("", &(struct hypfs_value){ .text = "8" }), 0);
    CHECK_EQ(maptrack->write("", &(struct hypfs_value){ .text = "many" }), -XEN_EINVAL);
    CHECK_EQ(maptrack->write("", &(struct hypfs_value){ .text = "0" }), 0);
    CHECK(!frames->read("", &value) && !strcmp(value.text, "8"));
    CHECK(!maptrack->read("", &value) && !strcmp(value.text, "0"));
    CHECK_EQ(grants_max_frames(start_vcpu(1)->domain), 8);
}

TEST(a_large_grant_table_comes_and_goes_in_steps)
{
    unsigned int restarts = 0;
    mfn_t mfn;

    start();
    machine.work_budget = 1;
    for (world_enter(control); grants_get_frame(guest->domain, 9, &mfn); restarts++)
        CHECK_EQ(guest->domain->grants->frame_count, restarts + 1);
    CHECK_EQ(restarts, 9);
    for (restarts = 0; grants_release(guest->domain); restarts++)
        continue;
    CHECK_EQ(restarts, 10);
}

TEST(the_grant_key_lists_pins_and_mappings)
{
    struct gnttab_map_grant_ref op = {
        .host_addr = SPARE_ADDRESS, .flags = GNTMAP_host_map, .ref = 5, .dom = 1
    };
    mfn_t table;

    start();
    CHECK_EQ(grants_get_frame(guest->domain, 0, &table), 0);
    ((struct grant_entry_v1 *)mfn_to_virt(table))[op.ref] =
        (struct grant_entry_v1){ GTF_permit_access, 0, mfn_number(new_frame(guest)) };
    CHECK(!GRANT_OP(control, map_grant_ref, &op) && op.status == GNTST_okay);
    press('g');
    CHECK(logged("to d0, 1 pins, 1 of them writable") && logged("1 grants in use"));
    CHECK(logged("1 mappings of grants, in 1 of 1024 maptrack frames"));
}

TEST(status_and_the_event_key_describe_each_kind_of_port)
{
    struct evtchn_alloc_unbound offer = { .dom = 1, .remote_dom = 0 };
    struct evtchn_bind_interdomain join = { .remote_dom = 1, .remote_port = 1 };
    struct evtchn_bind_virq virq = { .virq = VIRQ_DEBUG, .vcpu = 1 };
    struct evtchn_bind_pirq pirq = { .pirq = WORLD_PIRQ };

    start();
    CHECK(!EVENT_OP(control, alloc_unbound, &offer) && !EVENT_OP(control, alloc_unbound, &offer));
    CHECK(!EVENT_OP(control, bind_interdomain, &join) && !EVENT_OP(control, bind_virq, &virq));
    CHECK(!EVENT_OP(control, bind_pirq, &pirq));
    CHECK_EQ(EVENT_OP(control, bind_vcpu, (&(struct evtchn_bind_vcpu){ pirq.port, 1 })), 0);
    CHECK_EQ(EVENT_OP(guest, bind_ipi, &(struct evtchn_bind_ipi){ 0 }), 0);
    CHECK_EQ(status_of(control, virq.port).u.virq, VIRQ_DEBUG);
    CHECK_EQ(status_of(control, pirq.port).status, EVTCHNSTAT_pirq);

    control->domain->shared->evtchn_mask[0] = BIT(pirq.port);
    event_send_port(control->domain, pirq.port);
    CHECK_EQ(EVENT_OP(guest, init_control,
                      &(struct evtchn_init_control){ .control_gfn = mfn_number(new_frame(guest)) }),
             0);
    press('e');
    CHECK(logged("d0: two-level events, 3 ports in use") &&
          logged("1: vCPU 0, d1 port 1, pending"));
    CHECK(logged("2: vCPU 1, VIRQ 1") && logged("3: vCPU 1, PIRQ 5, pending, masked"));
    CHECK(logged("d1: FIFO events"));
    CHECK(logged("2: vCPU 0, unbound, for d0") && logged("3: vCPU 0, IPI"));
}

TEST(the_hypervisors_events_for_nobody_are_dropped)
{
    start();
    CHECK_EQ(EVENT_OP(control, bind_ipi, &(struct evtchn_bind_ipi){ 0 }), 0);
    event_send_global_virq(VIRQ_DOM_EXC);
    event_send_port(control->domain, 2);
    event_send_port(control->domain, EVTCHN_2L_NR_CHANNELS);
    event_unmask_port(control->domain, EVTCHN_2L_NR_CHANNELS);
    CHECK(!event_port_is_pending(control->domain, 2));
    CHECK(!event_port_is_pending(control->domain, EVTCHN_2L_NR_CHANNELS));
    CHECK(!woken[0] && !control->domain->shared->evtchn_pending[0]);

    event_reassert(control);
    CHECK(woken[0] && control->info->evtchn_upcall_pending);
    CHECK_EQ(control->info->evtchn_pending_sel, ~0UL);
}

TEST(ports_that_all_look_queued_do_not_lengthen_a_search)
{
    struct evtchn_expand_array array;
    struct evtchn_bind_ipi bind = { 0 };

    start();
    array.array_gfn = mfn_number(new_frame(guest));
    memset(mfn_to_virt(as_mfn(array.array_gfn)), 0xff, PAGE_SIZE);
    CHECK_EQ(EVENT_OP(guest, init_control,
                      &(struct evtchn_init_control){ .control_gfn = mfn_number(new_frame(guest)) }),
             0);
    for (unsigned int word = 0; word < EVTCHN_FIFO_NR_CHANNELS; word += 1024)
        CHECK_EQ(EVENT_OP(guest, expand_array, &array), 0);
    CHECK_EQ(EVENT_OP(guest, expand_array, &array), -XEN_ENOSPC);
    CHECK_EQ(EVENT_OP(guest, bind_ipi, &bind), 0);
    CHECK(bind.port > 1 && guest->domain->events->port_count <= 256);
    CHECK_EQ(fifo_end(guest->domain), -XEN_EAGAIN);
}

TEST(a_request_that_cannot_take_its_answer_is_efault)
{
    start();
    CHECK_EQ(map_spare(guest, pte_make(new_frame(guest), READ_ONLY)), 0);
    CHECK_EQ(hypercall(guest, do_event_channel_op, EVTCHNOP_bind_ipi, SPARE_ADDRESS, 0, 0),
             -XEN_EFAULT);
    CHECK_EQ(guest->domain->events->ports_in_use, 0);
    for (unsigned int command = 0; command <= GNTTABOP_set_version; command++) {
        long result = hypercall(guest, do_grant_table_op, command, SPARE_ADDRESS, 1, 0);

        CHECK(result == -XEN_EFAULT || result == -XEN_ENOSYS);
    }
}
