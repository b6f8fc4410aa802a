/* What runner.c is to a test: a failure aborts, so that libFuzzer saves the input. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"
#include "lib/assert.h"
#include "test.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_input(bytes, size);
    return 0;
}

/* The program's tests are linked in, but do not run. */
void test_register(struct test *test UNUSED)
{
}

static NORETURN void abort_with(const char *pattern, va_list arguments)
{
    vfprintf(stderr, pattern, arguments);
    fputc('\n', stderr);
    abort();
}

void test_fail(const char *file, int line, const char *pattern, ...)
{
    va_list arguments;

    fprintf(stderr, "%s:%d: ", file, line);
    va_start(arguments, pattern);
    abort_with(pattern, arguments);
}

__attribute__((weak)) void panic(const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    abort_with(pattern, arguments);
}
