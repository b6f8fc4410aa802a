/* Random command lines for the parser of every option. */
#include <stdlib.h>
#include <string.h>

#include "arch/x86/hw/hw.h"
#include "arch/x86/tlb/tlb.h"
#include "common/control/command_line.h"
#include "fuzz.h"
#include "arch/x86/cpu/features.h"
#include "common/cpu.h"
#include "lib/options.h"
#include "test.h"

extern const struct boot_option first_option[] __asm__("__start_boot_options");
extern const struct boot_option options_end[] __asm__("__stop_boot_options");

struct cpu_features cpu_features;
struct tlb_settings tlb_settings;

static char line[4 * COMMAND_LINE_SIZE];
static unsigned int options_given, complaints;

uint64_t hw_read_tsc(void)
{
    return 0;
}

struct cpu *this_cpu(void)
{
    return &cpus[0];
}

void check_log_line(const char *text, size_t length) __asm__("__wrap_console_write_log");

void check_log_line(const char *text, size_t length)
{
    CHECK(length && text[length - 1] == '\n');
    for (size_t i = 0; i + 1 < length; i++)
        CHECK(text[i] >= ' ' && text[i] <= '~');
    complaints++;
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
    line[COMMAND_LINE_SIZE - 1] = '\0';
    CHECK_STR(command_line(), line);
}

TEST(random_command_lines_draw_only_printable_complaints)
{
    fuzz_seeded(1000, 300);
    CHECK(complaints > options_given / 4 && complaints < options_given * 9 / 10);
}
