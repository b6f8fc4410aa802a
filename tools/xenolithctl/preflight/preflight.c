/* Runs each examination, and prints what they find. */
#include <stdio.h>
#include <stdlib.h>

#include "preflight.h"

static size_t failures, differences;

void report_finding(enum severity severity, const char *subject, const char *problem,
                    const char *cure)
{
    char *printable = make_printable(text_of("%s", subject));

    if (options.json) {
        printf("%s{\"fails\":%s,\"subject\":", failures + differences ? "," : "",
               json_boolean(severity == FAILS));
        print_json_string(printable);
        printf(",\"problem\":");
        print_json_string(problem);
        printf(",\"cure\":");
        print_json_string(cure);
        putchar('}');
    } else {
        printf("%-7s  %s: %s.\n         %s.\n", severity == FAILS ? "FAILS" : "DIFFERS", printable,
               problem, cure);
    }
    failures += severity == FAILS;
    differences += severity == DIFFERS;
    free(printable);
}

int run_preflight(void)
{
    if (options.json)
        printf("{\"findings\":[");
    examine_machine();
    examine_boot_line();
    examine_stored_guests();
    examine_running_guests();
    if (options.json)
        printf("],\"ok\":%s}\n", json_boolean(!failures));
    else
        printf("%zu would fail, %zu would differ\n", failures, differences);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
