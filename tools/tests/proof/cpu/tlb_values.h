/* The three functions that give every PCID, CR4 value and CR3 value. */
#pragma once

#include "bits.h"

#define SAME_PCID(a, b) (SAME_8_BITS(a, b, 0) && SAME_4_BITS(a, b, 8))

/*@ predicate has_pcid(integer cr3, integer pcid) = SAME_PCID(cr3, pcid);
    predicate has_no_pcid(integer cr3) = SAME_PCID(cr3, 0); */

#define FITS(cr3, cr4) (HAS(cr4, CR4_PCIDE) || (has_no_pcid(cr3) && !HAS(cr3, CR3_NO_FLUSH)))

/* All that matters of a frame's number is that its address stays clear of the no-flush bit. */
#define IS_FRAME(mfn) (!HAS((mfn).number, 1 << (63 - PAGE_SHIFT)))

/*@ logic integer pcid_of(integer slot, integer mode, integer index) =
        1 + (slot * GUEST_MODES + mode) * ROOTS_PER_MODE + index;
    predicate is_root(integer slot, integer mode, integer index) =
        0 <= slot < PCID_SLOTS && 0 <= mode < GUEST_MODES && 0 <= index < ROOTS_PER_MODE; */

/* The PCID tells all three arguments, so no two roots have the same. */
/*@ requires pcid_slot < PCID_SLOTS && mode < GUEST_MODES && root_index < ROOTS_PER_MODE;
    assigns \nothing;
    ensures T4_distinct: HYPERVISOR_PCID < \result < 4096 &&
        \forall integer s, m, i; is_root(s, m, i) ==>
            (\result == pcid_of(s, m, i) <==> s == pcid_slot && m == mode && i == root_index);
    ensures \result == pcid_of(pcid_slot, mode, root_index); */
unsigned int tlb_pcid(unsigned int pcid_slot, enum guest_mode mode, unsigned int root_index);

/*@ axiomatic Features { predicate cpu_offers(integer feature); } */

/*@ assigns \nothing;
    ensures \result != 0 <==> cpu_offers(feature); */
static inline bool cpuid_has(const struct cpuid_table *table, unsigned int feature);

#define CR4_ALWAYS   (CR4_PAE | CR4_MCE | CR4_OSFXSR | CR4_OSXMMEXCPT)
#define CR4_GUESTS   (CR4_TSD | CR4_DE | CR4_FSGSBASE)
#define CR4_OPTIONAL (CR4_OSXSAVE | CR4_SMEP | CR4_SMAP | CR4_PGE | CR4_PCIDE)

/*@ assigns \nothing;
    ensures T6_one_bit_a_mode: ONE_GOAL(
        (HAS(\result, CR4_PGE) <==> mode == TLB_GLOBAL) &&
        (HAS(\result, CR4_PCIDE) <==> mode == TLB_TAGGED));
    ensures \result != 0;
    check ensures T9_other_bits: ONE_GOAL(
        SAME_64_BITS(\result & ~(CR4_GUESTS | CR4_OPTIONAL), CR4_ALWAYS) &&
        (HAS(\result, CR4_FSGSBASE) <==>
            HAS(guest_cr4, CR4_FSGSBASE) && cpu_offers(FEATURE(FSGSBASE))) &&
        (HAS(\result, CR4_OSXSAVE) <==> cpu_offers(FEATURE(XSAVE))) &&
        (HAS(\result, CR4_SMEP) <==> cpu_offers(FEATURE(SMEP))) &&
        (HAS(\result, CR4_SMAP) <==> cpu_offers(FEATURE(SMAP)))); */
unsigned long tlb_cr4(const struct cpu_features *cpu, enum tlb_mode mode, unsigned long guest_cr4);

/*@ requires IS_FRAME(root) && pcid < 4096;
    assigns \nothing;
    ensures T1_fits: ONE_GOAL(HAS(cr4, CR4_PCIDE)
        ? SAME_PCID(\result, pcid) : SAME_PCID(\result, 0) && !HAS(\result, CR3_NO_FLUSH));
    ensures HAS(\result, CR3_NO_FLUSH) ==> no_flush; */
unsigned long tlb_cr3(unsigned long cr4, mfn_t root, unsigned int pcid, bool no_flush);
