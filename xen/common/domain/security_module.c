/*
 * Xen's security modules. SILO is one fixed rule, and is kept. FLASK enforces a policy that could
 * forbid anything and is not read here, so the only safe stand-in for it is to run no guest.
 */
#include "common/domain/security_module.h"

#include "lib/options.h"
#include "lib/string.h"

bool guests_are_siloed;

/* Whether each option asks for enforcement. One that is given and does not overrules the other. */
static enum choice by_module, by_mode;

static bool parse_xsm(const char *value)
{
    static const char *const modules[] = { "dummy", "silo", "flask" };

    if (string_index(value, modules, ARRAY_SIZE(modules)) < 0)
        return false;
    guests_are_siloed = !strcmp(value, "silo");
    by_module = !strcmp(value, "flask") ? CHOICE_ON : CHOICE_OFF;
    return true;
}
BOOT_OPTION("xsm", parse_xsm);

static bool parse_flask(const char *value)
{
    if (!strcmp(value, "enforcing") || !strcmp(value, "late"))
        by_mode = CHOICE_ON;
    else if (!strcmp(value, "permissive") || !strcmp(value, "disabled"))
        by_mode = CHOICE_OFF;
    else
        return false;
    return true;
}
BOOT_OPTION("flask", parse_flask);

bool flask_is_required(void)
{
    if (by_module == CHOICE_OFF || by_mode == CHOICE_OFF)
        return false;
    return by_module == CHOICE_ON || by_mode == CHOICE_ON;
}
