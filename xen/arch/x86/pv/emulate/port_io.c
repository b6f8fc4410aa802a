/*
 * Port I/O by guests. All of it traps, since the real IOPL is 0 and the TSS has no bitmap. This
 * file applies the guest's own rules; platform decides which ports the domain owns.
 */
#include "arch/x86/pv/emulate/port_io.h"
#include "arch/x86/hw/firmware/port_access.h"
#include "arch/x86/mm/mm.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/platform/ports.h"
#include "arch/x86/pv/deliver.h"
#include "arch/x86/pv/emulate/fetch.h"
#include "arch/x86/pv/emulate/operands.h"
#include "arch/x86/pv/segments.h"
#include "common/work.h"
#include "lib/string.h"

#define PORT_ACCESS_COST 3000

bool iopl_allows(const struct vcpu *v)
{
    /* The ABI puts the guest kernel in ring 1, unless it has asked for the CPU's own rule. */
    unsigned int kernel_ring = has_architectural_iopl(v) ? 0 : 1;

    return v->pv->iopl >= (pv_mode(v) == MODE_KERNEL ? kernel_ring : 3);
}

static bool bitmap_allows(struct vcpu *v, unsigned int port, unsigned int bytes)
{
    unsigned int last = port + bytes - 1;
    struct guest_fault fault;
    uint16_t denied = 0;

    if (last >= v->pv->io_bitmap_ports)
        return false;
    if (!guest_read(v, MODE_KERNEL, &denied, gva_add(v->pv->io_bitmap, port / 8),
                    DIV_ROUND_UP(port % 8 + bytes, 8), &fault))
        return false;
    return !(denied >> port % 8 & (BIT(bytes) - 1));
}

static uint16_t selector_in(struct vcpu *v, enum segment_register which)
{
    switch (which) {
    case SREG_CS:
        return v->pv->regs.cs;
    case SREG_SS:
        return v->pv->regs.ss;
    case SREG_ES:
        return hw_read_selector(SEGMENT_ES);
    case SREG_FS:
        return hw_read_selector(SEGMENT_FS);
    case SREG_GS:
        return hw_read_selector(SEGMENT_GS);
    default:
        return hw_read_selector(SEGMENT_DS);
    }
}

static bool find_segment(struct vcpu *v, enum segment_register which, unsigned int code_bits,
                         struct segment *segment)
{
    if (code_bits == 64)
        *segment = (struct segment){ .last = ~0UL, .readable = true, .writable = true };
    else if (!read_segment(v, selector_in(v, which), segment))
        return false;

    if (which == SREG_FS)
        segment->base = pv_read_base(v, FS_BASE);
    if (which == SREG_GS)
        segment->base = pv_read_base(v, pv_mode(v) == MODE_KERNEL ? GS_KERNEL_BASE : GS_USER_BASE);
    return true;
}

/* Moves one element. Reading a port has effects, so the memory is tried first. */
static bool move_element(struct vcpu *v, bool is_in, uint16_t port, unsigned int bytes,
                         gva_t address, struct guest_fault *fault)
{
    enum guest_mode mode = pv_mode(v);
    uint32_t value = 0;

    if (!is_in) {
        if (!guest_read(v, mode, &value, address, bytes, fault))
            return false;
        platform_port_write(v->domain, port, bytes, value);
        return true;
    }
    for (unsigned int i = 0; i < bytes; i++)
        if (!guest_translate(v, mode, gva_add(address, i), FAULT_WRITE, fault))
            return false;
    value = platform_port_read(v->domain, port, bytes);
    return guest_write(v, mode, address, &value, bytes, fault);
}

/* The registers count every element, so the instruction can stop and run again after any. */
static enum outcome emulate_string(struct vcpu *v, const struct instruction *instruction,
                                   uint16_t port, unsigned int code_bits)
{
    struct cpu_regs *regs = &v->pv->regs;
    bool is_in = instruction->operation == OP_IN_STRING;
    unsigned long *index = is_in ? &regs->rdi : &regs->rsi;
    unsigned int bytes = instruction->operand_bytes;
    unsigned int width = instruction->address_bytes;
    unsigned long left = instruction->repeats ? low_bytes(regs->rcx, width) : 1;
    struct segment segment;

    if (!left)
        return OUTCOME_DONE;
    if (!find_segment(v, instruction->segment, code_bits, &segment) ||
        !(is_in ? segment.writable : segment.readable))
        return OUTCOME_REFUSED;

    do {
        unsigned long offset = low_bytes(*index, width);
        unsigned long address = low_bytes(segment.base + offset, code_bits == 64 ? 8 : 4);
        struct guest_fault fault;

        if (offset < segment.first || offset > segment.last - (bytes - 1) ||
            segment.last < bytes - 1 || !is_canonical(address) ||
            !is_canonical(address + bytes - 1)) {
            pv_inject(v, instruction->segment == SREG_SS ? VECTOR_SS : VECTOR_GP, 0);
            return OUTCOME_STAY;
        }
        if (!move_element(v, is_in, port, bytes, as_gva(address), &fault)) {
            pv_inject_page_fault(v, fault.address, fault.error_code);
            return OUTCOME_STAY;
        }
        write_register(index, width, regs->rflags & FLAG_DF ? offset - bytes : offset + bytes);
        left--;
        if (instruction->repeats)
            write_register(&regs->rcx, width, left);
        work_spend(PORT_ACCESS_COST);
    } while (left && !work_exhausted());

    return left ? OUTCOME_STAY : OUTCOME_DONE;
}

_Static_assert(offsetof(struct port_registers, general.rax) == offsetof(struct cpu_regs, rax) &&
                   offsetof(struct port_registers, general.r15) == offsetof(struct cpu_regs, r15),
               "the general registers are copied as one block");

/* The access may be a call of the firmware, which then sees the registers as on bare hardware. */
static void run_on_hardware(struct cpu_regs *regs, const struct instruction *instruction)
{
    struct port_registers registers = { .flags = regs->rflags };

    memcpy(&registers.general, regs, sizeof(registers.general));
    hw_port_access((struct port_instruction){ .is_out = instruction->operation == OP_OUT,
                                              .bytes = instruction->operand_bytes,
                                              .has_immediate = instruction->has_immediate,
                                              .immediate = instruction->immediate },
                   &registers);
    memcpy(regs, &registers.general, sizeof(registers.general));
    regs->rflags = registers.flags;
}

enum outcome emulate_port_io(struct vcpu *v, const struct instruction *instruction,
                             unsigned int code_bits)
{
    struct cpu_regs *regs = &v->pv->regs;
    uint16_t port = instruction->has_immediate ? instruction->immediate : regs->rdx;
    unsigned int bytes = instruction->operand_bytes;

    if (!iopl_allows(v) && !bitmap_allows(v, port, bytes))
        return OUTCOME_REFUSED;

    if (instruction->operation != OP_IN && instruction->operation != OP_OUT)
        return emulate_string(v, instruction, port, code_bits);

    if (platform_port_is_direct(v->domain, port, bytes))
        run_on_hardware(regs, instruction);
    else if (instruction->operation == OP_IN)
        write_register(&regs->rax, bytes, platform_port_read(v->domain, port, bytes));
    else
        platform_port_write(v->domain, port, bytes, low_bytes(regs->rax, bytes));
    return OUTCOME_DONE;
}
