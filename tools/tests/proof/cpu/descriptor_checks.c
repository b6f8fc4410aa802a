/*
 * No descriptor that a guest can load is a gate, a system segment or a segment of rings 0 to 2.
 * The bits are numbered here as in the CPU's manual, so a wrong constant in the source fails too.
 */
#include "arch/x86/mm/frames.h"

#include "bits.h"

/* Absent; or code or data with DPL 3; or of system type 0, which faults if it is used. */
#define IS_HARMLESS(d)                                                                             \
    (!HAS(d, 1 << 47) ||                                                                           \
     (HAS(d, 1 << 44) ? HAS(d, 1 << 45) && HAS(d, 1 << 46) : !HAS(d, 15 << 40)))

#define IS_ALLOWED(d) (!HAS(d, 1 << 47) || HAS(d, 1 << 44) || !HAS(d, 15 << 40))

/*@ predicate harmless(integer d) = IS_HARMLESS(d);
    predicate allowed(integer d) = IS_ALLOWED(d); */

#include "arch/x86/mm/descriptor_frames.c"

/* The record of the frame that the guest names, if it owns that. */
struct frame the_frame;

#define WORDS_OF(mfn)   ((uint64_t *)(direct_map + (paddr_t)((mfn).number << PAGE_SHIFT)))
#define WORD_AT(offset) ((uint64_t *)(direct_map + (offset)))
#define IS_A_TABLE      (the_frame.type == TYPE_DESCRIPTORS && the_frame.type_count != 0)

/*@ predicate all_harmless(uint64_t *words) =
        \forall integer i; 0 <= i < PAGE_SIZE / 8 ==> harmless(words[i]); */

/* What is assumed. */

/*@ assigns \nothing;
    ensures \result == \null || \result == &the_frame; */
static inline struct frame *own_frame(struct mm_locked mm, mfn_t mfn);

/*@ assigns frame->type, frame->flags;
    ensures \result ? frame->type == type && frame->type_count == 0
                    : frame->type == \old(frame->type); */
bool frame_retype(struct mm_locked mm, struct frame *frame, enum frame_type type);

/*@ assigns \nothing;
    ensures \result == -XEN_EINVAL; */
static int refuse_descriptor(struct mm_locked mm, paddr_t address, uint64_t descriptor);

/*@ assigns \nothing; */
static inline struct domain *locked_domain(struct mm_locked mm);

/*@ assigns \nothing; */
void arch_mark_dirty(struct domain *d, mfn_t mfn);

/*@ assigns \nothing; */
void work_spend(unsigned int cycles);

/* What is proved. */

/*@ assigns \nothing;
    ensures E10_no_gate: \result != 0 <==> allowed(descriptor); */
static bool is_allowed(uint64_t descriptor);

/*@ requires IS_ALLOWED(descriptor);
    assigns \nothing;
    ensures E10_ring_3: IS_HARMLESS(\result); */
static uint64_t raise_to_ring_3(uint64_t descriptor);

/*@ requires \valid(descriptors + (0 .. PAGE_SIZE / 8 - 1));
    assigns descriptors[0 .. PAGE_SIZE / 8 - 1];
    ensures E10_whole_frame: \result ==> all_harmless(descriptors); */
static bool validate(uint64_t *descriptors);

/*@ requires \valid(WORDS_OF(mfn) + (0 .. PAGE_SIZE / 8 - 1));
    requires \separated(WORDS_OF(mfn) + (0 .. PAGE_SIZE / 8 - 1), &the_frame, &direct_map);
    requires the_frame.type_count <= COUNT_LIMIT;
    requires IS_A_TABLE ==> all_harmless(WORDS_OF(mfn));
    ensures E10_checked_before_use: IS_A_TABLE ==> all_harmless(WORDS_OF(mfn));
    ensures \result ==> IS_A_TABLE; */
static bool get_descriptor_frame(struct mm_locked mm, mfn_t mfn);

/*@ requires \valid(WORD_AT(address)) && \separated(WORD_AT(address), &the_frame, &direct_map);
    assigns *WORD_AT(address), the_frame.type, the_frame.flags;
    ensures E10_update: \result == 0 ? address % 8 == 0 && harmless(*WORD_AT(address))
                                     : *WORD_AT(address) == \old(*WORD_AT(address)); */
int mm_write_descriptor(struct mm_locked mm, paddr_t address, uint64_t descriptor);
