/*
 * What the proofs of memory_op assume of its callees: which errors they give, and that they leave
 * the caller's variables alone. Their preconditions are what is proved.
 */
#pragma once

#include "arch/x86/mm/under_lock.h"
#include "arch/x86/pv/hypercall/memory_op.h"
#include "common/console/console.h"
#include "common/control/node_affinity.h"
#include "common/grant/grant.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "common/work.h"

/* The number of frames in some extents. It has a case for each order, so that it stays linear. */
/*@ logic integer frames(integer n, integer order) =
        order == 0 ? n : order == 1 ? 2 * n : order == 2 ? 4 * n : order == 3 ? 8 * n :
        order == 4 ? 16 * n : order == 5 ? 32 * n : order == 6 ? 64 * n : order == 7 ? 128 * n :
        order == 8 ? 256 * n : order == 9 ? 512 * n : 1024 * n;

    lemma each_shift: \forall integer n; 0 <= n ==>
        n << 2 == 4 * n && n << 3 == 8 * n && n << 4 == 16 * n && n << 5 == 32 * n &&
        n << 6 == 64 * n && n << 7 == 128 * n && n << 8 == 256 * n && n << 9 == 512 * n &&
        n << 10 == 1024 * n;
    lemma shift: \forall integer n, order;
        0 <= n && 0 <= order <= 10 ==> n << order == frames(n, order); */

/* WP cannot follow an object through a void pointer, so these have stand-ins. */

/*@ assigns \nothing;
    ensures \result == 0 || \result == -XEN_EFAULT; */
int copy_result(void);

/*@ requires B5_list_fits: count <= room;
    assigns \nothing; */
bool use_buffer(size_t room, size_t count);

/* To WP, a variable that has no value yet has every value. */
#define copy_from_guest(to, from, size)                                                            \
    ({                                                                                             \
        typeof(*(to)) anything;                                                                    \
        use_buffer(sizeof(anything), size);                                                        \
        *(to) = anything;                                                                          \
        copy_result();                                                                             \
    })
#define copy_to_guest(to, from, size) (use_buffer(sizeof(*(from)), size), copy_result())
#define log_guest(...)                ((void)0)

#undef paged_alloc
#undef paged_free
#undef paged_from_guest
#undef paged_to_guest
#define paged_alloc(list, count)                                                                   \
    ({                                                                                             \
        enum { ROOM = ARRAY_SIZE((list).parts) * paged_part_length(list) };                        \
        use_buffer(ROOM, count);                                                                   \
    })
#define paged_free(list)                    ((void)0)
#define paged_from_guest(list, from, count) (!paged_alloc(list, count))
#define paged_to_guest(to, list, count)     (!paged_alloc(list, count))

#undef handle_gva
#define handle_gva(handle) any_address()

/*@ assigns \nothing; */
gva_t any_address(void);

/*@ requires B5_same_size: exchange->in_order <= 10 && exchange->out_order <= 10 &&
        frames(exchange->in_count, exchange->in_order) ==
            frames(exchange->out_count, exchange->out_order) <= 1024;
    assigns \nothing; */
int mm_exchange(struct domain *d, const struct exchange *exchange);

/*@ requires B5_extent: order <= MAX_EXTENT_ORDER && PAGE_SHIFT < address_bits <= ANY_ADDRESS;
    assigns \nothing; */
mfn_t mm_populate(struct mm_locked mm, unsigned int order, unsigned int address_bits, pfn_t pfn);

/*@ requires order <= MAX_EXTENT_ORDER;
    assigns \nothing;
    ensures \result == 0 || \result == -XEN_EINVAL; */
int mm_give_back(struct mm_locked mm, mfn_t first, unsigned int order);

/*@ assigns *target;
    ensures \result != -XEN_ERESTART; */
int domain_get_target(struct domain *caller, domid_t id, struct domain **target);

unsigned int grant_frame_limit;

/*@ assigns \nothing;
    ensures \result == grant_frame_limit; */
unsigned int grants_max_frames(const struct domain *d);

/*@ requires G5_frame_index: index < grant_frame_limit;
    assigns *mfn; */
int grants_get_frame(struct domain *d, unsigned int index, mfn_t *mfn);

//@ assigns \nothing;
struct mm_locked mm_lock(struct domain *d);
//@ assigns \nothing;
void mm_unlock(struct mm_locked mm);
//@ assigns \nothing;
void mm_admit_visitors(struct mm_locked mm);
//@ assigns \nothing;
void domain_put(struct domain *d);
//@ assigns \nothing;
void domain_update_placement(struct domain *d);
//@ assigns \nothing;
const struct placement *placement_switch(const struct placement *placement);
//@ assigns \nothing;
unsigned long heap_free_frames_on(node_set_t set);
//@ assigns \nothing;
void work_spend(unsigned int cycles);
//@ assigns \nothing;
bool work_exhausted(void);
