/* The parsers of an option's value. */
#include "any_string.h"

#include "lib/options.c"

#define LONGEST 16

static const char *whole_text;

/* What parse_value() shows of the real ones: they fail, or stop somewhere in the text. */
static const char *any_scan(const char *text, unsigned long *result)
{
    /*@ assert \valid_read(text); */
    *result = any;
    return any ? whole_text + any % (strlen(whole_text) + 1) : NULL;
}

static void parse_value(size_t length)
{
    const char *text = any_text(length);
    unsigned long first, last;
    bool flag;

    whole_text = text;
    parse_boolean(text, &flag);
    parse_named_boolean(text, "scan", &flag);
    parse_number(text, &first);
    parse_size(text, &first);
    parse_range(text, any_scan, &first, &last);

    const char *rest = scan_hexadecimal(text, &first);

    /*@ assert rest == \null || \valid_read(rest); */
}

static void prove(void)
{
    for_sizes(0, LONGEST, parse_value);
}
