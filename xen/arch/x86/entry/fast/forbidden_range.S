/*
 * The addresses that a fast path refuses to follow for a guest. They are in memory because x86 can
 * neither compare with a 64-bit constant nor move one conditionally, and no register is free.
 */
#include "arch/x86/entry/switcher.inc"

        .section .switcher.constants, "a"
        .balign 8
        .globl  forbidden_range_start, forbidden_range_size, null_pointer
forbidden_range_start:
        .quad   HYPERVISOR_START - GUEST_POINTER_MARGIN
forbidden_range_size:
        .quad   HYPERVISOR_END - HYPERVISOR_START + 2 * GUEST_POINTER_MARGIN
null_pointer:
        .quad   0
