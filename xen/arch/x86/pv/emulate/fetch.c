/*
 * Fetches a guest's instruction as the CPU would: through its code segment, within that segment's
 * limit, and with the rights of its current mode. The hypervisor must not carry out, or reveal by
 * its reaction, bytes that the guest could not have executed (E9).
 */
#include "arch/x86/pv/emulate/fetch.h"
#include "arch/x86/pv/descriptors.h"

#define DESCRIPTOR_READ_WRITE  BIT(41) /* readable code, or writable data */
#define DESCRIPTOR_EXPAND_DOWN BIT(42)
#define DESCRIPTOR_CODE        BIT(43)
#define DESCRIPTOR_NOT_SYSTEM  BIT(44)
#define DESCRIPTOR_IS_PRESENT  BIT(47)
#define DESCRIPTOR_64_BIT      BIT(53)
#define DESCRIPTOR_32_BIT      BIT(54)
#define DESCRIPTOR_IN_PAGES    BIT(55)

bool read_segment(struct vcpu *v, uint16_t selector, struct segment *segment)
{
    uint64_t raw;
    unsigned long limit;
    bool is_code;

    if (selector_is_null(selector) || !pv_read_descriptor(v, selector, &raw) ||
        !(raw & DESCRIPTOR_IS_PRESENT) || !(raw & DESCRIPTOR_NOT_SYSTEM))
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

bool locate_code(struct vcpu *v, struct code *code)
{
    const struct cpu_regs *regs = &v->pv->regs;
    struct segment segment = { .code_bits = 64 };

    if ((uint16_t)regs->cs != FLAT_RING3_CS64 && !read_segment(v, regs->cs, &segment))
        return false;

    code->bits = segment.code_bits;
    code->fetched = (struct code_bytes){ 0 };
    code->limit = MAX_INSTRUCTION_BYTES;
    code->address = as_gva(regs->rip);
    if (code->bits == 64)
        return true;

    if (regs->rip > segment.last)
        return false;

    size_t left_in_segment = segment.last - regs->rip + 1;

    code->limit = MIN(code->limit, left_in_segment);
    code->address = as_gva((uint32_t)(segment.base + regs->rip));
    return true;
}

enum outcome fetch_more(struct vcpu *v, struct code *code)
{
    unsigned long address = gva_value(code->address) + code->fetched.count;
    size_t left_in_page = PAGE_SIZE - PAGE_OFFSET(address);
    size_t count = MIN(code->limit - code->fetched.count, left_in_page);

    if (code->bits != 64)
        address = (uint32_t)address;
    if (!count || !is_canonical(address))
        return OUTCOME_REFUSED;
    if (!guest_fetch(v, pv_mode(v), code->fetched.bytes + code->fetched.count, as_gva(address),
                     count, &code->fault))
        return OUTCOME_STAY;
    code->fetched.count += count;
    return OUTCOME_DONE;
}
