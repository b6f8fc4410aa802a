/* A grant copy stays inside one frame on each side, whatever its offsets and its length. */
#include "common/grant/grant_state.h"
#include "common/mem/heap.h"
#include "common/port/guest_frames.h"
#include "lib/string.h"

/* It stands for any frame, since only the offsets matter. */
char the_page[PAGE_SIZE];

#define IS_INSIDE(bytes, size) (&the_page[0] <= (bytes) && (bytes) + (size) <= &the_page[PAGE_SIZE])

/*@ requires G4_inside: IS_INSIDE(to, size) && IS_INSIDE(from, size);
    assigns the_page[..]; */
void move_bytes(char *to, char *from, size_t size);

#define mfn_to_virt(mfn) the_page
#define memmove          move_bytes

/* The provers cannot see that a mask is a remainder. */
#undef PAGE_OFFSET
#define PAGE_OFFSET(address) ((unsigned long)(address) % PAGE_SIZE)

#include "common/grant/copy.c"

/*@ assigns *from, *to; */
static int hold_both(struct domain *caller, const struct gnttab_copy *op, struct copy_side *from,
                     struct copy_side *to);

/*@ assigns \nothing; */
int grant_refuse(const struct domain *caller, int status, const char *cause);

/*@ assigns \nothing; */
void arch_mark_dirty(struct domain *d, mfn_t mfn);

/*@ assigns \nothing;
    ensures \result <= index; */
static inline unsigned long bounded_index(unsigned long index, unsigned long limit);

/*@ requires \valid(op) && \valid(from) && \valid(to) && \separated(op, from, to); */
static int copy_one(struct domain *caller, const struct gnttab_copy *op, struct copy_side *from,
                    struct copy_side *to);
