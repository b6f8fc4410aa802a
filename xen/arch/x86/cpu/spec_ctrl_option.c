/* Reads `spec-ctrl=`, in all of Xen's spellings. Later items override earlier ones. */
#include "arch/x86/cpu/spec_ctrl_option.h"
#include "common/console/console.h"
#include "lib/string.h"

struct spec_ctrl_option spec_ctrl_option;

static const struct {
    const char *name;
    enum choice *choice;
} switches[] = {
    { "verw", &spec_ctrl_option.verw },
    { "md-clear", &spec_ctrl_option.verw },
    { "rsb", &spec_ctrl_option.rsb },
    { "ibpb", &spec_ctrl_option.ibpb },
    { "ibrs", &spec_ctrl_option.ibrs },
    { "ssbd", &spec_ctrl_option.ssbd },
    { "bhi-dis-s", &spec_ctrl_option.bhi_dis_s },
    { "msr-sc", &spec_ctrl_option.guest_controls },
    { "gds-mit", &spec_ctrl_option.gds_mit },
    { "bp-spec-reduce", &spec_ctrl_option.bp_spec_reduce },
};

/* Xen's other switches. An existing GRUB line may have them. */
static const char *const unused_switches[] = {
    "hvm",         "bti-thunk", "bhb-seq",       "bhb-entry",   "ibpb-entry",
    "ibpb-alt",    "eager-fpu", "l1d-flush",     "psfd",        "srb-lock",
    "unpriv-mmio", "div-scrub", "branch-harden", "lock-harden",
};

/* What follows `name` in `name=value` or `no-name`, or NULL if the item is another's. */
static const char *after_name(const char *item, const char *name)
{
    size_t length = strlen(name);

    if (strncmp(item, "no-", 3) == 0)
        item += 3;
    if (strncmp(item, name, length) != 0 || (item[length] && item[length] != '='))
        return NULL;
    return item + length;
}

/* Takes a boolean, and Xen's forms for one kind of guest, such as `rsb=no-pv`. */
static bool parse_switch(const char *item, const char *name, enum choice *choice)
{
    const char *rest = after_name(item, name);
    bool on;

    if (!rest)
        return false;
    if (parse_named_boolean(item, name, &on) || (*rest && parse_named_boolean(rest + 1, "pv", &on)))
        *choice = on ? CHOICE_ON : CHOICE_OFF;
    else if (!*rest || !parse_named_boolean(rest + 1, "hvm", &on))
        return false;
    return true;
}

static void turn_off_own_defences(void)
{
    struct spec_ctrl_option *option = &spec_ctrl_option;

    option->verw = option->rsb = option->ibpb = CHOICE_OFF;
    option->ibrs = option->ssbd = option->bhi_dis_s = option->gds_mit = CHOICE_OFF;
    option->bp_spec_reduce = CHOICE_OFF;
}

static bool parse_spec_ctrl_item(const char *item, UNUSED void *context)
{
    bool on;

    /* As in Xen, these two can only turn defences off. */
    if (parse_boolean(item, &on) && !on) {
        turn_off_own_defences();
        spec_ctrl_option.guest_controls = CHOICE_OFF;
        spec_ctrl_option.all_off = true;
        return true;
    }
    if (parse_named_boolean(item, "xen", &on) && !on) {
        turn_off_own_defences();
        return true;
    }
    if (parse_named_boolean(item, "pv", &on)) {
        spec_ctrl_option.verw = spec_ctrl_option.rsb = spec_ctrl_option.guest_controls =
            on ? CHOICE_ON : CHOICE_OFF;
        return true;
    }
    for (size_t i = 0; i < ARRAY_SIZE(switches); i++)
        if (parse_switch(item, switches[i].name, switches[i].choice))
            return true;
    for (size_t i = 0; i < ARRAY_SIZE(unused_switches); i++) {
        if (after_name(item, unused_switches[i])) {
            log_at(LOG_WARNING, "spec-ctrl=%s is not honoured", item);
            return true;
        }
    }
    return false;
}

static bool parse_spec_ctrl(const char *value)
{
    return parse_list(value, parse_spec_ctrl_item, NULL);
}
BOOT_OPTION("spec-ctrl", parse_spec_ctrl);
