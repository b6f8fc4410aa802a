/* Reads the options that size dom0. A bad item changes nothing. */
#include "arch/x86/boot/dom0_options.h"

#include "common/console/console.h"
#include "lib/options.h"
#include "lib/string.h"

#define FRAMES(bytes) ((bytes) >> PAGE_SHIFT)

/* A sixteenth of memory is kept from dom0, up to the first by default and the second at least. */
#define DEFAULT_RESERVE FRAMES(MIB(128))
#define LEAST_RESERVE   FRAMES(MIB(32))

/* The toolstack's interface has 32 bits for it. */
#define UNLIMITED_PAGES UINT32_MAX

/* [-][<size>][+][<percent>%]. All zero is an amount that was not given. */
struct amount {
    unsigned long bytes, percent;
    bool all_but;
    bool bare_number;
};

static struct amount initial, least, most;
static unsigned long least_vcpus = 1, most_vcpus = UINT64_MAX;
static bool pinned;

/* dom0_nodes= holds ACPI's numbers, and is read before the tables that give them a meaning. */
static unsigned long proximity_domains[MAX_NODES];
static unsigned int proximity_domain_count;
static bool strict_nodes = true;

static bool parse_percentage(const char *text, unsigned long *percent)
{
    const char *rest = scan_number(text, percent);

    return rest && strcmp(rest, "%") == 0 && *percent <= 100;
}

static bool parse_bytes(const char *text, struct amount *amount)
{
    unsigned long number;

    amount->bare_number = parse_number(text, &number);
    return parse_size(text, &amount->bytes);
}

static bool parse_amount(const char *text, struct amount *result)
{
    struct amount amount = { .all_but = text[0] == '-' };
    char size[OPTION_SIZE];
    size_t length;
    bool good;

    text += amount.all_but;
    length = string_span_until(text, "+");
    string_copy(size, text, MIN(length + 1, sizeof(size)));

    if (text[length] == '+')
        good = parse_bytes(size, &amount) && parse_percentage(&text[length + 1], &amount.percent);
    else if (length && text[length - 1] == '%')
        good = parse_percentage(text, &amount.percent);
    else
        good = parse_bytes(text, &amount);

    if (good)
        *result = amount;
    return good;
}

static bool parse_memory_item(const char *item, UNUSED void *context)
{
    if (string_after(item, "min:"))
        return parse_amount(string_after(item, "min:"), &least);
    if (string_after(item, "max:"))
        return parse_amount(string_after(item, "max:"), &most);
    return parse_amount(item, &initial);
}

static bool parse_dom0_mem(const char *value)
{
    return value[0] && parse_list(value, parse_memory_item, NULL);
}
BOOT_OPTION("dom0_mem", parse_dom0_mem);

/* N, or min-max with either end left out. */
static bool parse_dom0_max_vcpus(const char *value)
{
    unsigned long low = 1, high = UINT64_MAX;
    const char *rest = value[0] == '-' ? value : scan_number(value, &low);

    if (!rest)
        return false;
    if (rest[0] == '\0')
        high = low;
    else if (rest[0] != '-' || (rest[1] && !parse_number(&rest[1], &high)))
        return false;
    if (high == 0 || low > high)
        return false;

    least_vcpus = low;
    most_vcpus = high;
    return true;
}
BOOT_OPTION("dom0_max_vcpus", parse_dom0_max_vcpus);

BOOLEAN_OPTION("dom0_vcpus_pin", pinned);

static bool parse_node_item(const char *item, UNUSED void *context)
{
    if (!strcmp(item, "strict") || !strcmp(item, "relaxed")) {
        strict_nodes = !strcmp(item, "strict");
        return true;
    }
    if (proximity_domain_count == MAX_NODES ||
        !parse_number(item, &proximity_domains[proximity_domain_count]))
        return false;
    proximity_domain_count++;
    return true;
}

static bool parse_dom0_nodes(const char *value)
{
    return value[0] && parse_list(value, parse_node_item, NULL);
}
BOOT_OPTION("dom0_nodes", parse_dom0_nodes);

static unsigned long frames_or(const struct amount *amount, unsigned long available,
                               unsigned long if_not_given)
{
    unsigned long frames = FRAMES(amount->bytes) + available * amount->percent / 100;

    if (amount->all_but)
        return available - MIN(frames, available);
    return amount->bytes || amount->percent ? frames : if_not_given;
}

struct dom0_size dom0_choose_size(unsigned long available)
{
    unsigned long usual = available - MIN(available / 16, DEFAULT_RESERVE);
    unsigned long spare = available - MIN(available / 16, LEAST_RESERVE);
    struct dom0_size size;

    size.max_pages = MIN(frames_or(&most, available, UNLIMITED_PAGES), UNLIMITED_PAGES);
    size.wanted = MAX(frames_or(&initial, available, usual), frames_or(&least, available, 0));
    size.wanted = MIN(size.wanted, size.max_pages);
    size.pages = MIN(size.wanted, spare);
    return size;
}

bool dom0_mem_has_bare_number(void)
{
    return initial.bare_number || most.bare_number;
}

unsigned long dom0_choose_vcpus(unsigned int cpus)
{
    return MIN(MAX(cpus, least_vcpus), most_vcpus);
}

node_set_t dom0_choose_nodes(void)
{
    node_set_t chosen = 0;

    for (unsigned int i = 0; i < proximity_domain_count; i++) {
        unsigned int node = node_of_proximity_domain(&nodes, proximity_domains[i]);

        if (node == NO_NODE)
            log_at(LOG_WARNING, "dom0_nodes= names proximity domain %lu, which is not a node here",
                   proximity_domains[i]);
        else
            chosen |= BIT(node);
    }
    return chosen;
}

bool dom0_nodes_are_strict(void)
{
    return strict_nodes;
}

bool dom0_vcpus_are_pinned(void)
{
    return pinned;
}
