/* The functions of string.c on which the parsers rest. */
#include "inputs.h"

#include "lib/string.c"

#define LONGEST 16

static void read_text(size_t length)
{
    static const char *const names[] = { "", "enable" };
    const char *text = any_text(length);
    size_t size = any_between(1, length + 2);
    char *copy;

    strcmp(text, text);
    string_index(text, names, ARRAY_SIZE(names));

    const char *rest = string_after(text, "no-");
    size_t span = string_span_until(text, " ,");

    /*@ assert (rest == \null || \valid_read(rest)) && span <= length; */
    /*@ split size; */
    copy = malloc(size);
    string_copy(copy, text, size);
    /*@ assert valid_read_string(copy); */
}

static void prove(void)
{
    for_sizes(0, LONGEST, read_text);
}
