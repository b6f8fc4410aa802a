/*
 * Emulates the instructions that fault because a guest kernel runs in ring 3. Each instruction is
 * copied once, so another vCPU cannot change it between its check and its effect.
 */
#include "arch/x86/mm/mm.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/pv/emulate/emulate.h"
#include "common/sched/sched.h"
#include "lib/string.h"

#define DESCRIPTOR_READ_WRITE  BIT(41) /* readable code, or writable data */
#define DESCRIPTOR_EXPAND_DOWN BIT(42)
#define DESCRIPTOR_CODE        BIT(43)
#define DESCRIPTOR_NOT_SYSTEM  BIT(44)
#define DESCRIPTOR_IS_PRESENT  BIT(47)
#define DESCRIPTOR_64_BIT      BIT(53)
#define DESCRIPTOR_32_BIT      BIT(54)
#define DESCRIPTOR_IN_PAGES    BIT(55)

#define RDMSR_BYTES 0x320f

/* `ud2; .ascii "xen"; cpuid`: the ABI's way to the policy where CPUID itself does not fault. */
static const uint8_t forced_cpuid[] = { 0x0f, 0x0b, 'x', 'e', 'n', 0x0f, 0xa2 };

/* The bytes at the guest's RIP, as far as they are fetched. */
struct code {
    uint8_t bytes[MAX_INSTRUCTION_BYTES];
    size_t count;
    size_t limit; /* bytes up to the end of the segment, at most the array's size */
    gva_t address;
    unsigned int bits;
    struct guest_fault fault;
};

bool read_segment(struct vcpu *v, uint16_t selector, struct segment *segment)
{
    uint64_t raw;
    unsigned long limit;
    bool is_code;

    if (selector < 4 || !pv_read_descriptor(v, selector, &raw) || !(raw & DESCRIPTOR_IS_PRESENT) ||
        !(raw & DESCRIPTOR_NOT_SYSTEM))
        return false;

    is_code = raw & DESCRIPTOR_CODE;
    limit = (raw & 0xffff) | (raw >> 32 & 0xf0000);
    if (raw & DESCRIPTOR_IN_PAGES)
        limit = limit << PAGE_SHIFT | (PAGE_SIZE - 1);

    *segment = (struct segment){
        .base = (raw >> 16 & 0xffffff) | (raw >> 32 & 0xff000000),
        .last = limit,
        .code_bits = raw & DESCRIPTOR_32_BIT ? 32 : 16,
        .readable = !is_code || (raw & DESCRIPTOR_READ_WRITE),
        .writable = !is_code && (raw & DESCRIPTOR_READ_WRITE),
    };
    if (is_code && (raw & DESCRIPTOR_64_BIT))
        segment->code_bits = 64;
    if (!is_code && (raw & DESCRIPTOR_EXPAND_DOWN)) {
        segment->first = limit + 1;
        segment->last = raw & DESCRIPTOR_32_BIT ? UINT32_MAX : UINT16_MAX;
    }
    return true;
}

static bool locate_code(struct vcpu *v, struct code *code)
{
    const struct cpu_regs *regs = &v->pv->regs;
    struct segment segment = { .code_bits = 64 };

    if ((uint16_t)regs->cs != FLAT_RING3_CS64 && !read_segment(v, regs->cs, &segment))
        return false;

    code->bits = segment.code_bits;
    code->count = 0;
    code->limit = MAX_INSTRUCTION_BYTES;
    code->address = regs->rip;
    if (code->bits == 64)
        return true;

    if (regs->rip > segment.last)
        return false;
    code->limit = MIN(code->limit, segment.last - regs->rip + 1);
    code->address = (uint32_t)(segment.base + regs->rip);
    return true;
}

/* Fetches up to the end of a page, since the next need not be mapped. */
static enum outcome fetch_more(struct vcpu *v, struct code *code)
{
    gva_t address = code->address + code->count;
    size_t count = MIN(code->limit - code->count, PAGE_SIZE - PAGE_OFFSET(address));

    if (code->bits != 64)
        address = (uint32_t)address;
    if (!count || !is_canonical(address))
        return OUTCOME_REFUSED;
    if (!guest_fetch(v, pv_mode(v), code->bytes + code->count, address, count, &code->fault))
        return OUTCOME_STAY;
    code->count += count;
    return OUTCOME_DONE;
}

static unsigned long *general_register(struct cpu_regs *regs, unsigned int number)
{
#define AT(name) offsetof(struct cpu_regs, name)
    static const uint8_t offsets[16] = {
        AT(rax), AT(rcx), AT(rdx), AT(rbx), AT(rsp), AT(rbp), AT(rsi), AT(rdi),
        AT(r8),  AT(r9),  AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15),
    };
#undef AT

    return (unsigned long *)((char *)regs + offsets[number % 16]);
}

static uint64_t get_edx_eax(const struct cpu_regs *regs)
{
    return regs->rdx << 32 | (uint32_t)regs->rax;
}

static void set_edx_eax(struct cpu_regs *regs, uint64_t value)
{
    regs->rax = (uint32_t)value;
    regs->rdx = value >> 32;
}

static enum outcome done_if(bool accepted)
{
    return accepted ? OUTCOME_DONE : OUTCOME_REFUSED;
}

static enum outcome raise_invalid_opcode(struct vcpu *v)
{
    pv_inject(v, VECTOR_UD, 0);
    return OUTCOME_STAY;
}

static enum outcome emulate_cpuid(struct vcpu *v)
{
    struct cpu_regs *regs = &v->pv->regs;
    struct cpuid_leaf leaf;

    if (pv_mode(v) == MODE_USER && v->pv->msrs->user_cpuid_faults)
        return OUTCOME_REFUSED;

    leaf = guest_cpuid(v, regs->rax, regs->rcx);
    regs->rax = leaf.a;
    regs->rbx = leaf.b;
    regs->rcx = leaf.c;
    regs->rdx = leaf.d;
    return OUTCOME_DONE;
}

static enum outcome emulate_rdtsc(struct vcpu *v, bool with_aux)
{
    if (pv_mode(v) == MODE_USER && (v->pv->cr4 & CR4_TSD))
        return OUTCOME_REFUSED;

    set_edx_eax(&v->pv->regs, pvclock_guest_tsc(v->domain));
    if (with_aux)
        v->pv->regs.rcx = v->pv->msrs->tsc_aux;
    return OUTCOME_DONE;
}

static bool read_control(struct vcpu *v, unsigned int number, unsigned long *value)
{
    switch (number) {
    case 0:
        *value = guest_cr0(v);
        return true;
    case 2:
        *value = READ_ONCE(v->info->arch.cr2);
        return true;
    case 3:
        *value = mm_root(v, MODE_KERNEL) << PAGE_SHIFT;
        return true;
    case 4:
        *value = v->pv->cr4;
        return true;
    default:
        return false;
    }
}

static enum outcome write_control(struct vcpu *v, unsigned int number, unsigned long value)
{
    int error;

    switch (number) {
    case 0:
        if ((value ^ guest_cr0(v)) & ~(unsigned long)CR0_TS)
            return OUTCOME_REFUSED;
        fpu_set_trapped(v, value & CR0_TS);
        return OUTCOME_DONE;
    case 2:
        WRITE_ONCE(v->info->arch.cr2, value);
        return OUTCOME_DONE;
    case 3:
        error = mm_set_root(v, MODE_KERNEL, value >> PAGE_SHIFT);
        return error == -XEN_ERESTART ? OUTCOME_STAY : done_if(!error);
    case 4:
        guest_set_cr4(v, value);
        return OUTCOME_DONE;
    default:
        return OUTCOME_REFUSED;
    }
}

static enum outcome debug_move_outcome(struct vcpu *v, int error)
{
    return error == -XEN_ENODEV ? raise_invalid_opcode(v) : done_if(!error);
}

/* Blocking unmasks events, so a vCPU that has them masked only gives up its turn. */
static void halt(struct vcpu *v)
{
    if (READ_ONCE(v->info->evtchn_upcall_mask))
        vcpu_yield(v);
    else
        vcpu_block(v);
}

static enum outcome emulate_for_kernel(struct vcpu *v, const struct instruction *instruction)
{
    struct cpu_regs *regs = &v->pv->regs;
    unsigned long *operand = general_register(regs, instruction->general_register);
    unsigned int special = instruction->special_register;
    uint64_t value;

    switch (instruction->operation) {
    case OP_RDMSR:
        if (!guest_read_msr(v, regs->rcx, &value))
            return OUTCOME_REFUSED;
        set_edx_eax(regs, value);
        return OUTCOME_DONE;
    case OP_WRMSR:
        return done_if(guest_write_msr(v, regs->rcx, get_edx_eax(regs)));
    case OP_READ_CR:
        return done_if(read_control(v, special, operand));
    case OP_WRITE_CR:
        return write_control(v, special, *operand);
    case OP_READ_DR:
        return debug_move_outcome(v, debug_read(v, special, operand));
    case OP_WRITE_DR:
        return debug_move_outcome(v, debug_write(v, special, *operand));
    case OP_CLTS:
        fpu_set_trapped(v, false);
        return OUTCOME_DONE;
    case OP_XSETBV:
        if (!(v->pv->cr4 & CR4_OSXSAVE))
            return raise_invalid_opcode(v);
        return done_if((uint32_t)regs->rcx == 0 && fpu_set_xcr0(v, get_edx_eax(regs)));
    case OP_WBINVD:
        /* Only a domain with devices can tell, and the others must not stall the machine. */
        if (v->domain->owns_hardware)
            hw_flush_caches();
        return OUTCOME_DONE;
    case OP_HLT:
        halt(v);
        return OUTCOME_DONE;
    default:
        return OUTCOME_REFUSED;
    }
}

static enum outcome emulate(struct vcpu *v, const struct instruction *instruction,
                            unsigned int code_bits)
{
    switch (instruction->operation) {
    case OP_IN:
    case OP_OUT:
    case OP_IN_STRING:
    case OP_OUT_STRING:
        return emulate_port_io(v, instruction, code_bits);
    case OP_CLI:
    case OP_STI:
        /* They leave the upcall mask alone, because the POPF that undoes a CLI does not trap. */
        return done_if(iopl_allows(v));
    case OP_CPUID:
        return emulate_cpuid(v);
    case OP_RDTSC:
    case OP_RDTSCP:
        return emulate_rdtsc(v, instruction->operation == OP_RDTSCP);
    default:
        return pv_mode(v) == MODE_KERNEL ? emulate_for_kernel(v, instruction) : OUTCOME_REFUSED;
    }
}

static NOINLINE bool decode_and_emulate(struct vcpu *v)
{
    struct instruction instruction;
    enum outcome outcome;
    struct code code;

    if (!locate_code(v, &code))
        return false;
    do {
        outcome = fetch_more(v, &code);
        if (outcome == OUTCOME_STAY)
            pv_inject_page_fault(v, code.fault.address, code.fault.error_code);
        if (outcome != OUTCOME_DONE)
            return outcome == OUTCOME_STAY;
        instruction = decode_instruction(code.bytes, code.count, code.bits);
    } while (instruction.operation == OP_TRUNCATED);

    outcome = emulate(v, &instruction, code.bits);
    if (outcome == OUTCOME_DONE)
        pv_retire(v, instruction.length);
    return outcome != OUTCOME_REFUSED;
}

/* Linux reads the user's GS base at every process switch. The registers are tested first. */
static bool is_read_of_user_gs_base(struct vcpu *v)
{
    const struct cpu_regs *regs = &v->pv->regs;
    struct guest_fault fault;
    const void *code;
    uint16_t bytes;

    if ((uint32_t)regs->rcx != MSR_SHADOW_GS_BASE || (uint16_t)regs->cs != FLAT_RING3_CS64 ||
        pv_mode(v) != MODE_KERNEL || PAGE_OFFSET(regs->rip) > PAGE_SIZE - sizeof(bytes))
        return false;

    code = guest_translate(v, MODE_KERNEL, regs->rip, FAULT_FETCH, &fault);
    if (!code)
        return false;
    memcpy(&bytes, code, sizeof(bytes));
    return bytes == RDMSR_BYTES;
}

bool pv_emulate_privileged(struct vcpu *v)
{
    if (!is_read_of_user_gs_base(v))
        return decode_and_emulate(v);

    set_edx_eax(&v->pv->regs, pv_read_base(v, GS_USER_BASE));
    pv_retire(v, 2);
    return true;
}

bool pv_emulate_invalid_opcode(struct vcpu *v)
{
    struct code code;

    if (!locate_code(v, &code))
        return false;

    /* A plain UD2 may end its mapping, so a fetch that fails leaves the #UD standing. */
    while (code.count < sizeof(forced_cpuid))
        if (fetch_more(v, &code) != OUTCOME_DONE)
            return false;
    if (memcmp(code.bytes, forced_cpuid, sizeof(forced_cpuid)) != 0)
        return false;

    if (emulate_cpuid(v) == OUTCOME_DONE) {
        pv_retire(v, sizeof(forced_cpuid));
    } else {
        /* The fault is the CPUID's, after the five bytes of the prefix. */
        v->pv->regs.rip += sizeof(forced_cpuid) - 2;
        pv_inject(v, VECTOR_GP, 0);
    }
    return true;
}
