/* The splitting of the command line into options, and of a value into the items of a list. */
#include "option_sources.h"

#define LONGEST (COMMAND_LINE_SIZE + 1)

/*@ requires valid_read_string(word) && strlen(word) < OPTION_SIZE; assigns \nothing; */
static void apply_word(const char *word);

static bool parse_any_item(const char *item, void *context)
{
    return parse_anything(item);
}

static void parse_line(size_t length)
{
    const char *line = any_text(length);

    command_line_parse(line);
    parse_list(line, parse_any_item, NULL);
}

static void prove(void)
{
    for_sizes(0, LONGEST, parse_line);
}
