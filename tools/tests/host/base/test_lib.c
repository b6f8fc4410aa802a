/* Formatting, option values, dates and locks. */
#include "common/lock.h"
#include "common/port/processor.h"
#include "lib/assert.h"
#include "lib/calendar.h"
#include "lib/format.h"
#include "lib/options.h"
#include "machine/machine.h"
#include "test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK_LIKE_LIBC(...)                                                                       \
    do {                                                                                           \
        char ours[128], theirs[128];                                                               \
        CHECK_EQ(format(ours, sizeof(ours), __VA_ARGS__),                                          \
                 snprintf(theirs, sizeof(theirs), __VA_ARGS__));                                   \
        CHECK_STR(ours, theirs);                                                                   \
    } while (0)

TEST(format_agrees_with_libc)
{
    const long edges[] = { 0, 1, -1, INT32_MIN, INT32_MAX, INT64_MIN, INT64_MAX };

    srandom(1);
    for (size_t i = 0; i < 500; i++) {
        long n = i < ARRAY_SIZE(edges) ? edges[i] : (random() << 31 ^ random()) >> i % 62;

        CHECK_LIKE_LIBC("%ld %lu %lx %#lx %016lX", n, n, n, n, n);
        CHECK_LIKE_LIBC("%d|%5d|%-5d|%05d|%+d|%.4d", (int)n, (int)n, (int)n, (int)n, (int)n,
                        (int)n);
        CHECK_LIKE_LIBC("%#010x %hhx %hd %zu %%", (int)n, (char)n, (short)n, (size_t)n);
        CHECK_LIKE_LIBC("%*s|%.*s|%3c", (int)i % 20 - 10, "text", (int)i % 6, "text", 'c');
    }
}

TEST(format_cuts_to_fit)
{
    char text[6] = "intac";

    CHECK_EQ(format(text, 0, "%d", 1), 0);
    CHECK_STR(text, "intac");
    CHECK_EQ(format(text, sizeof(text), "%s%100d", "abc", 1), 5);
    CHECK_STR(text, "abc  ");
}

TEST(memmove_handles_overlap_both_ways)
{
    void *(*volatile move)(void *, const void *, size_t) = memmove;
    char text[] = "abcdef";

    move(text + 1, text, 4);
    CHECK_STR(text, "aabcdf");
    move(text, text + 2, 4);
    CHECK_STR(text, "bcdfdf");
}

TEST(sizes_are_kib_unless_they_have_one_unit)
{
    const char *const bad[] = { "", "512MB", "1.5G", "-1", "M", "0x", "16777216T", "09", " 1" };
    unsigned long size;

    CHECK(parse_size("512", &size) && size == KIB(512));
    CHECK(parse_size("0x10m", &size) && size == MIB(16));
    CHECK(parse_size("2T", &size) && size == GIB(2048));
    CHECK(parse_size("7b", &size) && size == 7);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        CHECK(!parse_size(bad[i], &size) && size == 7);
    CHECK(parse_number("18446744073709551615", &size) && size == UINT64_MAX);
    CHECK(!parse_number("18446744073709551616", &size));
}

TEST(named_booleans_match_whole_names)
{
    bool on = false;

    CHECK(parse_named_boolean("dom0", "dom0", &on) && on);
    CHECK(parse_named_boolean("no-dom0", "dom0", &on) && !on);
    CHECK(parse_named_boolean("dom0=enable", "dom0", &on) && on);
    CHECK(!parse_named_boolean("dom00", "dom0", &on));
    CHECK(!parse_named_boolean("no-dom0=1", "dom0", &on));
    CHECK(!parse_named_boolean("dom0=FALSE", "dom0", &on) && on);
}

static bool add_item(const char *item, void *sum)
{
    unsigned long value = 0;
    bool good = parse_number(item, &value);

    *(unsigned long *)sum += value;
    return good;
}

TEST(good_items_of_a_bad_list_still_apply)
{
    unsigned long sum = 0;

    CHECK(!parse_list("1,bogus,20", add_item, &sum));
    CHECK_EQ(sum, 21);
}

TEST(dates_agree_with_libc)
{
    for (time_t when = 0; when < 5000000000; when += 3000017) {
        struct date date = calendar_date(when);
        const struct tm *tm = gmtime(&when);

        CHECK_EQ(date.year * 10000 + date.month * 100 + date.day,
                 (tm->tm_year + 1900) * 10000 + (tm->tm_mon + 1) * 100 + tm->tm_mday);
        CHECK_EQ(date.hour * 3600 + date.minute * 60 + date.second, when % 86400);
    }
}

#define ROUNDS 1000

static struct spinlock counter_lock = SPINLOCK_INIT(LOCK_HEAP, 0);
static unsigned int counter;

static void count_up(void)
{
    for (unsigned int i = 0; i < ROUNDS; i++) {
        if (i % 2 || !spin_trylock(&counter_lock))
            spin_lock(&counter_lock);
        counter++;
        spin_unlock(&counter_lock);
    }
}

/* CPU 0 holds the lock at first, and lets go only once CPU 1 waits for it. */
static void contend(unsigned int cpu)
{
    if (cpu == 1) {
        count_up();
        return;
    }
    while (READ_ONCE(counter_lock.next_ticket) != (uint16_t)(counter_lock.now_serving + 2))
        arch_spin_relax();
    CHECK_EQ(counter, ROUNDS);
    spin_unlock(&counter_lock);
}

TEST(a_lock_excludes_other_cpus)
{
    machine_boot(2);

    /* On one core each hand-over would cost a time slice, so the threads overlap only briefly. */
    count_up();
    counter_lock.next_ticket = counter_lock.now_serving = UINT16_MAX - 5;
    spin_lock(&counter_lock);
    CHECK(!spin_trylock(&counter_lock));
    machine_run_in_threads(contend);
    CHECK_EQ(counter, 2 * ROUNDS);
}

static bool may_take(enum lock_rank rank, unsigned int key)
{
    struct spinlock lock = SPINLOCK_INIT(rank, key);

    if (PANICS(spin_lock(&lock)))
        return false;
    spin_unlock(&lock);
    return true;
}

TEST(locks_go_by_rank_and_then_by_key)
{
    static struct spinlock held = SPINLOCK_INIT(LOCK_MM, 5);

    spin_lock(&held);
    CHECK(may_take(LOCK_MM, 6) && may_take(LOCK_EVENTS, 0));
    /* Only a debug build checks the order. */
    CHECK_EQ(may_take(LOCK_MM, 5), !DEBUG_BUILD);
    CHECK_EQ(may_take(LOCK_MM, 4), !DEBUG_BUILD);
    CHECK_EQ(may_take(LOCK_GRANTS, 9), !DEBUG_BUILD);
}
