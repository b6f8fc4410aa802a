/*
 * Power management as on Intel's CPUs: MWAIT with its hints, an APIC timer
 * that may stop in deep states, P-states and HWP.  Nothing runs faster or
 * slower for it; the log shows what software has asked for.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "cpu.h"
#include "exec/exec-all.h"
#include "hw/i386/apic_internal.h"
#include "tcg/helper-tcg.h"
#include "internal.h"

#define MSR_MPERF 0xe7
#define MSR_APERF 0xe8
#define MSR_PERF_CONTROL 0x199
#define MSR_HWP_ENABLE 0x770
#define MSR_HWP_CAPABILITIES 0x771
#define MSR_HWP_REQUEST 0x774

#define LEAF_5_ECX_BREAKS_WHEN_MASKED 3
#define LEAF_5_EDX_SUBSTATES 0x1120 /* two of C1, one of C2 and one of C3 */
#define LEAF_6_EAX_TURBO (1U << 1)
#define LEAF_6_EAX_HWP_WITH_PREFERENCE (1U << 7 | 1U << 10)
#define LEAF_6_ECX_APERF 1U

/* Ratios: the lowest, the most efficient, the guaranteed and the highest. */
#define BASE_RATIO 24
#define HWP_CAPABILITIES (8 << 24 | 12 << 16 | BASE_RATIO << 8 | 36)

#define FIRST_DEEP_HINT 0x10
#define MWAIT_BREAK_WHEN_MASKED 1
#define MWAIT_LENGTH 3

typedef struct Power {
    uint64_t perf_control, hwp_enable, hwp_request;
    uint64_t aperf, mperf;
    int64_t counted_until;
    vaddr waits_at;           /* the address of an unfinished MWAIT, or 0 */
    int64_t timer_stopped_at; /* or 0 */
    bool hint_seen[256];
} Power;

static Power all_power[MOST_CPUS];
static bool (*qemu_has_work)(CPUState *cs);

static Power *power_of(CPUX86State *env)
{
    return &all_power[env_cpu(env)->cpu_index];
}

static void log_request(CPUX86State *env, const char *name, uint64_t value)
{
    if (tlbcpu_options.log) {
        fprintf(tlbcpu_options.log,
                "{\"type\":\"power\",\"cpu\":%d,\"%s\":%" PRIu64 "}\n",
                env_cpu(env)->cpu_index, name, value);
        fflush(tlbcpu_options.log);
    }
}

/* Unlike HLT, this MWAIT ends for an interrupt that is masked. */
static bool has_work(CPUState *cs)
{
    CPUX86State *env = cs->env_ptr;

    return qemu_has_work(cs) || (power_of(env)->waits_at == env->eip &&
                                 (cs->interrupt_request & CPU_INTERRUPT_HARD));
}

void power_reset(void *unused)
{
    CPUClass *class = CPU_GET_CLASS(first_cpu);

    memset(all_power, 0, sizeof(all_power));
    if (class->has_work != has_work) {
        qemu_has_work = class->has_work;
        class->has_work = has_work;
    }
}

void power_cpuid(CPUX86State *env, uint32_t leaf)
{
    if (leaf == 1) {
        env->regs[R_ECX] |= CPUID_EXT_MONITOR | CPUID_EXT_EST;
    } else if (leaf == 5) {
        env->regs[R_ECX] = LEAF_5_ECX_BREAKS_WHEN_MASKED;
        env->regs[R_EDX] = LEAF_5_EDX_SUBSTATES;
    } else if (leaf == 6) {
        env->regs[R_EAX] = LEAF_6_EAX_TURBO |
                           (tlbcpu_options.timer_stops ? 0 : CPUID_6_EAX_ARAT) |
                           (tlbcpu_options.hwp ? LEAF_6_EAX_HWP_WITH_PREFERENCE : 0);
        env->regs[R_ECX] = LEAF_6_ECX_APERF;
    } else if (leaf == 0x80000007) {
        env->regs[R_EDX] |= CPUID_APM_INVTSC;
    }
}

/* Under HWP the CPU always chooses the most that it may. */
static void count_cycles(Power *power)
{
    int64_t now = qemu_clock_get_us(QEMU_CLOCK_VIRTUAL);
    uint64_t request = power->hwp_enable ? power->hwp_request : power->perf_control;

    power->mperf += (now - power->counted_until) * BASE_RATIO;
    power->aperf += (now - power->counted_until) * (extract64(request, 8, 8) ?: BASE_RATIO);
    power->counted_until = now;
}

static void require(CPUX86State *env, bool condition)
{
    if (!condition) {
        raise_exception_err(env, EXCP0D_GPF, 0);
    }
}

void power_rdmsr(CPUX86State *env, uint32_t msr, uint64_t *value)
{
    Power *power = power_of(env);

    switch (msr) {
    case MSR_MPERF:
    case MSR_APERF:
        count_cycles(power);
        *value = msr == MSR_MPERF ? power->mperf : power->aperf;
        break;
    case MSR_PERF_CONTROL:
        *value = power->perf_control;
        break;
    case MSR_HWP_ENABLE:
        require(env, tlbcpu_options.hwp);
        *value = power->hwp_enable;
        break;
    case MSR_HWP_CAPABILITIES:
    case MSR_HWP_REQUEST:
        require(env, power->hwp_enable);
        *value = msr == MSR_HWP_REQUEST ? power->hwp_request : HWP_CAPABILITIES;
        break;
    }
}

void power_wrmsr(CPUX86State *env, uint32_t msr, uint64_t value)
{
    Power *power = power_of(env);

    switch (msr) {
    case MSR_PERF_CONTROL:
        count_cycles(power);
        power->perf_control = value;
        log_request(env, "perf_control", value);
        break;
    case MSR_HWP_ENABLE:
        require(env, tlbcpu_options.hwp && value <= 1);
        power->hwp_enable |= value;
        break;
    case MSR_HWP_REQUEST:
        require(env, power->hwp_enable && value <= UINT32_MAX);
        count_cycles(power);
        power->hwp_request = value;
        log_request(env, "hwp_request", value);
        break;
    }
}

/* The count stands still meanwhile, so the interrupt comes that much later. */
static void set_timer_stopped(CPUX86State *env, bool stopped)
{
    APICCommonState *apic = APIC_COMMON(env_archcpu(env)->apic_state);
    Power *power = power_of(env);
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);

    qemu_mutex_lock_iothread();
    if (stopped && timer_pending(apic->timer)) {
        timer_del(apic->timer);
        power->timer_stopped_at = now;
    } else if (!stopped && power->timer_stopped_at) {
        apic->initial_count_load_time += now - power->timer_stopped_at;
        apic->next_time += now - power->timer_stopped_at;
        timer_mod(apic->timer, apic->next_time);
        power->timer_stopped_at = 0;
    }
    qemu_mutex_unlock_iothread();
}

/* The CPU halts at the instruction, and runs it again to finish it.  No store wakes it. */
void power_mwait(CPUX86State *env)
{
    CPUState *cs = env_cpu(env);
    Power *power = power_of(env);
    uint8_t hint = env->regs[R_EAX];

    require(env, (uint32_t)env->regs[R_ECX] == MWAIT_BREAK_WHEN_MASKED);
    if (cs->interrupt_request & CPU_INTERRUPT_HARD) {
        set_timer_stopped(env, false);
        power->waits_at = 0;
        env->eip += MWAIT_LENGTH;
        cpu_loop_exit(cs);
    }
    if (!power->hint_seen[hint]) {
        power->hint_seen[hint] = true;
        log_request(env, "mwait", hint);
    }
    set_timer_stopped(env, tlbcpu_options.timer_stops && hint >= FIRST_DEEP_HINT);
    power->waits_at = env->eip;
    cs->halted = 1;
    cs->exception_index = EXCP_HLT;
    cpu_loop_exit(cs);
}
