/* Real domains on the fake machine, whose instructions the test plays. */
#pragma once

#include "arch/x86/pv/guest_state.h"
#include "common/domain/domain.h"
#include "common/domain/hypercall.h"
#include "lib/abi.h"
#include "machine/cpu.h"
#include "machine/machine.h"

#include <xen/domctl.h>

/*
 * A guest has one table of each level, and they map GUEST_DATA_PAGES writable pages here. The first
 * page is for code and the last for the stacks, which its vCPUs share.
 */
#define GUEST_BASE       0xffff960000000000
#define GUEST_DATA_PAGES 8
#define GUEST_DATA       (GUEST_BASE + PAGE_SIZE)
#define GUEST_STACK_TOP  (GUEST_BASE + GUEST_DATA_PAGES * PAGE_SIZE)

/* Where a vCPU starts, and its callbacks. It has no trap handlers, and no user root. */
#define GUEST_START            (GUEST_BASE + 0x100)
#define GUEST_EVENT_CALLBACK   (GUEST_BASE + 0x200)
#define GUEST_FAILSAFE_HANDLER (GUEST_BASE + 0x300)

/* An address that no guest of these has mapped. */
#define BAD_ADDRESS 0x10

/* The usual limits, for a domain with this many vCPUs. */
struct xen_domctl_createdomain guest_config(unsigned int vcpus);

/*
 * Builds a domain as a toolstack would. It is paused, with its vCPUs ready but down. Id 0 is dom0,
 * and DOMID_INVALID takes a free id.
 */
struct domain *guest_build(domid_t id, const struct xen_domctl_createdomain *config);

/*
 * Builds a domain with the usual limits, and lets it run: its vCPUs are up and busy, with events
 * masked and no periodic timer. They get their CPUs at the next machine_run().
 */
struct domain *guest_start(domid_t id, unsigned int vcpus);

/* Lets a domain from guest_build() run in that way. */
void guest_release(struct domain *d);

/* Destroys a domain as the toolstack would. Others' references may keep it listed. */
void guest_destroy(struct domain *d);

/* Gives the domain one more frame, zeroed and not mapped. */
mfn_t guest_add_frame(struct domain *d);

/* The table at some level above GUEST_BASE, in the vCPU's kernel root. */
mfn_t guest_table(const struct vcpu *v, unsigned int level);

/* The test's view of an address in the L1 table at GUEST_BASE, up to the end of its page. */
void *guest_memory(const struct vcpu *v, unsigned long address);

bool guest_is_running(const struct vcpu *v);

/*
 * Has other vCPUs yield until this one runs, and selects its CPU, which is then in the guest. Each
 * function below starts with this, and ends with machine_run(0).
 */
void guest_take_cpu(struct vcpu *v);

/*
 * One SYSCALL from the guest's kernel, through the real entry, dispatch and exit. If the guest
 * would have to repeat it, the result is -XEN_ERESTART and `args` are what it would repeat it with.
 */
long guest_call_once(struct vcpu *v, unsigned long number, unsigned long args[HYPERCALL_ARGS]);

/* Repeats the call until it completes. */
long guest_call(struct vcpu *v, unsigned long number, unsigned long args[HYPERCALL_ARGS]);

/* As in HYPERCALL(v, sched_op, SCHEDOP_yield). */
#define HYPERCALL(v, name, ...)                                                                    \
    guest_call(v, __HYPERVISOR_##name, (unsigned long[HYPERCALL_ARGS]){ __VA_ARGS__ })

/* An exception at the vCPU's RIP, or a pseudo-vector such as VECTOR_SYSENTER. */
void guest_trap(struct vcpu *v, unsigned int vector, uint64_t error_code);
void guest_page_fault(struct vcpu *v, gva_t address, uint64_t error_code);
