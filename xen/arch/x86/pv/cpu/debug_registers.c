/*
 * A vCPU's debug registers. They are in the CPU only while the loaded vCPU has a breakpoint
 * enabled; at all other times DR7 enables nothing. No breakpoint can watch the hypervisor's
 * addresses, an I/O port or the debug registers themselves. DR6 is never loaded: the CPU's only
 * collects new events.
 */
#include "arch/x86/pv/cpu/debug_registers.h"
#include "arch/x86/pv/fast_paths.h"
#include "arch/x86/pv/hypercall/hypercalls.h"

#define DR6_QUIET       0xffff0ff0UL
#define DR6_HITS        0x000fUL
#define DR6_SINGLE_STEP 0x4000UL
#define DR6_WRITABLE    0xe00fUL

#define DR7_QUIET          0x400UL
#define DR7_ENABLES        0x0ffUL
#define DR7_GENERAL_DETECT 0x2000UL
#define DR7_WRITABLE       0xffff03ffUL
#define DR7_KIND_PORT      2

const uint32_t debug_mask_msrs[BREAKPOINTS] = { MSR_AMD_DR0_MASK, MSR_AMD_DR1_MASK,
                                                MSR_AMD_DR2_MASK, MSR_AMD_DR3_MASK };

static bool is_enabled(unsigned long control, unsigned int breakpoint)
{
    return control >> (2 * breakpoint) & 3;
}

bool debug_has_breakpoints(const struct vcpu *v)
{
    return v->pv->debug->control & DR7_ENABLES;
}

void debug_init_cpu(void)
{
    hw_write_debug(7, DR7_QUIET);
    hw_write_debug(6, DR6_QUIET);
}

void debug_reset(struct vcpu *v)
{
    *v->pv->debug = (struct debug_state){ .status = DR6_QUIET, .control = DR7_QUIET };
}

void debug_save(struct vcpu *v)
{
    if (likely(!debug_has_breakpoints(v)))
        return;

    hw_write_debug(7, DR7_QUIET);
    for (unsigned int i = 0; i < BREAKPOINTS; i++)
        if (v->pv->debug->address_masks[i])
            hw_write_msr(debug_mask_msrs[i], 0);
}

void debug_load(struct vcpu *v)
{
    const struct debug_state *debug = v->pv->debug;

    if (likely(!debug_has_breakpoints(v)))
        return;

    for (unsigned int i = 0; i < BREAKPOINTS; i++) {
        hw_write_debug(i, debug->addresses[i]);
        if (debug->address_masks[i])
            hw_write_msr(debug_mask_msrs[i], debug->address_masks[i]);
    }
    hw_write_debug(6, DR6_QUIET);
    hw_write_debug(7, debug->control);
}

void debug_note_trap(struct vcpu *v)
{
    struct debug_state *debug = v->pv->debug;
    unsigned long events = hw_read_debug(6) & (DR6_HITS | DR6_SINGLE_STEP);

    hw_write_debug(6, DR6_QUIET);

    /* The CPU also reports matches of disabled breakpoints, which may be another vCPU's. */
    for (unsigned int i = 0; i < BREAKPOINTS; i++)
        if (!is_enabled(debug->control, i))
            events &= ~BIT(i);
    debug->status = (debug->status & ~DR6_HITS) | events;
}

void debug_note_single_step(struct vcpu *v)
{
    v->pv->debug->status = (v->pv->debug->status & ~DR6_HITS) | DR6_SINGLE_STEP;
}

/* `number` is 0 to 3, 6 or 7. */
static int check_value(unsigned int number, unsigned long value)
{
    if (number < BREAKPOINTS)
        return is_hypervisor_address(as_gva(value)) || !is_canonical(value) ? -XEN_EPERM : 0;
    if (value > UINT32_MAX)
        return -XEN_EINVAL;
    if (number == 6)
        return 0;

    if (value & DR7_GENERAL_DETECT)
        return -XEN_EPERM;
    for (unsigned int i = 0; i < BREAKPOINTS; i++)
        if (is_enabled(value, i) && (value >> (16 + 4 * i) & 3) == DR7_KIND_PORT)
            return -XEN_EPERM;
    return 0;
}

/* Like the CPU, this keeps the fixed bits of DR6 and DR7 whatever is written. */
static void store_value(struct debug_state *debug, unsigned int number, unsigned long value)
{
    if (number < BREAKPOINTS)
        debug->addresses[bounded_index(number, BREAKPOINTS)] = value;
    else if (number == 6)
        debug->status = (value & DR6_WRITABLE) | DR6_QUIET;
    else
        debug->control = (value & DR7_WRITABLE) | DR7_QUIET;
}

static unsigned long stored_value(const struct debug_state *debug, unsigned int number)
{
    if (number < BREAKPOINTS)
        return debug->addresses[bounded_index(number, BREAKPOINTS)];
    return number == 6 ? debug->status : debug->control;
}

/* DR4 and DR5 stand for DR6 and DR7, unless CR4.DE is set. */
static int resolve_number(const struct vcpu *v, unsigned long number)
{
    if (number == 4 || number == 5)
        return v->pv->cr4 & CR4_DE ? -XEN_ENODEV : (int)number + 2;
    return number <= 7 ? (int)number : -XEN_ENODEV;
}

int debug_read(const struct vcpu *v, unsigned long number, unsigned long *value)
{
    int resolved = resolve_number(v, number);

    if (resolved < 0)
        return resolved;
    *value = stored_value(v->pv->debug, resolved);
    return 0;
}

int debug_write(struct vcpu *v, unsigned long number, unsigned long value)
{
    bool had_breakpoints = debug_has_breakpoints(v);
    int resolved = resolve_number(v, number);
    int error = resolved < 0 ? resolved : check_value(resolved, value);

    if (error)
        return error;
    if (resolved == 6 || value == stored_value(v->pv->debug, resolved)) {
        store_value(v->pv->debug, resolved, value);
        return 0;
    }

    debug_save(v);
    store_value(v->pv->debug, resolved, value);
    debug_load(v);
    if (had_breakpoints != debug_has_breakpoints(v))
        pv_update_fast_paths(v);
    return 0;
}

long do_set_debugreg(struct vcpu *v, unsigned long *args)
{
    return debug_write(v, (unsigned int)args[0], args[1]);
}

long do_get_debugreg(struct vcpu *v, unsigned long *args)
{
    unsigned long value;
    int error = debug_read(v, (unsigned int)args[0], &value);

    return error ? error : (long)value;
}

static const uint8_t real_registers[] = { 0, 1, 2, 3, 6, 7 };

int debug_check_context(const struct vcpu_guest_context *context)
{
    for (size_t i = 0; i < ARRAY_SIZE(real_registers); i++)
        if (check_value(real_registers[i], context->debugreg[real_registers[i]]))
            return -XEN_EINVAL;
    return 0;
}

void debug_set_context(struct vcpu *v, const struct vcpu_guest_context *context)
{
    for (size_t i = 0; i < ARRAY_SIZE(real_registers); i++)
        store_value(v->pv->debug, real_registers[i], context->debugreg[real_registers[i]]);
    pv_update_fast_paths(v);
}

void debug_get_context(const struct vcpu *v, struct vcpu_guest_context *context)
{
    for (size_t i = 0; i < ARRAY_SIZE(real_registers); i++)
        context->debugreg[real_registers[i]] = stored_value(v->pv->debug, real_registers[i]);
}
