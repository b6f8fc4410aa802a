/* Hypfs, used as libxenhypfs uses it. */
#include "common/hypfs_leaf.h"
#include "lib/format.h"
#include "lib/options.h"
#include "machine/guest.h"
#include "test.h"

#include <string.h>
#include <xen/hypfs.h>

#define SLOTS 10

static struct vcpu *caller;

static struct {
    struct xen_hypfs_direntry entry;
    char contents[1000];
} reply;

/* A directory whose members exist once they are written. */
static uint32_t slots[SLOTS];
static unsigned int restarts;

static bool next_slot(unsigned long *cursor, char member[HYPFS_NAME_SIZE])
{
    while (*cursor < SLOTS && !slots[*cursor])
        ++*cursor;
    format(member, HYPFS_NAME_SIZE, "%lu", *cursor);
    return (*cursor)++ < SLOTS;
}

static bool is_slot(const char *member)
{
    unsigned long slot;

    return parse_number(member, &slot) && slot < SLOTS;
}

static int read_slot(const char *member, struct hypfs_value *value)
{
    value->number = slots[member[0] - '0'];
    return 0;
}

static int write_slot(const char *member, const struct hypfs_value *value)
{
    if (++restarts % 2)
        return -XEN_ERESTART;
    slots[member[0] - '0'] = value->number;
    return 0;
}

HYPFS_DIRECTORY(slots, .path = "/slot", .next = next_slot, .accepts = is_slot);
HYPFS_LEAF(slot, .path = "/slot/*/value", .type = HYPFS_UINT32, .read = read_slot,
           .write = write_slot);

static void start(void)
{
    machine.shares_test_memory = true;
    machine_boot(1);
    caller = guest_start(0, 1)->vcpus[0];
}

static long call(unsigned int command, const char *path, const void *buffer, size_t size)
{
    return HYPERCALL(caller, hypfs_op, command, (unsigned long)path, strlen(path) + 1,
                     (unsigned long)buffer, size);
}

static long fetch(const char *path)
{
    return call(XEN_HYPFS_OP_read, path, &reply, sizeof(reply));
}

static const char *cat(const char *path)
{
    CHECK_EQ(fetch(path), 0);
    return reply.contents;
}

static long store(const char *path, const char *text)
{
    return call(XEN_HYPFS_OP_write_contents, path, text, strlen(text) + 1);
}

/* The names in a directory, each followed by a space. */
static const char *ls(const char *path)
{
    static char names[200];
    const char *at = cat(path);
    size_t length = 0;

    names[0] = '\0';
    for (bool more = reply.entry.content_len; more;) {
        const struct xen_hypfs_dirlistentry *listed = (const void *)at;

        length += format(names + length, sizeof(names) - length, "%s ", listed->name);
        more = listed->off_next;
        at += listed->off_next;
    }
    return names;
}

TEST(directories_list_each_child_once)
{
    start();
    CHECK_EQ(strlen(ls("/")), strlen("buildinfo errata isolation last-crash params slot "));
    CHECK_EQ(strlen(ls("/buildinfo//version/")), strlen("extra major minor "));
    CHECK(strstr(ls("/buildinfo"), "compileinfo "));
}

TEST(leaves_have_xens_types_and_values)
{
    start();
    CHECK_EQ(cat("/buildinfo/version/minor")[0], 17);
    CHECK(reply.entry.type == XEN_HYPFS_TYPE_UINT && reply.entry.content_len == 4);
    CHECK_EQ(reply.entry.max_write_len, 0);
    CHECK_STR(cat("/params/guest_loglvl"), "none/warning");
    CHECK(reply.entry.type == XEN_HYPFS_TYPE_STRING && reply.entry.max_write_len);
}

TEST(a_short_buffer_learns_the_size)
{
    start();
    CHECK_EQ(call(XEN_HYPFS_OP_read, "/params", &reply, sizeof(reply.entry)), -XEN_ENOBUFS);
    CHECK_EQ(reply.contents[0], 0);

    size_t size = sizeof(reply.entry) + reply.entry.content_len;

    CHECK_EQ(call(XEN_HYPFS_OP_read, "/params", &reply, size - 1), -XEN_ENOBUFS);
    CHECK_EQ(call(XEN_HYPFS_OP_read, "/params", &reply, size), 0);
}

TEST(a_bad_name_or_value_changes_nothing)
{
    char too_long[HYPFS_TEXT_SIZE + 1] = "";

    start();
    memset(too_long, 'x', HYPFS_TEXT_SIZE);
    CHECK_EQ(store("/params/loglvl", "info/all"), 0);
    CHECK_EQ(store("/params/loglvl", "error/bogus"), -XEN_EINVAL);
    CHECK_EQ(store("/params/loglvl", too_long), -XEN_ENOSPC);
    CHECK_EQ(call(XEN_HYPFS_OP_write_contents, "/params/loglvl", "none", 4), -XEN_EINVAL);
    CHECK_EQ(store("/params/log", "none"), -XEN_ENOENT);
    CHECK_EQ(store("/params/loglvl/x", "none"), -XEN_ENOENT);
    CHECK_EQ(store("params/loglvl", "none"), -XEN_EINVAL);
    CHECK_EQ(store("/params", "none"), -XEN_EACCES);
    CHECK_EQ(store("/buildinfo/changeset", "none"), -XEN_EACCES);
    CHECK_STR(cat("/params/loglvl"), "info/all");
}

TEST(only_dom0_may_call)
{
    start();
    CHECK_EQ(HYPERCALL(caller, hypfs_op, XEN_HYPFS_OP_get_version), XEN_HYPFS_VERSION);
    caller = guest_start(1, 1)->vcpus[0];
    CHECK_EQ(fetch("/"), -XEN_EPERM);
}

TEST(a_write_creates_a_member_of_a_dynamic_directory)
{
    uint32_t value = 42;

    start();
    CHECK_EQ(cat("/slot/3/value")[0], 0);
    CHECK_STR(ls("/slot"), "");
    CHECK_EQ(call(XEN_HYPFS_OP_write_contents, "/slot/3/value", &value, 2), -XEN_EDOM);
    CHECK_EQ(call(XEN_HYPFS_OP_write_contents, "/slot/3/value", &value, 4), 0);
    CHECK_EQ(call(XEN_HYPFS_OP_write_contents, "/slot/5/value", &value, 4), 0);
    CHECK_STR(ls("/slot"), "3 5 ");
    CHECK_STR(ls("/slot/3"), "value ");
    CHECK_EQ(cat("/slot/3/value")[0], 42);
    CHECK_EQ(fetch("/slot/10/value"), -XEN_ENOENT);
    CHECK_EQ(fetch("/slot/*/value"), -XEN_ENOENT);
}
