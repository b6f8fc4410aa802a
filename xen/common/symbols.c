/* Looks addresses up in the table that the build writes into the linked image. */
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
