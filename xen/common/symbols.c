/* Looks addresses up in the tables that the build writes into the linked image. */
#include "common/symbols.h"
#include "lib/types.h"

/* The layout that boot/symbol-table.awk writes. */
extern const struct {
    unsigned long base;
    uint32_t count;
    struct {
        uint32_t start; /* from the base */
        uint32_t size;
        uint32_t name; /* from the table's own address */
    } functions[];
} symbol_table;

/* The layout that boot/unwind_table.py writes. A row holds until the next one starts. */
extern const struct {
    unsigned long count;
    struct {
        uint32_t start; /* from the symbol table's base */
        struct frame_rule rule;
    } rows[];
} unwind_table;

const char *symbol_name(unsigned long address, unsigned long *offset)
{
    for (uint32_t i = 0; i < symbol_table.count; i++) {
        unsigned long distance = address - symbol_table.base - symbol_table.functions[i].start;

        if (distance < symbol_table.functions[i].size) {
            *offset = distance;
            return (const char *)&symbol_table + symbol_table.functions[i].name;
        }
    }
    return NULL;
}

struct frame_rule symbol_frame_rule(unsigned long address)
{
    struct frame_rule rule = { .base = FRAME_UNKNOWN };

    /* The last row is an unknown one, so it serves for all addresses outside the image. */
    for (unsigned long i = 0; i < unwind_table.count; i++) {
        if (unwind_table.rows[i].start > address - symbol_table.base)
            break;
        rule = unwind_table.rows[i].rule;
    }
    return rule;
}
