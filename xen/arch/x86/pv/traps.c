/* Decides what a guest's exception or system call means: emulate it, or hand it to its kernel. */
#include "arch/x86/mm/mm.h"
#include "arch/x86/pv/cpu/cpu_state.h"
#include "arch/x86/pv/guest.h"
#include "arch/x86/xpti/xpti.h"

/* A #GP's error code when a gate refused `int n`. */
#define ERROR_NAMES_GATE(error_code) (((error_code)&3) == 2)
#define GATE_ERROR(vector)           ((vector)*8 + 2)

/* The guest kernel counts as ring 1, so that a DPL of 0 keeps even it out. */
static bool gate_admits(const struct vcpu *v, unsigned int vector)
{
    return TI_GET_DPL(&v->pv->traps[vector]) >= (pv_mode(v) == MODE_KERNEL ? 1 : 3);
}

/* INT3 and INTO are one byte long, and `int n` two. */
static unsigned int length_of_interrupt(struct vcpu *v, unsigned int vector)
{
    struct guest_fault fault;
    uint8_t last_byte;

    if (guest_fetch(v, pv_mode(v), &last_byte, v->pv->regs.rip - 1, 1, &fault) &&
        last_byte != vector)
        return 1;
    return 2;
}

/* The real gates of these vectors admit ring 3, so the guest's own is checked afterwards. */
static void software_interrupt_taken(struct vcpu *v, unsigned int vector)
{
    bool kernel_debugging = vector != VECTOR_INT80 && pv_mode(v) == MODE_KERNEL;

    if (kernel_debugging || gate_admits(v, vector)) {
        pv_inject_interrupt(v, vector);
        return;
    }
    v->pv->regs.rip -= length_of_interrupt(v, vector);
    pv_inject(v, VECTOR_GP, GATE_ERROR(vector));
}

static bool emulate_software_interrupt(struct vcpu *v, unsigned int vector)
{
    if (vector > 0xff || !gate_admits(v, vector))
        return false;
    v->pv->regs.rip += 2;
    v->pv->regs.rflags &= ~FLAG_RF;
    pv_inject_interrupt(v, vector);
    return true;
}

static void general_protection(struct vcpu *v, unsigned int error_code)
{
    /* Never with ERROR_IN_EXIT_BIT: the exit would fault again, for ever, with interrupts off. */
    if (v->pv->regs.error_code == 0 && pv_emulate_privileged(v))
        return;
    if (ERROR_NAMES_GATE(error_code) && emulate_software_interrupt(v, error_code / 8))
        return;
    pv_inject(v, VECTOR_GP, error_code);
}

static void page_fault(struct vcpu *v, gva_t address, unsigned int error_code)
{
    const unsigned int kind = FAULT_PRESENT | FAULT_WRITE | FAULT_RESERVED | FAULT_FETCH;

    if (unlikely(shadows_are_tracked(v)) && !is_hypervisor_address(address) &&
        mm_handle_tracking_fault(v, pv_mode(v), address, &error_code))
        return;
    if (pv_mode(v) == MODE_KERNEL && (error_code & kind) == (FAULT_PRESENT | FAULT_WRITE) &&
        pv_emulate_table_write(v, address))
        return;

    /* The CPU reads descriptors as a supervisor, even for ring 3. */
    if (!(error_code & (FAULT_USER | FAULT_PRESENT)) &&
        address - WINDOW_LDT_START < GUEST_LDT_PAGES * PAGE_SIZE) {
        pv_handle_ldt_fault(v, address - WINDOW_LDT_START);
        return;
    }
    pv_inject_page_fault(v, address, error_code);
}

void pv_handle_exception(struct vcpu *v)
{
    unsigned int vector = v->pv->regs.vector;
    unsigned int error_code = v->pv->regs.error_code;

    switch (vector) {
    case VECTOR_PF:
        page_fault(v, v->pv->entry->fault_address, error_code);
        return;
    case VECTOR_GP:
        general_protection(v, error_code);
        return;
    case VECTOR_BP:
    case VECTOR_OF:
    case VECTOR_INT80:
        software_interrupt_taken(v, vector);
        return;
    case VECTOR_UD:
        if (pv_emulate_invalid_opcode(v))
            return;
        break;
    case VECTOR_DB:
        debug_note_trap(v);
        break;
    case VECTOR_NM:
        /* The ABI spares the handler a hypercall. */
        fpu_set_trapped(v, false);
        break;
    default:
        break;
    }
    pv_inject(v, vector, error_code);
}

void pv_system_call(struct vcpu *v, enum callback_kind kind)
{
    struct cpu_regs *regs = &v->pv->regs;
    struct callback callback = v->pv->callbacks[kind];

    if (callback.address) {
        pv_enter_callback(v, callback, NULL, 0);
        regs->rflags &= ~FLAG_DF;
    } else if (kind == CALLBACK_SYSENTER) {
        pv_inject(v, VECTOR_GP, 0);
    } else {
        regs->rip -= SYSCALL_LENGTH;
        pv_inject(v, VECTOR_UD, 0);
    }
}
