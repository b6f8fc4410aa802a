/*
 * The commands of memory_op that give a domain frames, take them back or exchange them. Each works
 * through a list of extents, and may be interrupted between any two.
 */
#include "arch/x86/mm/under_lock.h"
#include "arch/x86/pv/hypercall/memory_op.h"
#include "common/console/console.h"
#include "common/control/node_affinity.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "common/work.h"
#include "lib/options.h"
#include "lib/string.h"

/* Leaves room for the position in an int, which is what callers pass as the command. */
#define MAX_EXTENTS (UINT32_MAX >> MEMORY_COMMAND_BITS)

/* Reservations. */

/* The fields of `memop-max-order=`. A domain gets the highest of those for its roles. */
enum role {
    ANY_DOMAIN,
    CONTROLS_DOMAINS,
    OWNS_HARDWARE,
    HAS_DEVICES,
    ROLES
};

static unsigned long order_for[ROLES] = { MAX_EXTENT_ORDER - 1, MAX_EXTENT_ORDER,
                                          MAX_EXTENT_ORDER };

static bool parse_max_order(const char *text)
{
    for (enum role role = 0; text && *text && role < ROLES; role++) {
        if (*text != ',')
            text = scan_number(text, &order_for[role]);
        if (text && *text)
            text = string_after(text, ",");
    }
    return text && !*text;
}
BOOT_OPTION("memop-max-order", parse_max_order);

/* A step of an exchange cannot be interrupted, so guests stop at 2 MiB whatever the option says. */
static unsigned int max_order(const struct domain *caller)
{
    unsigned long for_dom0 = MAX(order_for[CONTROLS_DOMAINS], order_for[OWNS_HARDWARE]);

    if (!caller->controls_domains)
        return MIN(order_for[ANY_DOMAIN], MAX_EXTENT_ORDER - 1);
    for_dom0 = MAX(for_dom0, order_for[ANY_DOMAIN]);
    return MIN(for_dom0, MAX_EXTENT_ORDER);
}

static unsigned int address_bits(const struct xen_memory_reservation *reservation)
{
    unsigned int bits = XENMEMF_get_address_bits(reservation->mem_flags);

    return bits ? MIN(bits, ANY_ADDRESS) : ANY_ADDRESS;
}

/* Guests are shown one node, so only a toolstack may name another. */
static bool can_allocate(const struct domain *caller,
                         const struct xen_memory_reservation *reservation)
{
    unsigned int flags = reservation->mem_flags;
    unsigned int node = XENMEMF_get_node(flags);

    if ((flags & XENMEMF_exact_node_request) && node != NO_NODE &&
        node >= (caller->controls_domains ? nodes.count : 1))
        return false;
    return !(flags & XENMEMF_populate_on_demand) && address_bits(reservation) > PAGE_SHIFT;
}

static struct placement place_extents(const struct domain *caller, struct domain *d,
                                      const struct xen_memory_reservation *reservation)
{
    unsigned int flags = reservation->mem_flags;
    unsigned int node = XENMEMF_get_node(flags);

    if (likely(nodes.count == 1))
        return (struct placement){ 0 };
    if (caller->controls_domains && node < nodes.count && !(flags & XENMEMF_vnode))
        return (struct placement){ BIT(node), .strict = flags & XENMEMF_exact_node_request };
    domain_update_placement(d);
    return (struct placement){ .nodes = READ_ONCE(d->placement.nodes) };
}

/*
 * A toolstack tries large extents first and then takes single pages. If the domain's nodes have
 * the memory, but only in small pieces, a refusal serves it better than a block from far away.
 */
static bool is_better_in_pieces(const struct domain *caller, const struct domain *d,
                                const struct xen_memory_reservation *reservation, node_set_t set)
{
    return set && caller != d && reservation->extent_order &&
           address_bits(reservation) == ANY_ADDRESS &&
           heap_free_frames_on(set) >= BIT(reservation->extent_order);
}

/* The list holds mfns to give back, or pfns to populate. The new mfns are written over it. */
static int change_extent(struct mm_locked mm, const struct memory_request *request,
                         const struct xen_memory_reservation *reservation)
{
    gva_t array = handle_gva(reservation->extent_start);
    gva_t place = list_element(array, request->position);
    bool increasing = request->command == XENMEM_increase_reservation;
    xen_pfn_t number = pfn_number(INVALID_PFN);

    if (!increasing && copy_from_guest(&number, place, sizeof(number)))
        return -XEN_EFAULT;
    if (request->command == XENMEM_decrease_reservation)
        return mm_give_back(mm, as_mfn(number), reservation->extent_order);

    /* A trial write, so that the domain gets no frames whose numbers it cannot learn. */
    bool reports = !gva_is_null(array) || !increasing;

    if (reports && copy_to_guest(place, &number, sizeof(number)))
        return -XEN_EFAULT;
    if (!can_allocate(request->caller, reservation)) {
        log_guest(locked_domain(mm),
                  "gets no memory on demand, from an unknown node, or below 4 KiB");
        return -XEN_ENOMEM;
    }

    mfn_t first =
        mm_populate(mm, reservation->extent_order, address_bits(reservation), as_pfn(number));

    if (mfn_is_invalid(first))
        return -XEN_ENOMEM;
    return reports ? copy_to_guest(place, &first, sizeof(first)) : 0;
}

/* Gives the number of extents done: callers expect a short count, not the reason for it. */
long memory_change_reservation(struct memory_request *request)
{
    struct xen_memory_reservation reservation;
    struct domain *d;

    if (copy_from_guest(&reservation, request->argument, sizeof(reservation)))
        return -XEN_EFAULT;
    if (reservation.nr_extents > MAX_EXTENTS || request->position > reservation.nr_extents)
        return -XEN_EINVAL;
    if (reservation.extent_order > max_order(request->caller)) {
        log_guest(request->caller, "extents of order %u refused: the limit is %u",
                  reservation.extent_order, max_order(request->caller));
        return request->position;
    }

    int error = domain_get_target(request->caller, reservation.domid, &d);

    if (error)
        return error;

    struct placement placement = place_extents(request->caller, d, &reservation);

    placement.strict |= is_better_in_pieces(request->caller, d, &reservation, placement.nodes);

    const struct placement *previous = placement_switch(&placement);
    struct mm_locked mm = mm_lock(d);

    /*@ loop invariant \at(request->position, Pre) <= request->position <= reservation.nr_extents;
        loop invariant error == -XEN_ERESTART ==> \at(request->position, Pre) < request->position;
        loop assigns error, request->position; */
    while (!error && request->position < reservation.nr_extents) {
        error = change_extent(mm, request, &reservation);
        work_spend(EXTENT_CYCLES);
        mm_admit_visitors(mm);
        if (!error && ++request->position < reservation.nr_extents && work_exhausted())
            error = -XEN_ERESTART;
    }
    mm_unlock(mm);
    placement_switch(previous);
    domain_put(d);

    if (error == -XEN_ERESTART || (error == -XEN_EFAULT && !request->position))
        return error;
    return request->position;
}

long memory_claim(const struct memory_request *request)
{
    struct xen_memory_reservation claim;
    struct domain *d;

    if (copy_from_guest(&claim, request->argument, sizeof(claim)))
        return -XEN_EFAULT;
    if (!gva_is_null(handle_gva(claim.extent_start)) || claim.extent_order || claim.mem_flags)
        return -XEN_EINVAL;

    int error = get_controlled_domain(request->caller, claim.domid, &d);

    if (error)
        return error;

    struct mm_locked mm = mm_lock(d);

    error = mm_claim(mm, claim.nr_extents);
    mm_unlock(mm);
    domain_put(d);
    return error;
}

/* Exchange. It goes in steps of one extent of the larger order, each done wholly or not at all. */

static bool exchange_is_valid(const struct domain *caller, const struct xen_memory_exchange *op)
{
    const struct xen_memory_reservation *in = &op->in, *out = &op->out;

    if (in->extent_order > max_order(caller) || out->extent_order > max_order(caller) ||
        in->nr_extents > MAX_EXTENTS || out->nr_extents > MAX_EXTENTS)
        return false;
    return in->domid == out->domid && op->nr_exchanged <= in->nr_extents &&
           in->nr_extents << in->extent_order == out->nr_extents << out->extent_order &&
           (op->nr_exchanged << in->extent_order) % BIT(out->extent_order) == 0;
}

static int exchange_step(const struct domain *caller, struct domain *d,
                         struct xen_memory_exchange *op)
{
    unsigned int order = MAX(op->in.extent_order, op->out.extent_order);
    struct exchange step = {
        .in_order = op->in.extent_order,
        .in_count = BIT(order - op->in.extent_order),
        .out_order = op->out.extent_order,
        .out_count = BIT(order - op->out.extent_order),
        .address_bits = address_bits(&op->out),
    };
    gva_t in_list = list_element(handle_gva(op->in.extent_start), op->nr_exchanged);
    gva_t out_list = list_element(handle_gva(op->out.extent_start),
                                  op->nr_exchanged << step.in_order >> step.out_order);
    bool has_lists = can_allocate(caller, &op->out) && paged_alloc(step.in, step.in_count) &&
                     paged_alloc(step.out_pfns, step.out_count) &&
                     paged_alloc(step.out, step.out_count);
    int error = has_lists ? -XEN_EFAULT : -XEN_ENOMEM;

    /* The trial write makes sure that the guest can learn its new frames. */
    if (has_lists && !paged_from_guest(step.in, in_list, step.in_count) &&
        !paged_from_guest(step.out_pfns, out_list, step.out_count) &&
        !paged_to_guest(out_list, step.out_pfns, step.out_count))
        error = mm_exchange(d, &step);
    if (!error) {
        op->nr_exchanged += step.in_count;
        error = paged_to_guest(out_list, step.out, step.out_count);
    }
    paged_free(step.in);
    paged_free(step.out_pfns);
    paged_free(step.out);
    return error;
}

long memory_exchange(const struct memory_request *request)
{
    struct xen_memory_exchange op;
    struct domain *d;

    if (copy_from_guest(&op, request->argument, sizeof(op)))
        return -XEN_EFAULT;
    if (!exchange_is_valid(request->caller, &op)) {
        log_guest(request->caller,
                  "exchange refused: its two sides differ, or their orders (%u and %u) exceed %u",
                  op.in.extent_order, op.out.extent_order, max_order(request->caller));
        return -XEN_EINVAL;
    }

    int error = domain_get_target(request->caller, op.in.domid, &d);

    if (error)
        return error;

    const struct placement placement = place_extents(request->caller, d, &op.out);
    const struct placement *previous = placement_switch(&placement);

    /*@ loop assigns error, op.nr_exchanged; */
    while (!error && op.nr_exchanged < op.in.nr_extents) {
        error = exchange_step(request->caller, d, &op);
        if (!error && op.nr_exchanged < op.in.nr_extents && work_exhausted())
            error = -XEN_ERESTART;
    }
    placement_switch(previous);
    domain_put(d);

    if (copy_to_guest(
            gva_add(request->argument, offsetof(struct xen_memory_exchange, nr_exchanged)),
            &op.nr_exchanged, sizeof(op.nr_exchanged)))
        return -XEN_EFAULT;
    return error;
}
