/* The steps into long mode that the boot CPU and the others share. */
#pragma once

#include "arch/x86/hw/x86.h"

#define BOOT_TABLE (PTE_PRESENT | PTE_WRITABLE | PTE_ACCESSED)

/* 64-bit code for ring 0, already marked as accessed. */
#define BOOT_CODE_DESCRIPTOR 0x00af9b000000ffff

#ifdef __ASSEMBLY__
/* clang-format off */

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
