/*
 * The tools of each release. Numbers and layouts are spelt out as those tools send them, so that
 * the tests mean the same with any release's headers.
 */
#include "arch/x86/pv/cpu/cpuid.h"
#include "common/event/event.h"
#include "common/lifecycle/lifecycle.h"
#include "machine/guest.h"
#include "test.h"

#include <stdio.h>
#include <string.h>
#include <xen/event_channel.h>
#include <xen/hypfs.h>
#include <xen/sched.h>
#include <xen/sysctl.h>
#include <xen/version.h>

static const struct release {
    unsigned int minor;
    uint32_t domctl, sysctl;
    unsigned int vmtrace_word; /* of a createdomain request; the pool and the emulation follow */
} releases[] = {
    { 17, 0x15, 0x15, 12 }, { 18, 0x16, 0x15, 12 }, { 19, 0x17, 0x15, 13 },
    { 20, 0x17, 0x15, 13 }, { 21, 0x17, 0x16, 13 }, { 22, 0x18, 0x16, 13 },
};

#define END_OF_RELEASES (releases + ARRAY_SIZE(releases))

static struct vcpu *tools;

static void start(const char *command_line)
{
    machine.command_line = command_line;
    machine.shares_test_memory = true;
    machine_boot(2);
    tools = guest_start(0, 1)->vcpus[0];
    machine_run(0);
}

static long domctl(uint32_t version, uint32_t command, domid_t id, struct xen_domctl *op)
{
    op->interface_version = version;
    op->cmd = command;
    op->domain = id;
    return HYPERCALL(tools, domctl, (unsigned long)op);
}

static long sysctl(uint32_t version, uint32_t command, struct xen_sysctl *op)
{
    op->interface_version = version;
    op->cmd = command;
    return HYPERCALL(tools, sysctl, (unsigned long)op);
}

/* Asks for a PV guest of 3 vCPUs, with one more word set. Gives its id or the error. */
static long create(const struct release *r, domid_t id, unsigned int word, uint32_t value)
{
    uint32_t words[32] = { [7] = 3, [8] = 1023, [9] = 4, [10] = 4, [11] = 1 };
    struct xen_domctl op = { 0 };

    words[word] = value;
    memcpy(op.u.pad, words, sizeof(words));
    log_forget();

    long result = domctl(r->domctl, XEN_DOMCTL_createdomain, id, &op);

    CHECK(!memcmp(op.u.pad, words, sizeof(words)));
    return result ? result : op.domain;
}

TEST(every_release_creates_and_lists_a_guest_in_one_boot)
{
    start("");
    for (const struct release *r = releases; r < END_OF_RELEASES; r++) {
        struct xen_domctl_getdomaininfo info;
        struct xen_sysctl op = { 0 };
        long id = create(r, r->minor < 22 ? DOMID_INVALID : 0x7ff5, 1, r->minor);

        CHECK(id > 0);
        op.u.getdomaininfolist.first_domain = id;
        op.u.getdomaininfolist.max_domains = 1;
        op.u.getdomaininfolist.buffer.p = &info;
        CHECK_EQ(sysctl(r->sysctl, XEN_SYSCTL_getdomaininfolist, &op), 0);
        CHECK_EQ(info.domain, id);
        CHECK_EQ(info.max_vcpu_id, 2);
        CHECK_EQ(info.handle[0], r->minor);
    }
}

TEST(fields_of_a_creation_are_read_where_each_release_puts_them)
{
    start("");
    for (const struct release *r = releases; r < END_OF_RELEASES; r++) {
        CHECK_EQ(create(r, 0, r->vmtrace_word, 4096), -XEN_EINVAL);
        CHECK(logged("processor tracing"));
        CHECK_EQ(create(r, 0, r->vmtrace_word + 1, 1), -XEN_EINVAL);
        CHECK(logged("CPU pool"));
        if (r->minor >= 19) {
            CHECK_EQ(create(r, 0, 12, 1), -XEN_EINVAL);
            CHECK(logged("altp2m"));
        }
    }
}

TEST(only_4_17_is_told_of_the_next_domain)
{
    start("");
    guest_start(5, 1);
    for (const struct release *r = releases; r < END_OF_RELEASES; r++) {
        struct xen_domctl op = { 0 };

        CHECK_EQ(domctl(r->domctl, XEN_DOMCTL_getdomaininfo, 5, &op), 0);
        CHECK_EQ(op.u.getdomaininfo.domain, 5);
        CHECK_EQ(domctl(r->domctl, XEN_DOMCTL_getdomaininfo, 3, &op),
                 r->minor == 17 ? 0 : -XEN_ESRCH);
        CHECK_EQ(op.domain, r->minor == 17 ? 5 : 3);
    }
}

TEST(unknown_version_is_named_with_those_served)
{
    struct xen_domctl dom = { 0 };
    struct xen_sysctl sys = { 0 };

    start("");
    CHECK_EQ(domctl(0x14, XEN_DOMCTL_getdomaininfo, 0, &dom), -XEN_EACCES);
    CHECK(logged("domctl version 0x14; those served are 0x15 to 0x18, of Xen 4.17 to 4.22"));
    CHECK_EQ(domctl(0x19, XEN_DOMCTL_getdomaininfo, 0, &dom), -XEN_EACCES);
    CHECK_EQ(domctl(0, XEN_DOMCTL_getdomaininfo, 0, &dom), -XEN_EACCES);
    CHECK_EQ(sysctl(0x14, XEN_SYSCTL_physinfo, &sys), -XEN_EACCES);
    CHECK_EQ(sysctl(0x17, XEN_SYSCTL_physinfo, &sys), -XEN_EACCES);
    CHECK(logged("sysctl version 0x17; those served are 0x15 to 0x16"));

    for (int i = 0; i < 1000; i++)
        sysctl(0x17, XEN_SYSCTL_physinfo, &sys);
    log_forget();
    CHECK_EQ(sysctl(0x17, XEN_SYSCTL_physinfo, &sys), -XEN_EACCES);
    CHECK(!logged("sysctl"));
}

TEST(cache_colours_and_gsi_permission_are_refused_as_libxl_expects)
{
    struct xen_domctl op = { 0 };

    start("");
    guest_start(1, 1);
    log_forget();
    CHECK_EQ(domctl(0x17, 89, 1, &op), -XEN_EOPNOTSUPP);
    CHECK_STR(log_text(), "");
    CHECK_EQ(domctl(0x17, 88, 1, &op), -XEN_EOPNOTSUPP);
    CHECK(logged("passthrough"));
}

static void check_long_text(unsigned int command, const char *text)
{
    struct {
        uint32_t room;
        char text[64];
    } buffer = { .room = strlen(text) - 1 };

    CHECK_EQ(HYPERCALL(tools, xen_version, command, 0), strlen(text));
    CHECK_EQ(HYPERCALL(tools, xen_version, command, BAD_ADDRESS), -XEN_EFAULT);
    CHECK_EQ(HYPERCALL(tools, xen_version, command, (unsigned long)&buffer), -XEN_ENOBUFS);
    CHECK_STR(buffer.text, "");
    buffer.text[++buffer.room] = '!';
    CHECK_EQ(HYPERCALL(tools, xen_version, command, (unsigned long)&buffer), strlen(text));
    CHECK(!memcmp(buffer.text, text, strlen(text)));
    CHECK_EQ(buffer.text[buffer.room], '!');
}

TEST(long_texts_fill_only_the_room_given)
{
    start("dom0_mem=1G");
    check_long_text(11, ".0-Xenolith");
    check_long_text(12, "xen-3.0-x86_64");
    check_long_text(13, "Xenolith " XENOLITH_VERSION);
    check_long_text(14, "dom0_mem=1G");
    CHECK_EQ(HYPERCALL(guest_start(1, 1)->vcpus[0], xen_version, 14, 0), -XEN_EPERM);
}

static uint32_t minor_in_hypfs(void)
{
    char path[] = "/buildinfo/version/minor";
    struct {
        struct xen_hypfs_direntry entry;
        uint32_t value;
    } reply;

    CHECK_EQ(HYPERCALL(tools, hypfs_op, XEN_HYPFS_OP_read, (unsigned long)path, sizeof(path),
                       (unsigned long)&reply, sizeof(reply)),
             0);
    return reply.value;
}

TEST(option_chooses_the_version_reported)
{
    start("");
    CHECK_EQ(HYPERCALL(tools, xen_version, XENVER_version), 0x40011);
    for (const struct release *r = releases; r < END_OF_RELEASES; r++) {
        char name[16];

        snprintf(name, sizeof(name), "4.%u", r->minor);
        CHECK(machine_option("xen-version", name));
        CHECK_EQ(HYPERCALL(tools, xen_version, XENVER_version), 0x40000 + r->minor);
        CHECK_EQ(guest_cpuid(tools, 0x40000001, 0).a, 0x40000 + r->minor);
        CHECK_EQ(minor_in_hypfs(), r->minor);
    }
}

TEST(bad_version_is_explained_and_changes_nothing)
{
    static const char *const bad[] = { "", "4", "4.2", "4.16", "4.23", "4.20.4", "5.20", "no" };

    start("xen-version=4.19");
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        log_forget();
        CHECK(!machine_option("xen-version", bad[i]));
        CHECK(logged("takes a release from 4.17 to"));
        CHECK_EQ(HYPERCALL(tools, xen_version, XENVER_version), 0x40013);
    }
}

struct state {
    uint16_t bits, roles;
    uint32_t pad;
    uint64_t unique_id;
};

/* Gives the id of the domain described, or the error. */
static long get_state(domid_t id, struct state *state)
{
    struct xen_domctl op = { 0 };
    long result = domctl(0, 90, id, &op);

    memcpy(state, op.u.pad, sizeof(*state));
    return result ? result : op.domain;
}

static void check_only_change(domid_t id, uint16_t bits)
{
    struct state state;

    machine_run(MILLISECONDS(1));
    CHECK_EQ(get_state(DOMID_INVALID, &state), id);
    CHECK_EQ(state.bits, bits);
    CHECK_EQ(get_state(DOMID_INVALID, &state), -XEN_ENOENT);
}

static evtchn_port_t watch_domains(struct vcpu *v)
{
    struct evtchn_bind_virq op = { .virq = VIRQ_DOM_EXC };

    CHECK_EQ(HYPERCALL(v, event_channel_op, EVTCHNOP_bind_virq, (unsigned long)&op), 0);
    return op.port;
}

TEST(xenstored_hears_of_each_step_of_a_life_once)
{
    start("");
    watch_domains(tools);
    check_only_change(0, 1);

    struct domain *d = guest_start(7, 1);

    check_only_change(7, 1);
    domain_shutdown(d, SHUTDOWN_suspend);
    check_only_change(7, 1 | 2);
    CHECK_EQ(domain_resume(d), 0);
    check_only_change(7, 1);
    domain_hold(d);
    guest_destroy(d);
    check_only_change(7, 1 | 8);
    domain_put(d);
    check_only_change(7, 0);
}

TEST(new_xenstored_hears_of_the_living_and_finds_its_own_domain)
{
    struct state state;

    start("");
    struct domain *d = guest_start(2, 1);

    while (get_state(DOMID_INVALID, &state) >= 0)
        continue;
    watch_domains(d->vcpus[0]);
    CHECK_EQ(get_state(DOMID_INVALID, &state), -XEN_ENOENT);

    guest_destroy(guest_start(1, 1));
    watch_domains(tools);
    CHECK_EQ(get_state(DOMID_INVALID, &state), 0);
    CHECK_EQ(state.roles, 7);
    CHECK_EQ(get_state(2, &state), 2);
    CHECK_EQ(state.roles, 0);
    check_only_change(2, 1);
}

TEST(reused_id_has_another_unique_id)
{
    struct xen_domctl padded = { .u.pad[4] = 1 };
    struct state first, second;

    start("");
    struct domain *d = guest_start(1, 1);

    CHECK_EQ(get_state(1, &first), 1);
    guest_destroy(d);
    CHECK_EQ(get_state(1, &second), -XEN_ESRCH);
    guest_start(1, 1);
    CHECK_EQ(get_state(1, &second), 1);
    CHECK(first.unique_id && second.unique_id && first.unique_id != second.unique_id);
    CHECK_EQ(domctl(0, 90, 1, &padded), -XEN_EINVAL);
}

/* Says which of dom0's ports hears of a shutdown, given the guest's port that it subscribed to. */
static const char *hearer_of(unsigned int reason, bool port_is_real)
{
    struct evtchn_alloc_unbound offer = { .dom = 1, .remote_dom = 0 };
    struct xen_domctl op = { 0 };

    start("");
    struct domain *d = guest_start(1, 1);
    evtchn_port_t virq = watch_domains(tools);

    CHECK_EQ(HYPERCALL(tools, event_channel_op, EVTCHNOP_alloc_unbound, (unsigned long)&offer), 0);

    struct evtchn_bind_interdomain bind = { .remote_dom = 1, .remote_port = offer.port };

    CHECK_EQ(HYPERCALL(tools, event_channel_op, EVTCHNOP_bind_interdomain, (unsigned long)&bind),
             0);
    dom0->shared->evtchn_pending[0] = 0;
    op.u.subscribe.port = port_is_real ? offer.port : ~0U;
    CHECK_EQ(domctl(0x15, XEN_DOMCTL_subscribe, 1, &op), 0);
    domain_shutdown(d, reason);
    machine_run(MILLISECONDS(1));
    CHECK(event_port_is_pending(dom0, virq) != event_port_is_pending(dom0, bind.local_port));
    return event_port_is_pending(dom0, virq) ? "daemons" : "subscriber";
}

TEST(subscriber_alone_hears_of_a_suspend)
{
    CHECK_STR(hearer_of(SHUTDOWN_suspend, true), "subscriber");
}

TEST(daemons_hear_of_a_subscribed_guests_reboot)
{
    CHECK_STR(hearer_of(SHUTDOWN_reboot, true), "daemons");
}

TEST(daemons_hear_of_a_suspend_if_the_subscribed_port_is_bad)
{
    CHECK_STR(hearer_of(SHUTDOWN_suspend, false), "daemons");
}
