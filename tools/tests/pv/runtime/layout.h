/* Numbers that C and assembly share. */
#pragma once

#define PAGE_SHIFT 12
#define PAGE_SIZE  4096
#define VIRT_BASE  0xffffffff80000000

#define STACK_SIZE     16384
#define TRAP_STUB_SIZE 16

/* Callbacks are reported like exceptions, with vectors above the CPU's. */
#define VEC_EVENT     256
#define VEC_FAILSAFE  257
#define VEC_SYSCALL   258
#define VEC_SYSENTER  259
#define VEC_SYSCALL32 260
#define VEC_COUNT     261
