/* Declaring host tests. Each runs in a process of its own, so it starts from fresh globals. */
#pragma once

struct test {
    const char *name;
    void (*run)(void);
    struct test *next;
};

void test_register(struct test *test);

/* Ends the running test as a failure. */
__attribute__((noreturn, format(printf, 3, 4))) void test_fail(const char *file, int line,
                                                               const char *pattern, ...);

#define TEST(name)                                                                                 \
    static void test_body_##name(void);                                                            \
    __attribute__((constructor)) static void test_register_##name(void)                            \
    {                                                                                              \
        static struct test test = { #name, test_body_##name, 0 };                                  \
        test_register(&test);                                                                      \
    }                                                                                              \
    static void test_body_##name(void)

/*
 * The one way to watch, fail or replace a real function. This defines what calls of `name` from
 * other files reach; it may call the original as real_name(). It holds for one test program if it
 * stands in its file, and for a whole folder if it stands in a helper there. What machine/ wraps
 * cannot be wrapped again.
 */
#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrapped_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                     \
    type wrapped_##name(__VA_ARGS__)

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            test_fail(__FILE__, __LINE__, "%s is false", #condition);                              \
    } while (0)

/* For integers and pointers. */
#define CHECK_EQ(actual, expected)                                                                 \
    do {                                                                                           \
        long check_actual = (long)(actual), check_expected = (long)(expected);                     \
        if (check_actual != check_expected)                                                        \
            test_fail(__FILE__, __LINE__, "%s is %ld (%#lx), not %ld (%#lx)", #actual,             \
                      check_actual, check_actual, check_expected, check_expected);                 \
    } while (0)

#define CHECK_STR(actual, expected)                                                                \
    do {                                                                                           \
        const char *check_actual = (actual), *check_expected = (expected);                         \
        if (__builtin_strcmp(check_actual, check_expected) != 0)                                   \
            test_fail(__FILE__, __LINE__, "%s is \"%s\", not \"%s\"", #actual, check_actual,       \
                      check_expected);                                                             \
    } while (0)
