/* The hardware's weaknesses, as /isolation/weaknesses shows them. */
#include "arch/x86/control/weaknesses_report.h"
#include "common/hypfs_leaf.h"
#include "lib/format.h"
#include "lib/string.h"

static bool next_weakness(unsigned long *cursor, char member[HYPFS_NAME_SIZE])
{
    struct weakness list[WEAKNESSES];

    if (*cursor >= WEAKNESSES)
        return false;
    weaknesses_assess(list);
    string_copy(member, list[(*cursor)++].name, HYPFS_NAME_SIZE);
    return true;
}

static int read_weakness(const char *member, struct hypfs_value *value)
{
    struct weakness list[WEAKNESSES];

    weaknesses_assess(list);
    for (const struct weakness *weakness = list; weakness < list + WEAKNESSES; weakness++) {
        const char *exposure = exposure_name(weakness->exposure);

        if (strcmp(weakness->name, member) != 0)
            continue;
        if (weakness->exposure == NOT_AFFECTED)
            string_copy(value->text, exposure, sizeof(value->text));
        else
            format(value->text, sizeof(value->text), "%s (%s)", exposure, weakness->detail);
        return 0;
    }
    return -XEN_ENOENT;
}

static bool is_weakness(const char *member)
{
    struct hypfs_value value;

    return read_weakness(member, &value) == 0;
}

HYPFS_DIRECTORY(weaknesses, "/isolation/weaknesses", next_weakness, is_weakness);
HYPFS_LEAF(weakness, "/isolation/weaknesses/*", .read = read_weakness);
