/*
 * Chooses the defences against speculation from the CPU and `spec-ctrl=`, and applies those that
 * belong to a context switch. SPEC_CTRL holds the last vCPU's value and the forced bits, in the
 * hypervisor too: its own indirect branches are retpolines, so no entry or exit writes an MSR.
 */
#include "arch/x86/cpu/defences.h"
#include "arch/x86/cpu/weaknesses.h"
#include "arch/x86/hw/predictors.h"
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/xpti/policy.h"
#include "common/console/console.h"
#include "common/cpu.h"
#include "lib/options.h"
#include "lib/string.h"

#define TSX_ABORT_AND_HIDE 0x3

struct speculation speculation;

static struct {
    enum choice verw, rsb, ibpb, ibrs, ssbd, bhi_dis_s, gds_mit, guest_controls;
} chosen;

static const struct {
    const char *name;
    enum choice *choice;
} switches[] = {
    { "verw", &chosen.verw },
    { "md-clear", &chosen.verw },
    { "rsb", &chosen.rsb },
    { "ibpb", &chosen.ibpb },
    { "ibrs", &chosen.ibrs },
    { "ssbd", &chosen.ssbd },
    { "bhi-dis-s", &chosen.bhi_dis_s },
    { "msr-sc", &chosen.guest_controls },
    { "gds-mit", &chosen.gds_mit },
};

/* Xen's other switches. An existing GRUB line may have them. */
static const char *const unused_switches[] = {
    "hvm",         "bti-thunk", "bhb-seq",       "bhb-entry",   "ibpb-entry",
    "ibpb-alt",    "eager-fpu", "l1d-flush",     "psfd",        "srb-lock",
    "unpriv-mmio", "div-scrub", "branch-harden", "lock-harden", "bp-spec-reduce",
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
    chosen.verw = chosen.rsb = chosen.ibpb = CHOICE_OFF;
    chosen.ibrs = chosen.ssbd = chosen.bhi_dis_s = chosen.gds_mit = CHOICE_OFF;
}

static bool parse_spec_ctrl_item(const char *item, UNUSED void *context)
{
    bool on;

    /* As in Xen, these two can only turn defences off. */
    if (parse_boolean(item, &on) && !on) {
        turn_off_own_defences();
        chosen.guest_controls = CHOICE_OFF;
        cpu_features.mitigations_off = true;
        return true;
    }
    if (parse_named_boolean(item, "xen", &on) && !on) {
        turn_off_own_defences();
        return true;
    }
    if (parse_named_boolean(item, "pv", &on)) {
        chosen.verw = chosen.rsb = chosen.guest_controls = on ? CHOICE_ON : CHOICE_OFF;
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

static bool is_on(enum choice choice, bool by_default)
{
    return choice == CHOICE_DEFAULT ? by_default : choice == CHOICE_ON;
}

static uint32_t read_microcode_revision(void)
{
    uint64_t value;

    if (cpu_features.vendor == VENDOR_AMD)
        return hw_try_read_msr(MSR_MICROCODE_REVISION, &value) ? (uint32_t)value : 0;

    /* On Intel, CPUID fills the MSR in. */
    hw_try_write_msr(MSR_MICROCODE_REVISION, 0);
    hw_cpuid(1, 0);
    return hw_try_read_msr(MSR_MICROCODE_REVISION, &value) ? value >> 32 : 0;
}

static bool has_control_msr(void)
{
    return host_has(IBRSB) || host_has(IBRS) || host_has(AMD_SSBD);
}

static uint32_t choose_forced_control(void)
{
    uint32_t control = 0;

    /* Only the enhanced IBRS works without a write at every entry. */
    if (host_has(EIBRS) && is_on(chosen.ibrs, true))
        control |= SPEC_CTRL_IBRS | (host_has(RRSBA_CTRL) ? SPEC_CTRL_RRSBA_DIS_S : 0);
    else if (chosen.ibrs == CHOICE_ON)
        log_at(LOG_WARNING, "spec-ctrl=ibrs is not honoured: this CPU has no enhanced IBRS");

    if (host_has(BHI_CTRL) && is_on(chosen.bhi_dis_s, !host_has(BHI_NO)))
        control |= SPEC_CTRL_BHI_DIS_S;
    if ((host_has(SSBD) || host_has(AMD_SSBD)) && is_on(chosen.ssbd, false))
        control |= SPEC_CTRL_SSBD;
    return has_control_msr() ? control : 0;
}

void speculation_init(void)
{
    cpu_policy_read_host();

    /* Hiding TSX from CPUID does not stop a guest from using it. */
    speculation.tsx_disabled = host_has(TSX_CTRL) && !host_has(TAA_NO) &&
                               !cpu_features.mitigations_off &&
                               hw_try_write_msr(MSR_TSX_CONTROL, TSX_ABORT_AND_HIDE);
    if (speculation.tsx_disabled)
        cpu_policy_read_host();

    speculation.microcode = read_microcode_revision();
    speculation.guest_controls = is_on(chosen.guest_controls, true);
    speculation.barrier_on_switch = (host_has(IBRSB) || host_has(IBPB)) && is_on(chosen.ibpb, true);
    speculation.refill_on_switch = is_on(chosen.rsb, true);
    /* Xen's default, which keeps guests movable between the two. */
    speculation.avx_withheld =
        gds_lacks_microcode() && is_on(chosen.gds_mit, cpu_features.virtualised);
    speculation.forced_control = choose_forced_control();
    cpu_features.clear_buffers = is_on(chosen.verw, verw_closes_a_leak());
}

void speculation_init_cpu(void)
{
    this_cpu()->spec_ctrl = speculation.forced_control;
    if (has_control_msr())
        hw_try_write_msr(MSR_SPEC_CTRL, speculation.forced_control);
    if (speculation.tsx_disabled)
        hw_try_write_msr(MSR_TSX_CONTROL, TSX_ABORT_AND_HIDE);
}

/*
 * Two vCPUs of one domain are kept apart too: they run different processes, and the guest's own
 * barrier at a process switch reaches only the CPU that it was on.
 */
void speculation_switch_to(uint64_t *owner)
{
    static uint64_t owners_so_far;
    uint64_t *last_owner = &this_cpu()->predictor_owner;

    if (unlikely(!*owner))
        *owner = __atomic_add_fetch(&owners_so_far, 1, __ATOMIC_RELAXED);
    if (*owner == *last_owner)
        return;

    *last_owner = *owner;
    if (speculation.barrier_on_switch)
        hw_write_msr(MSR_PRED_CMD, PRED_CMD_IBPB);
    if (speculation.refill_on_switch)
        hw_refill_return_stack();
}

void speculation_load_control(uint32_t guest_value)
{
    uint32_t *control = &this_cpu()->spec_ctrl;
    uint32_t wanted = guest_value | speculation.forced_control;

    if (*control != wanted) {
        *control = wanted;
        hw_try_write_msr(MSR_SPEC_CTRL, wanted);
    }
}
