/* UEFI's tables and runtime services. */
#pragma once

#include "lib/abi.h"

#include <xen/platform.h>

/* Places in the table of runtime services. */
enum efi_service {
    EFI_GET_TIME = 0,
    EFI_SET_TIME = 1,
    EFI_GET_WAKEUP_TIME = 2,
    EFI_SET_WAKEUP_TIME = 3,
    EFI_GET_VARIABLE = 6,
    EFI_GET_NEXT_VARIABLE_NAME = 7,
    EFI_SET_VARIABLE = 8,
    EFI_GET_NEXT_HIGH_COUNT = 9,
    EFI_RESET_SYSTEM = 10,
    EFI_QUERY_VARIABLE_INFO = 13,
    EFI_SERVICES
};

#define EFI_SUCCESS     0
#define EFI_UNSUPPORTED (BIT(63) | 3)
#define EFI_ABORTED     (BIT(63) | 21)

#define EFI_RESET_COLD     0
#define EFI_RESET_WARM     1
#define EFI_RESET_SHUTDOWN 2

/* Does nothing after a boot by BIOS. */
void efi_init(void);

/* Gives the service's status. Pointers must be the hypervisor's own. */
uint64_t efi_call_with(enum efi_service service, const uint64_t arguments[5]);
#define efi_call(service, ...) efi_call_with(service, (const uint64_t[5]){ __VA_ARGS__ })

/*
 * For any exception in ring 0. False if it is not the firmware's. True if the instruction may be
 * tried again. Otherwise it does not return, and the call that faulted gives EFI_ABORTED.
 */
bool efi_handle_fault(unsigned int vector, unsigned long rip, unsigned long address);

/* Returns if it cannot. It never waits for a lock, so a panic may call it. */
void efi_reset(unsigned int kind);

/* On any CPU. An NMI may ask. */
bool efi_call_is_running(void);

/* XEN_FW_EFI_INFO and XENPF_efi_runtime_call. */
int efi_get_info(unsigned int index, union xenpf_efi_info *info);
int efi_runtime_call(struct xenpf_efi_runtime_call *call);
