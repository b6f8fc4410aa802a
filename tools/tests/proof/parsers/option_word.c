/* Each word that option_line.c may pass on. */
#include "option_sources.h"

static void apply_any_word(size_t length)
{
    apply_word(any_text(length));
}

static void prove(void)
{
    for_sizes(0, OPTION_SIZE - 1, apply_any_word);
}
