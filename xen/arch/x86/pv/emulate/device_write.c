/*
 * Drops dom0's stores to the device pages that it may only read, such as an IO-APIC's.
 *
 * Firmware's AML stores to those, and so may a program of root's. dom0 believes that it mapped the
 * page writable. If it saw the fault, its kernel would crash; and for a process it would make the
 * PTE writable again, to no effect, and let it retry for ever.
 *
 * The fast path gives a process's faults straight to its kernel. So whenever a PTE loses its write
 * permission here, SLOW_DEVICE_WRITE is set until the next such fault, which may be that retry.
 */
#include "arch/x86/pv/deliver.h"
#include "arch/x86/pv/emulate/emulate.h"
#include "arch/x86/pv/emulate/fetch.h"
#include "common/mem/device_memory.h"

/* The rest would give a register the old value, which is not at hand. */
static bool can_be_dropped(enum operation operation)
{
    return operation == OP_MOV || operation == OP_AND || operation == OP_OR || operation == OP_XOR;
}

/* 0 unless it can be dropped. */
static unsigned int length_of_store(struct vcpu *v)
{
    struct instruction instruction = { .operation = OP_TRUNCATED };
    struct code code;

    if (!locate_code(v, &code))
        return 0;
    while (instruction.operation == OP_TRUNCATED && fetch_more(v, &code) == OUTCOME_DONE)
        instruction = decode_instruction(&code.fetched, code.bits);
    return can_be_dropped(instruction.operation) ? instruction.length : 0;
}

bool pv_drop_device_write(struct vcpu *v, gva_t address)
{
    mfn_t mfn = guest_device_frame(v, pv_mode(v), address);

    if (mfn_is_invalid(mfn) || iomem_access_of(mfn) != IOMEM_READ_ONLY)
        return false;

    unsigned int length = length_of_store(v);

    if (!length && pv_mode(v) == MODE_KERNEL)
        return false;
    if (length)
        pv_retire(v, length);
    else
        pv_inject(v, VECTOR_GP, 0); /* which the process's kernel will not try to mend */
    return true;
}
