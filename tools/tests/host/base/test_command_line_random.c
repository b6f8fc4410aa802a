/* Random command lines for the parser of every option. */
#include <stdlib.h>
#include <string.h>

#include "common/control/command_line.h"
#include "machine/machine.h"
#include "fuzz.h"
#include "lib/options.h"
#include "test.h"

extern const struct boot_option first_option[] __asm__("__start_boot_options");
extern const struct boot_option options_end[] __asm__("__stop_boot_options");

static char line[4 * COMMAND_LINE_SIZE];
static unsigned int options_given, complaints;

/* A line that an option had broken in two would show as one without the prefix. */
static void check_complaints(void)
{
    for (const char *text = log_text(); *text; text++, complaints++) {
        CHECK_EQ(strncmp(text, "(XEN) ", strlen("(XEN) ")), 0);
        for (; *text != '\n'; text++)
            CHECK(*text >= ' ' && *text <= '~');
    }
    log_forget();
}

static void append(const char *text)
{
    strncat(line, text, sizeof(line) - 1 - strlen(line));
}

static void append_value(void)
{
    static const char *const words[] = {
        "on",     "no",  "1",    "0",    "512M",    "dom0",
        "domu",   "no-", "max:", "min:", "-",       "50%",
        "+",      "0x",  "all",  "/",    "com1",    "vga",
        "115200", "8n1", "G",    "xpti", "scan",    "pv",
        "ssbd",   "=",   "idle", "boot", "default", "18446744073709551615",
    };
    char noise[4] = "";

    for (unsigned int parts = choose(2) ? 1 : choose(8); parts; parts--) {
        append(CHOOSE_FROM(words));
        if (parts > 1 && choose(2))
            append(",");
        if (rarely()) {
            choose_bytes(noise, sizeof(noise) - 1);
            for (unsigned int count = rarely() ? 100 : 1; count; count--)
                append(noise);
        }
    }
}

void fuzz_run(void)
{
    static const char *const separators[] = { " ", " ", " ", "\t", "\r\n", "  ", " no-", "" };

    line[0] = '\0';
    for (; more_choices(); options_given++) {
        append(choose(64) == 63 ? " -- " : CHOOSE_FROM(separators));
        append(first_option[choose(options_end - first_option)].name);
        append(rarely() ? "" : "=");
        append_value();
    }

    /* An exact copy, so that a read past its end is caught. */
    char *copy = strdup(line);

    command_line_parse(copy);
    free(copy);
    check_complaints();
    line[COMMAND_LINE_SIZE - 1] = '\0';
    CHECK_STR(command_line(), line);
}

TEST(random_command_lines_draw_only_printable_complaints)
{
    fuzz_seeded(1000, 300);
    CHECK(complaints > options_given / 4 && complaints < options_given * 9 / 10);
}
