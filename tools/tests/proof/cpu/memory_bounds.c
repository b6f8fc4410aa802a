/* The orders, counts and positions that a guest gives to memory_op stay in range. */
#include "memory_assumed.h"

#include "arch/x86/pv/hypercall/memory_extents.c"
#include "arch/x86/pv/hypercall/memory_op.c"

/* These would cost more to inline than to prove. */

//@ assigns \nothing;
static inline gva_t list_element(gva_t list, unsigned long index);
//@ assigns \nothing;
static inline bool gva_is_null(gva_t address);
//@ assigns \nothing;
static inline bool mfn_is_invalid(mfn_t mfn);

/* Limits and flags. */

/*@ assigns \nothing;
    ensures B5_order: \result <= (caller->controls_domains ? 10 : 9); */
static unsigned int max_order(const struct domain *caller);

/*@ assigns \nothing;
    ensures \let bits = reservation->mem_flags & 0xff;
        \result == (bits == 0 || bits > ANY_ADDRESS ? ANY_ADDRESS : bits); */
static unsigned int address_bits(const struct xen_memory_reservation *reservation);

/*@ assigns \nothing;
    ensures \result ==> !(0 < (reservation->mem_flags & 0xff) <= PAGE_SHIFT); */
static bool can_allocate(const struct domain *caller,
                         const struct xen_memory_reservation *reservation);

/*@ requires nodes.count <= MAX_NODES;
    assigns \nothing; */
static struct placement place_extents(const struct domain *caller, struct domain *d,
                                      const struct xen_memory_reservation *reservation);

/*@ requires reservation->extent_order <= MAX_EXTENT_ORDER;
    assigns \nothing; */
static bool is_better_in_pieces(const struct domain *caller, const struct domain *d,
                                const struct xen_memory_reservation *reservation, node_set_t set);

/* Reservations. */

/*@ requires reservation->extent_order <= MAX_EXTENT_ORDER;
    requires request->position < reservation->nr_extents;
    assigns \nothing;
    ensures \result != -XEN_ERESTART; */
static int change_extent(struct mm_locked mm, const struct memory_request *request,
                         const struct xen_memory_reservation *reservation);

/* A restart has made progress, and its position fits above the command in 32 bits. */
/*@ requires \valid(request) && nodes.count <= MAX_NODES;
    requires request->position <= UINT64_MAX >> MEMORY_COMMAND_BITS;
    ensures B3_position: \result == -XEN_ERESTART ==>
        \old(request->position) < request->position <= UINT32_MAX >> MEMORY_COMMAND_BITS; */
long memory_change_reservation(struct memory_request *request);

/* Exchanges. */

#define ORDERS_FIT(op) (op->in.extent_order <= 10 && op->out.extent_order <= 10)

/* The products here are those of mathematics, which do not wrap. */
/*@ assigns \nothing;
    ensures \result ==> ORDERS_FIT(op) && op->in.nr_extents <= UINT32_MAX;
    check ensures B5_totals: \result ==> op->nr_exchanged <= op->in.nr_extents &&
        frames(op->in.nr_extents, op->in.extent_order) ==
            frames(op->out.nr_extents, op->out.extent_order); */
static bool exchange_is_valid(const struct domain *caller, const struct xen_memory_exchange *op);

/*@ requires \valid(op) && ORDERS_FIT(op) && op->nr_exchanged < op->in.nr_extents <= UINT32_MAX;
    assigns op->nr_exchanged;
    ensures \result == 0 ==> op->nr_exchanged > \old(op->nr_exchanged); */
static int exchange_step(const struct domain *caller, struct domain *d,
                         struct xen_memory_exchange *op);

/*@ requires nodes.count <= MAX_NODES; */
long memory_exchange(const struct memory_request *request);

/* The frames of a grant table. */

/*@ requires \valid(request) && \valid(op) && \separated(request, op); */
static int list_grant_frames(struct domain *d, struct memory_request *request,
                             struct xen_mem_acquire_resource *op);
