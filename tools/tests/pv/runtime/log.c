/* The hypervisor's log, as dom0 reads it. */
#include "test.h"

#define LINE_SIZE 256

static uint32_t position;
static char line[LINE_SIZE], crash_line[LINE_SIZE];
static unsigned int line_length;

static void take_character(char character)
{
    static const char crash_mark[] = " crashed: ";

    if (character != '\n') {
        if (line_length < LINE_SIZE - 1)
            line[line_length++] = character;
        return;
    }
    line[line_length] = '\0';
    line_length = 0;
    if (contains(line, crash_mark, strlen(crash_mark)))
        memcpy(crash_line, line, LINE_SIZE);
}

/* Reads on to the end, and gives how many bytes the hypervisor has logged so far. */
uint32_t read_log(void)
{
    static char text[PAGE_SIZE];
    struct xen_sysctl op = { .u.readconsole = {
                                 .incremental = 1, .index = position, .buffer.p = text } };

    do {
        op.u.readconsole.count = sizeof(text);
        MUST(sysctl(XEN_SYSCTL_readconsole, &op));
        for (uint32_t i = 0; i < op.u.readconsole.count; i++)
            take_character(text[i]);
    } while (op.u.readconsole.count);
    position = op.u.readconsole.index;
    return position;
}

/* Each line about a crash can satisfy only one call. */
void expect_logged_crash(const char *reason)
{
    read_log();
    if (!contains(crash_line, reason, strlen(reason)))
        fail("pv: # expected a crash with \"%s\", got \"%s\"\n", reason, crash_line);
    crash_line[0] = '\0';
}
