/* last-crash: how the last boot ended, and the end of its log, which the hypervisor has kept. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../xenolithctl.h"

static const struct ending {
    const char *name, *summary;
} endings[] = {
    { "none", "There is no record of a crash: the last boot was shut down, or the memory has lost "
              "its contents since." },
    { "crash", "The last boot ended in a crash." },
    { "reset", "The last boot ended in a reset without warning." },
    { "damaged", "The last boot left a record, but it fails its checksum." },
};

static char *read_leaf(const char *name)
{
    char *text = host_read("/last-crash/%s", name);

    if (!text)
        errx(EXIT_FAILURE, "the running hypervisor keeps no crash record: boot a newer Xenolith");
    return text;
}

static const char *summary_of(const char *ending)
{
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        if (!strcmp(ending, endings[i].name))
            return endings[i].summary;
    }
    return "The last boot ended in a way that this xenolithctl does not know.";
}

/* NULL if the clock was not running yet. */
static const char *date_of(const char *seconds)
{
    static char text[sizeof("1970-01-01T00:00:00Z")];
    time_t time = strtoll(seconds, NULL, 10);
    struct tm date;

    if (!time || !gmtime_r(&time, &date) || !strftime(text, sizeof(text), "%FT%TZ", &date))
        return NULL;
    return text;
}

static void print_json(const char *ending, const char *date, const char *log)
{
    printf("{\"ending\":");
    print_json_string(ending);
    printf(",\"time\":");
    print_json_string(date);
    printf(",\"log\":");
    print_json_string(*log ? log : NULL);
    puts("}");
}

static void print_text(const char *ending, const char *date, const char *log)
{
    puts(summary_of(ending));
    if (date)
        printf("Its last line was logged at %s.\n", date);
    if (*log)
        printf("\n%s%s", log, log[strlen(log) - 1] == '\n' ? "" : "\n");
}

int show_last_crash(void)
{
    char *ending = read_leaf("ending"), *seconds = read_leaf("time"), *log = read_leaf("log");

    if (options.json)
        print_json(ending, date_of(seconds), log);
    else
        print_text(ending, date_of(seconds), log);
    free(ending);
    free(seconds);
    free(log);
    return EXIT_SUCCESS;
}
