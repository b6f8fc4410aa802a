/* Runs a program's tests, or those named in its arguments, each in a child process. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/assert.h"
#include "test.h"

/* Only ends a test that hangs. */
#define TIME_LIMIT_SECONDS 300

static struct test *first_test;
static struct test **next_link = &first_test;

void test_register(struct test *test)
{
    *next_link = test;
    next_link = &test->next;
}

static NORETURN void fail_with(const char *pattern, va_list arguments)
{
    vprintf(pattern, arguments);
    putchar('\n');
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

void test_fail(const char *file, int line, const char *pattern, ...)
{
    va_list arguments;

    printf("%s:%d: ", file, line);
    va_start(arguments, pattern);
    fail_with(pattern, arguments);
}

/* Weak, so that a test may link the real one or expect a panic. */
__attribute__((weak)) void panic(const char *pattern, ...)
{
    va_list arguments;

    printf("panic: ");
    va_start(arguments, pattern);
    fail_with(pattern, arguments);
}

static bool passes(const struct test *test)
{
    int status;

    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        alarm(TIME_LIMIT_SECONDS);
        test->run();
        fflush(stdout);
        _exit(EXIT_SUCCESS);
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool is_wanted(const struct test *test, int count, char **names)
{
    for (int i = 0; i < count; i++) {
        if (strcmp(names[i], test->name) == 0)
            return true;
    }
    return count == 0;
}

int main(int argc, char **argv)
{
    unsigned int ran = 0, failed = 0;

    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (const struct test *test = first_test; test; test = test->next)
            puts(test->name);
        return EXIT_SUCCESS;
    }
    for (const struct test *test = first_test; test; test = test->next) {
        if (!is_wanted(test, argc - 1, argv + 1))
            continue;
        bool passed = passes(test);
        printf("%s %s\n", passed ? "PASS" : "FAIL", test->name);
        ran++;
        failed += !passed;
    }
    if (!ran)
        printf("FAIL %s: no test ran\n", argv[0]);
    return ran && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
