/*
 * Plays a guest kernel and the toolstack that saves and restores it. All arguments go through the
 * guest's own tables, and every exit to a guest is checked for what ring 0 must never load.
 */
#pragma once

#include "arch/x86/entry/callback_frame.h"
#include "arch/x86/mm/mm.h"
#include "arch/x86/pv/descriptors.h"
#include "arch/x86/pv/guest_state.h"
#include "common/lifecycle/lifecycle.h"
#include "common/sched/sched.h"
#include "machine/guest.h"
#include "test.h"

#include <string.h>
#include <xen/callback.h>
#include <xen/sched.h>
#include <xen/vcpu.h>

/* Places in a guest's memory. The buffer has two pages, and nothing is mapped at the LDT. */
#define ARGUMENT     GUEST_DATA
#define BUFFER       (GUEST_DATA + PAGE_SIZE)
#define IRET_FRAME   (GUEST_DATA + 3 * PAGE_SIZE)
#define USER_STACK   (GUEST_DATA + 5 * PAGE_SIZE)
#define LDT          (GUEST_BASE + 16 * PAGE_SIZE)
#define USER_CODE    (GUEST_BASE + 0xe00)
#define NONCANONICAL BIT(47)

#define HANDLER(vector) (GUEST_BASE + 0x800 + (vector) * 4UL)
#define CALLBACK(type)  (GUEST_BASE + 0x400 + CALLBACKTYPE_##type * 16UL)
#define TRAP_MASKS      4 /* in a handler's flags, above its privilege level */

#define RING0_DATA 0x00cf93000000ffffUL
#define RING3_DATA 0x00cff3000000ffffUL
#define CALL_GATE  0x0000ec00e0080000UL

/* Boots the machine with a dom0, and gives the first vCPU of start_kernel(). */
struct vcpu *boot_kernel(void);

/*
 * A guest with two vCPUs. The first has a user root, all callbacks but the NMI's, and a handler of
 * privilege level 0 for each vector.
 */
struct vcpu *start_kernel(void);

/* Gives the address, for use as an argument. */
unsigned long poke(struct vcpu *v, unsigned long address, const void *bytes, size_t size);
void peek(struct vcpu *v, unsigned long address, void *bytes, size_t size);
#define PASS(v, object) poke(v, ARGUMENT, &(object), sizeof(object))

/* Lets the vCPU run, and gives its registers for the test to change. */
struct cpu_regs *live_registers(struct vcpu *v);

long set_handler(struct vcpu *v, uint8_t vector, uint8_t flags, unsigned long address);
long set_callback(struct vcpu *v, uint16_t type, uint16_t flags, unsigned long address);
long set_gdt(struct vcpu *v, mfn_t first, mfn_t second, unsigned long descriptors);
long set_ldt(struct vcpu *v, unsigned long base, unsigned int descriptors);
void iret(struct vcpu *v, struct iret_context frame);
void enter_user_mode(struct vcpu *v, unsigned long flags);
void system_call(struct vcpu *v);

/* A new frame of the guest's, whose second descriptor is this one. */
mfn_t descriptor_frame(struct vcpu *v, uint64_t descriptor);
void map_read_only(struct vcpu *v, unsigned long address, mfn_t mfn);

/* Of the callback frame at the top of the vCPU's stack. */
uint64_t stack_word(struct vcpu *v, unsigned int index);
struct callback_tail stack_tail(struct vcpu *v, unsigned int extra_words);

bool has_crashed(const struct vcpu *v);
bool left_by_sysret(const struct vcpu *v);

/* What dom0 asks. A command may name BUFFER in dom0's memory. */
struct vcpu *toolstack(void);
long control(struct vcpu *v, unsigned int command, struct xen_domctl *op);
void set_paused(struct vcpu *v, bool paused);
struct vcpu_guest_context saved_context(struct vcpu *v);
long restore_context(struct vcpu *v, const struct vcpu_guest_context *context);
void reset_vcpu(struct vcpu *v);
void send_nmi(struct vcpu *v);

/* The vCPU's exception went to this handler, with this error code, and blames this address. */
#define CHECK_FAULT(v, vector, error_code, address)                                                \
    do {                                                                                           \
        CHECK_EQ((v)->pv->regs.rip, HANDLER(vector));                                              \
        CHECK_EQ(stack_word(v, 2), error_code);                                                    \
        CHECK_EQ(stack_tail(v, 1).rip, address);                                                   \
    } while (0)
