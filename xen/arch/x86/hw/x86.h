/* Architectural constants. */
#pragma once

#include "arch/x86/hw/msr.h"
#include "lib/types.h"

#define CR0_PE 0x00000001
#define CR0_MP 0x00000002
#define CR0_TS 0x00000008
#define CR0_ET 0x00000010
#define CR0_NE 0x00000020
#define CR0_WP 0x00010000
#define CR0_AM 0x00040000
#define CR0_PG 0x80000000

#define CR3_NO_FLUSH 0x8000000000000000

#define CR4_TSD        0x000004
#define CR4_DE         0x000008
#define CR4_PSE        0x000010
#define CR4_PAE        0x000020
#define CR4_MCE        0x000040
#define CR4_PGE        0x000080
#define CR4_OSFXSR     0x000200
#define CR4_OSXMMEXCPT 0x000400
#define CR4_FSGSBASE   0x010000
#define CR4_PCIDE      0x020000
#define CR4_OSXSAVE    0x040000
#define CR4_SMEP       0x100000
#define CR4_SMAP       0x200000

#define FLAG_CF    0x000001
#define FLAG_FIXED 0x000002
#define FLAG_PF    0x000004
#define FLAG_AF    0x000010
#define FLAG_ZF    0x000040
#define FLAG_SF    0x000080
#define FLAG_TF    0x000100
#define FLAG_IF    0x000200
#define FLAG_DF    0x000400
#define FLAG_OF    0x000800
#define FLAG_IOPL  0x003000
#define FLAG_NT    0x004000
#define FLAG_RF    0x010000
#define FLAG_VM    0x020000
#define FLAG_AC    0x040000
#define FLAG_ID    0x200000

#define VECTOR_DE  0
#define VECTOR_DB  1
#define VECTOR_NMI 2
#define VECTOR_BP  3
#define VECTOR_OF  4
#define VECTOR_UD  6
#define VECTOR_NM  7
#define VECTOR_DF  8
#define VECTOR_TS  10
#define VECTOR_NP  11
#define VECTOR_SS  12
#define VECTOR_GP  13
#define VECTOR_PF  14
#define VECTOR_AC  17
#define VECTOR_MC  18

#define VECTOR_FIRST_IRQ 0x20
#define VECTOR_INT80     0x80 /* never given to a device */
#define VECTOR_TIMER     0xf0
#define VECTOR_KICK      0xf1 /* look at flush requests and other pending work */
#define VECTOR_SPURIOUS  0xff

/* Page-fault error codes. */
#define FAULT_PRESENT  0x01
#define FAULT_WRITE    0x02
#define FAULT_USER     0x04
#define FAULT_RESERVED 0x08
#define FAULT_FETCH    0x10

#define EFER_SCE 0x001
#define EFER_LME 0x100
#define EFER_LMA 0x400
#define EFER_NXE 0x800

/* WB, WT, UC-, UC, WC, WP, UC, UC: PV guests rely on this order. */
#define PAT_VALUE 0x0000050100070406

#define PTE_PRESENT       0x001
#define PTE_WRITABLE      0x002
#define PTE_USER          0x004
#define PTE_WRITE_THROUGH 0x008
#define PTE_NO_CACHE      0x010
#define PTE_ACCESSED      0x020
#define PTE_DIRTY         0x040
#define PTE_LARGE         0x080 /* above L1 */
#define PTE_PAT           0x080 /* in L1 */
#define PTE_GLOBAL        0x100
#define PTE_ADDRESS       0x000ffffffffff000
#define PTE_NO_EXECUTE    0x8000000000000000

#define TABLE_ENTRIES 512

#ifndef __ASSEMBLY__

typedef uint64_t pte_t;

static inline mfn_t pte_mfn(pte_t entry)
{
    return paddr_to_mfn(entry & PTE_ADDRESS);
}

static inline pte_t pte_make(mfn_t mfn, pte_t flags)
{
    return mfn_to_paddr(mfn) | flags;
}

/* Levels count from 1. */
static inline unsigned int table_index(unsigned long address, unsigned int level)
{
    return (address >> (PAGE_SHIFT + 9 * (level - 1))) % TABLE_ENTRIES;
}

static inline bool is_canonical(unsigned long address)
{
    return (long)(address << 16) >> 16 == (long)address;
}

#endif
