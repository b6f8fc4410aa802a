/* The steps into long mode that the boot CPU and the others share. */
#pragma once

#include "arch/x86/hw/x86.h"

#define BOOT_TABLE (PTE_PRESENT | PTE_WRITABLE | PTE_ACCESSED)

/* 64-bit code for ring 0, already marked as accessed. */
#define BOOT_CODE_DESCRIPTOR 0x00af9b000000ffff

/* The bits of Intel's MISC_ENABLE by which a setting of the firmware takes features away. */
#define MISC_ENABLE_FEW_LEAVES 0x000400000
#define MISC_ENABLE_NO_NX      0x400000000

#define INTEL_VENDOR_START 0x756e6547 /* "Genu" */

#ifndef __ASSEMBLY__

/* Which of those head.S found set on the boot CPU. */
extern uint64_t lifted_limits;

#else
/* clang-format off */

/*
 * Clears those bits, which every Intel CPU with long mode has, and leaves the ones that were set in
 * %edi:%esi. It must precede any use of NX. Clobbers %eax to %edx.
 */
.macro lift_firmware_limits
        xor     %esi, %esi
        xor     %edi, %edi
        xor     %eax, %eax
        cpuid
        cmp     $INTEL_VENDOR_START, %ebx
        jne     .Llifted\@

        mov     $MSR_MISC_ENABLE, %ecx
        rdmsr
        mov     $MISC_ENABLE_FEW_LEAVES, %esi
        mov     $MISC_ENABLE_NO_NX >> 32, %edi
        and     %eax, %esi
        and     %edx, %edi

        /* An outer hypervisor may refuse a write, so make none without need. */
        mov     %esi, %ebx
        or      %edi, %ebx
        jz      .Llifted\@
        xor     %esi, %eax
        xor     %edi, %edx
        wrmsr
.Llifted\@:
.endm

/* Turns on paging, with the L4 at %eax. A far jump must follow. Clobbers %ecx and %edx. */
.macro enter_long_mode
        mov     %eax, %cr3
        mov     $CR4_PAE | CR4_OSFXSR, %eax
        mov     %eax, %cr4
        mov     $MSR_EFER, %ecx
        mov     $EFER_LME | EFER_NXE, %eax
        xor     %edx, %edx
        wrmsr
        mov     $CR0_PG | CR0_AM | CR0_WP | CR0_NE | CR0_ET | CR0_MP | CR0_PE, %eax
        mov     %eax, %cr0
.endm

/* Long mode needs none, and the loader's selectors mean nothing in the hypervisor's GDT. */
.macro clear_data_segments
        xor     %eax, %eax
        mov     %eax, %ss
        mov     %eax, %ds
        mov     %eax, %es
        mov     %eax, %fs
        mov     %eax, %gs
.endm

/* clang-format on */
#endif
