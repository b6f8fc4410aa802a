/*
 * The tools of each release. Numbers and layouts are spelt out as those tools send them, so that
 * the tests mean the same with any release's headers.
 */
#include "machine/guest.h"
#include "test.h"

#include <stdio.h>
#include <string.h>
#include <xen/sysctl.h>
#include <xen/version.h>

static const struct release {
    unsigned int minor;
    uint32_t domctl, sysctl;
    unsigned int vmtrace_word; /* of a createdomain request; the pool and the emulation follow */
} releases[] = {
    { 17, 0x15, 0x15, 12 },
    { 18, 0x16, 0x15, 12 },
    { 19, 0x17, 0x15, 13 },
    { 20, 0x17, 0x15, 13 },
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
        long id = create(r, DOMID_INVALID, 1, r->minor);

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
    CHECK(logged("domctl version 0x14; those served are 0x15 to 0x17, of Xen 4.17 to 4.20"));
    CHECK_EQ(domctl(0x19, XEN_DOMCTL_getdomaininfo, 0, &dom), -XEN_EACCES);
    CHECK_EQ(domctl(0, XEN_DOMCTL_getdomaininfo, 0, &dom), -XEN_EACCES);
    CHECK_EQ(sysctl(0x14, XEN_SYSCTL_physinfo, &sys), -XEN_EACCES);
    CHECK_EQ(sysctl(0x17, XEN_SYSCTL_physinfo, &sys), -XEN_EACCES);
    CHECK(logged("sysctl version 0x17; those served are 0x15 to 0x15"));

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

TEST(option_chooses_the_version_reported)
{
    start("");
    CHECK_EQ(HYPERCALL(tools, xen_version, XENVER_version), 0x40011);
    for (const struct release *r = releases; r < END_OF_RELEASES; r++) {
        char name[16];

        snprintf(name, sizeof(name), "4.%u", r->minor);
        CHECK(machine_option("xen-version", name));
        CHECK_EQ(HYPERCALL(tools, xen_version, XENVER_version), 0x40000 + r->minor);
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
