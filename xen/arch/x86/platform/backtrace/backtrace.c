/*
 * Walks from frame to frame by the rules that the build took from the compiler, so no frame pointer
 * is needed, and no return address of a finished call is mistaken for a live one. The entry code
 * has no rules, and ends every chain. The stack may be corrupt, so each read of it is checked.
 */
#include "arch/x86/platform/backtrace/backtrace.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/console/console.h"
#include "common/symbols.h"

#define MAX_DEPTH 24
#define WORD      sizeof(unsigned long)

static bool is_on_stack(unsigned long address, const struct stack_top *top)
{
    unsigned long end = (unsigned long)top;
    unsigned long guard_end = end + STACK_TOP_SIZE - CPU_AREA_SIZE + PAGE_SIZE;

    return address % WORD == 0 && guard_end <= address && address < end;
}

/* The boot and the firmware's calls run on other stacks than the CPU's own. */
static bool read_stack(unsigned int cpu, unsigned long address, unsigned long *value)
{
    if (!is_on_stack(address, space_stack_top(cpu)) && !is_on_stack(address, hw_stack_top()))
        return false;
    *value = *(const unsigned long *)address;
    return true;
}

static bool step_to_caller(unsigned int cpu, struct frame_rule rule, struct code_place *place)
{
    unsigned long end = (rule.base == FRAME_FROM_RBP ? place->rbp : place->rsp) + rule.offset;

    if (rule.base == FRAME_UNKNOWN || end <= place->rsp)
        return false;
    place->rsp = end;
    return read_stack(cpu, end - WORD, &place->rip) &&
           (!rule.rbp_slot || read_stack(cpu, end - rule.rbp_slot * WORD, &place->rbp));
}

void backtrace_print(unsigned int cpu, struct code_place place)
{
    static const struct frame_rule just_called = { .base = FRAME_FROM_RSP, .offset = WORD };

    printk("Call trace:");
    for (unsigned int depth = 0; depth < MAX_DEPTH; depth++) {
        /* A call may be its function's last instruction, so look at the byte before its end. */
        unsigned long inside = depth ? place.rip - 1 : place.rip, offset = 0;
        const char *name = symbol_name(inside, &offset);
        bool called_null = depth == 0 && place.rip == 0;

        if (name)
            printk("   [<%016lx>] %s+%#lx", place.rip, name, offset + (place.rip - inside));
        else
            printk("   [<%016lx>] ?", place.rip);
        if (!step_to_caller(cpu, called_null ? just_called : symbol_frame_rule(inside), &place))
            return;
    }
    printk("   ...");
}
