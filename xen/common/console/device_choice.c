/* The devices that `console=` names. */
#include "common/console/console.h"
#include "common/console/device.h"
#include "lib/options.h"
#include "lib/string.h"

static unsigned long choices = BIT(CONSOLE_COM1) | BIT(CONSOLE_VGA);
static bool choice_is_default = true;

static bool parse_choice(const char *item, void *chosen)
{
    static const char *const names[] = { [CONSOLE_VGA] = "vga",
                                         [CONSOLE_COM1] = "com1",
                                         [CONSOLE_COM2] = "com2",
                                         [CONSOLE_NONE] = "none" };
    static const char *const halves[] = { "com1H", "com1L", "com2H", "com2L" };
    static const char *const lacking[] = { "pv", "dbgp", "ehci", "xhci" };
    int choice = string_index(item, names, ARRAY_SIZE(names));
    int half = string_index(item, halves, ARRAY_SIZE(halves));

    if (string_index(item, lacking, ARRAY_SIZE(lacking)) >= 0) {
        printk("Option \"console=%s\" is not honoured: there is no USB or PV console", item);
        return true;
    }
    if (half >= 0) {
        printk("Option \"console=%s\" takes the whole port: no debugger shares it", item);
        choice = CONSOLE_COM1 + half / 2;
    }
    if (choice >= 0)
        *(unsigned long *)chosen |= BIT(choice);
    return choice >= 0;
}

static bool parse_console(const char *value)
{
    unsigned long chosen = 0;
    bool good = parse_list(value, parse_choice, &chosen);

    /* A list with nothing usable must not silence the complaint about it. */
    if (chosen) {
        choices = chosen;
        choice_is_default = false;
    }
    return good;
}
BOOT_OPTION("console", parse_console);

bool console_is_chosen(enum console_choice choice)
{
    return choices & BIT(choice);
}

bool console_choice_is_default(void)
{
    return choice_is_default;
}
