/* The walk from frame to frame, on stacks that the test lays out. */
#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/backtrace/backtrace.h"
#include "common/symbols.h"
#include "machine/machine.h"
#include "test.h"

#include <stdlib.h>
#include <string.h>

#define FUNCTION_SIZE 0x100
#define WORDS         ((CPU_AREA_SIZE - PAGE_SIZE - STACK_TOP_SIZE) / 8)

enum {
    LEAF = 1,
    SAVES_RBP,
    HAS_FRAME_POINTER,
    RETURNED,
    ENTRY,
    FUNCTIONS
};

#define IN(function) ((function) * FUNCTION_SIZE + 0x10UL)

static const struct {
    const char *name;
    struct frame_rule rule;
} functions[FUNCTIONS] = {
    [LEAF] = { "leaf", { 24, FRAME_FROM_RSP, 0 } },
    [SAVES_RBP] = { "saves_rbp", { 16, FRAME_FROM_RSP, 2 } },
    [HAS_FRAME_POINTER] = { "has_frame_pointer", { 16, FRAME_FROM_RBP, 2 } },
    [RETURNED] = { "returned", { 8, FRAME_FROM_RSP, 0 } },
    [ENTRY] = { "entry", { 0, FRAME_UNKNOWN, 0 } },
};

/* The sanitizer stands in for the guard page, and for all else that is not the stack. */
static unsigned long stack[WORDS];

WRAP(struct stack_top *, space_stack_top, unsigned int cpu UNUSED)
{
    return (struct stack_top *)&stack[WORDS];
}

WRAP(const char *, symbol_name, unsigned long address, unsigned long *offset)
{
    *offset = address % FUNCTION_SIZE;
    return address / FUNCTION_SIZE < FUNCTIONS ? functions[address / FUNCTION_SIZE].name : NULL;
}

WRAP(struct frame_rule, symbol_frame_rule, unsigned long address)
{
    return functions[address / FUNCTION_SIZE < FUNCTIONS ? address / FUNCTION_SIZE : 0].rule;
}

static unsigned long at(long index)
{
    return (unsigned long)stack + index * 8;
}

TEST(the_chain_has_live_calls_alone)
{
    for (size_t i = 0; i < WORDS; i++)
        stack[i] = IN(RETURNED);
    stack[2] = IN(SAVES_RBP);
    stack[3] = at(50);
    stack[4] = (HAS_FRAME_POINTER + 1) * FUNCTION_SIZE; /* the call was its last instruction */
    stack[51] = IN(ENTRY);
    backtrace_print(0, (struct code_place){ IN(LEAF), at(0), 0 });
    CHECK_STR(log_text(), "(XEN) Call trace:\n"
                          "(XEN)    [<0000000000000110>] leaf+0x10\n"
                          "(XEN)    [<0000000000000210>] saves_rbp+0x10\n"
                          "(XEN)    [<0000000000000400>] has_frame_pointer+0x100\n"
                          "(XEN)    [<0000000000000510>] entry+0x10\n");
}

TEST(a_call_of_null_shows_its_caller)
{
    stack[0] = IN(ENTRY);
    backtrace_print(0, (struct code_place){ 0, at(0), 0 });
    CHECK(logged("entry+0x10"));
}

TEST(a_corrupt_stack_is_never_left_and_never_loops)
{
    srandom(1);
    for (unsigned int round = 0; round < 300; round++) {
        for (size_t i = 0; i < WORDS; i++)
            stack[i] = random() % 2 ? IN(1 + random() % 4) : at(random() % (WORDS + 8) - 4);

        long start = round % 2 ? (long)round % 7 - 5 : (long)WORDS - round % 7;

        log_forget();
        backtrace_print(0, (struct code_place){ IN(1 + round % 3), at(start), at(start) });
        CHECK(logged("Call trace:") && strlen(log_text()) < 2000);
    }
}
