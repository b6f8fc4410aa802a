/* The crash record. Opening it again on the same memory stands for the next boot. */
#include "arch/x86/boot/loader/record_places.h"
#include "common/console/console.h"
#include "common/console/device.h"
#include "machine/guest.h"
#include "test.h"

#include <string.h>
#include <xen/hypfs.h>

static uint64_t ram[CRASH_RECORD_COPIES][CRASH_RECORD_SIZE / 8] CACHE_ALIGNED;
static char flushed[sizeof(ram)];
static void *const places[] = { ram[0], ram[1] };
static struct vcpu *host;

/* What a reset leaves is only what was written back. */
WRAP(void, hw_flush_cache_line, const void *address)
{
    size_t offset = (const char *)address - (const char *)ram;

    memcpy(flushed + offset, address, 64);
}

static void reset(void)
{
    memcpy(ram, flushed, sizeof(ram));
}

static void next_boot(void)
{
    console_keep_record(places, ARRAY_SIZE(places));
}

static void first_boot(void)
{
    memset(ram, 0xa5, sizeof(ram));
    machine.shares_test_memory = true;
    machine_boot(1);
    host = guest_start(0, 1)->vcpus[0];
    printk("before the record");
    next_boot();
}

static const char *read_leaf(const char *path)
{
    static struct {
        struct xen_hypfs_direntry entry;
        char text[CRASH_RECORD_SIZE];
    } reply;

    CHECK_EQ(HYPERCALL(host, hypfs_op, XEN_HYPFS_OP_read, (unsigned long)path, strlen(path) + 1,
                       (unsigned long)&reply, sizeof(reply)),
             0);
    return reply.text;
}

#define ENDING()   read_leaf("/last-crash/ending")
#define LAST_LOG() read_leaf("/last-crash/log")

TEST(dirty_memory_and_a_shutdown_are_no_crash)
{
    first_boot();
    CHECK_STR(ENDING(), "none");
    console_sync();
    printk("rebooting");
    reset();
    next_boot();
    CHECK_STR(ENDING(), "none");
    CHECK_STR(LAST_LOG(), "");
    CHECK(!logged("last-crash"));
}

TEST(a_crash_leaves_the_log_from_its_first_line_to_its_last)
{
    first_boot();
    CHECK(PANICS(reboot_after_crash()));
    reset();
    next_boot();
    CHECK_STR(ENDING(), "crash");
    CHECK(strstr(LAST_LOG(), "(XEN) before the record\n(XEN) Reboot in five seconds...\n"));
    CHECK(logged("see xenolithctl last-crash"));
}

TEST(a_reset_without_warning_leaves_the_newest_whole_lines)
{
    first_boot();
    for (unsigned int i = 0; i < 3000; i++)
        printk("%50u", i);
    reset();
    next_boot();
    CHECK_STR(ENDING(), "reset");

    const char *text = LAST_LOG();

    CHECK(!strncmp(text, "(XEN) ", 6) && strlen(text) > KIB(63));
    CHECK_STR(text + strlen(text) - 6, " 2999\n");
}

TEST(one_damaged_copy_is_passed_over_and_two_are_reported)
{
    first_boot();
    for (size_t word = 1; word < ARRAY_SIZE(ram[0]); word += word < 8 ? 1 : 1021) {
        reset();
        ram[0][word] ^= BIT(word % 61 + 2);
        next_boot();
        CHECK(!strcmp(ENDING(), "reset") && strstr(LAST_LOG(), "before the record"));

        reset();
        ram[0][word] ^= BIT(word % 61 + 2);
        ram[1][word] ^= BIT(63);
        next_boot();
        CHECK_STR(ENDING(), "damaged");
        CHECK_STR(LAST_LOG(), "");
    }
}

TEST(recovered_text_cannot_steer_a_terminal)
{
    first_boot();
    crash_record_add("a\033[2J\0\377b\r\n", 10);
    reset();
    next_boot();
    CHECK(strstr(LAST_LOG(), "a?[2J??b\n"));
}

static unsigned int choose(paddr_t end, paddr_t chosen[CRASH_RECORD_COPIES])
{
    const struct frame_range ranges[] = { { as_mfn(0), paddr_to_mfn(end) },
                                          { paddr_to_mfn(GIB(4)), paddr_to_mfn(GIB(64)) } };

    return record_places_choose(ranges, ARRAY_SIZE(ranges), chosen);
}

TEST(the_places_stay_when_the_firmware_keeps_a_little_more)
{
    paddr_t first[CRASH_RECORD_COPIES], second[CRASH_RECORD_COPIES];

    CHECK(choose(GIB(2) - MIB(1), first) == 2 && choose(GIB(2) - MIB(300), second) == 2);
    CHECK(!memcmp(first, second, sizeof(first)));
    CHECK_EQ(first[0] + CRASH_RECORD_SIZE, MIB(512));
    CHECK_EQ(first[1] + CRASH_RECORD_SIZE, MIB(768));
    CHECK_EQ(choose(MIB(100), first), 0);
}
