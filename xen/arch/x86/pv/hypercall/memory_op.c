/*
 * The memory_op hypercall: reservations, exchange, memory maps and the M2P's whereabouts.
 *
 * An interrupted operation keeps its position above the command, and the restart checks it again.
 */
#include "arch/x86/mm/locked.h"
#include "arch/x86/platform/firmware/firmware.h"
#include "arch/x86/pv/hypercall/hypercalls.h"
#include "arch/x86/pv/pv.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/grant/grant.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "common/work.h"

#include <xen/memory.h>

#define COMMAND_BITS 6

/* Leaves room for the position in an int, which is what callers pass as the command. */
#define MAX_EXTENTS (UINT32_MAX >> COMMAND_BITS)

#define NO_NODE 0xff

#define EXTENT_CYCLES 300

/* One allocation, so that object_free() releases it. */
struct guest_memory_map {
    unsigned int count;
    struct e820_entry entries[];
};

struct request {
    struct domain *caller;
    unsigned int command;
    gva_t argument;
    unsigned long position;
};

static gva_t element(gva_t array, unsigned long index)
{
    return array + index * sizeof(xen_pfn_t);
}

static int get_controlled_domain(struct domain *caller, domid_t id, struct domain **d)
{
    return caller->controls_domains ? domain_get_target(caller, id, d) : -XEN_EPERM;
}

/* Reservations. */

/* A step of an exchange cannot be interrupted, so guests stop at 2 MiB. */
static unsigned int max_order(const struct domain *caller)
{
    return caller->controls_domains ? MAX_EXTENT_ORDER : MAX_EXTENT_ORDER - 1;
}

static unsigned int address_bits(const struct xen_memory_reservation *reservation)
{
    unsigned int bits = XENMEMF_get_address_bits(reservation->mem_flags);

    return bits ? MIN(bits, ANY_ADDRESS) : ANY_ADDRESS;
}

/* All memory is on node 0, and none is populated on demand. */
static bool can_allocate(const struct xen_memory_reservation *reservation)
{
    unsigned int flags = reservation->mem_flags;
    unsigned int node = XENMEMF_get_node(flags);

    if ((flags & XENMEMF_exact_node_request) && node != 0 && node != NO_NODE)
        return false;
    return !(flags & XENMEMF_populate_on_demand) && address_bits(reservation) > PAGE_SHIFT;
}

static int change_extent(struct mm_domain *mm, const struct request *request,
                         const struct xen_memory_reservation *reservation)
{
    gva_t array = handle_gva(reservation->extent_start);
    gva_t place = element(array, request->position);
    bool increasing = request->command == XENMEM_increase_reservation;
    xen_pfn_t number = INVALID_PFN;

    if (!increasing && copy_from_guest(&number, place, sizeof(number)))
        return -XEN_EFAULT;
    if (request->command == XENMEM_decrease_reservation)
        return mm_give_back(mm, number, reservation->extent_order);

    /* A trial write, so that the domain gets no frames whose numbers it cannot learn. */
    bool reports = array || !increasing;

    if (reports && copy_to_guest(place, &number, sizeof(number)))
        return -XEN_EFAULT;
    if (!can_allocate(reservation))
        return -XEN_ENOMEM;

    number = mm_populate(mm, reservation->extent_order, address_bits(reservation), number);
    if (number == INVALID_MFN)
        return -XEN_ENOMEM;
    return reports ? copy_to_guest(place, &number, sizeof(number)) : 0;
}

/* Gives the number of extents done: callers expect a short count, not the reason for it. */
static long change_reservation(struct request *request)
{
    struct xen_memory_reservation reservation;
    struct domain *d;

    if (copy_from_guest(&reservation, request->argument, sizeof(reservation)))
        return -XEN_EFAULT;
    if (reservation.nr_extents > MAX_EXTENTS || request->position > reservation.nr_extents)
        return -XEN_EINVAL;
    if (reservation.extent_order > max_order(request->caller))
        return request->position;

    int error = domain_get_target(request->caller, reservation.domid, &d);

    if (error)
        return error;

    struct mm_domain *mm = mm_lock(d);

    while (!error && request->position < reservation.nr_extents) {
        error = change_extent(mm, request, &reservation);
        work_spend(EXTENT_CYCLES);
        if (!error && ++request->position < reservation.nr_extents && work_exhausted())
            error = -XEN_ERESTART;
    }
    mm_unlock(mm);
    domain_put(d);

    if (error == -XEN_ERESTART || (error == -XEN_EFAULT && !request->position))
        return error;
    return request->position;
}

static long claim_pages(const struct request *request)
{
    struct xen_memory_reservation claim;
    struct domain *d;

    if (copy_from_guest(&claim, request->argument, sizeof(claim)))
        return -XEN_EFAULT;
    if (handle_gva(claim.extent_start) || claim.extent_order || claim.mem_flags)
        return -XEN_EINVAL;

    int error = get_controlled_domain(request->caller, claim.domid, &d);

    if (error)
        return error;

    struct mm_domain *mm = mm_lock(d);

    error = mm_claim(mm, claim.nr_extents);
    mm_unlock(mm);
    domain_put(d);
    return error;
}

/* Only the guest knows its highest frame number. The shared page outlasts a lock holder. */
static long highest_pfn(const struct domain *d)
{
    if (READ_ONCE(d->dying))
        return -XEN_ESRCH;

    unsigned long count = READ_ONCE(d->shared->arch.max_pfn);

    return count ? MIN(count - 1, PTE_ADDRESS >> PAGE_SHIFT) : 0;
}

static long query_domain(const struct request *request)
{
    struct xen_memory_domain query;
    struct domain *d;

    if (copy_from_guest(&query, request->argument, sizeof(query)))
        return -XEN_EFAULT;

    long result = domain_get_target(request->caller, query.domid, &d);

    if (result)
        return result;

    struct mm_domain *mm = mm_lock(d);

    if (request->command == XENMEM_current_reservation)
        result = d->pages;
    else if (request->command == XENMEM_maximum_reservation)
        result = MIN(READ_ONCE(d->max_pages), UINT32_MAX);
    else
        result = highest_pfn(d);
    mm_unlock(mm);
    domain_put(d);
    return result;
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

static int exchange_step(struct domain *d, struct xen_memory_exchange *op)
{
    unsigned int order = MAX(op->in.extent_order, op->out.extent_order);
    struct exchange step = {
        .in_order = op->in.extent_order,
        .in_count = BIT(order - op->in.extent_order),
        .out_order = op->out.extent_order,
        .out_count = BIT(order - op->out.extent_order),
        .address_bits = address_bits(&op->out),
    };
    gva_t in_list = element(handle_gva(op->in.extent_start), op->nr_exchanged);
    gva_t out_list = element(handle_gva(op->out.extent_start),
                             op->nr_exchanged << step.in_order >> step.out_order);
    size_t in_size = step.in_count * sizeof(mfn_t), out_size = step.out_count * sizeof(mfn_t);
    mfn_t *in = can_allocate(&op->out) ? object_alloc(in_size + 2 * out_size) : NULL;

    if (!in)
        return -XEN_ENOMEM;

    pfn_t *pfns = in + step.in_count;
    int error = -XEN_EFAULT;

    step.in = in;
    step.out_pfns = pfns;
    step.out = pfns + step.out_count;

    /* The trial write makes sure that the guest can learn its new frames. */
    if (!copy_from_guest(in, in_list, in_size) && !copy_from_guest(pfns, out_list, out_size) &&
        !copy_to_guest(out_list, pfns, out_size)) {
        struct mm_domain *mm = mm_lock(d);

        error = mm_exchange(mm, &step);
        mm_unlock(mm);
    }
    if (!error) {
        op->nr_exchanged += step.in_count;
        error = copy_to_guest(out_list, step.out, out_size);
    }
    object_free(in);
    return error;
}

static long exchange(const struct request *request)
{
    struct xen_memory_exchange op;
    struct domain *d;

    if (copy_from_guest(&op, request->argument, sizeof(op)))
        return -XEN_EFAULT;
    if (!exchange_is_valid(request->caller, &op))
        return -XEN_EINVAL;

    int error = domain_get_target(request->caller, op.in.domid, &d);

    if (error)
        return error;
    while (!error && op.nr_exchanged < op.in.nr_extents) {
        error = exchange_step(d, &op);
        if (!error && op.nr_exchanged < op.in.nr_extents && work_exhausted())
            error = -XEN_ERESTART;
    }
    domain_put(d);

    if (copy_to_guest(request->argument + offsetof(struct xen_memory_exchange, nr_exchanged),
                      &op.nr_exchanged, sizeof(op.nr_exchanged)))
        return -XEN_EFAULT;
    return error;
}

/* Memory maps. */

static int report_map(gva_t argument, const struct e820_entry *entries, unsigned int count)
{
    struct xen_memory_map map;

    if (copy_from_guest(&map, argument, sizeof(map)))
        return -XEN_EFAULT;

    /* With no buffer, the caller asks for the count alone. */
    if (handle_gva(map.buffer)) {
        if (map.nr_entries < count)
            return -XEN_EINVAL;
        if (copy_to_guest(handle_gva(map.buffer), entries, count * sizeof(*entries)))
            return -XEN_EFAULT;
    }
    return copy_to_guest(argument + offsetof(struct xen_memory_map, nr_entries), &count,
                         sizeof(count));
}

static long get_own_map(const struct request *request)
{
    struct domain *d = request->caller;

    spin_lock(&d->lock);

    const struct guest_memory_map *map = d->pv->memory_map;
    int error = map ? report_map(request->argument, map->entries, map->count) : -XEN_ENOSYS;

    spin_unlock(&d->lock);
    return error;
}

static int replace_map(struct domain *d, const struct xen_memory_map *given)
{
    if (given->nr_entries > E820_MAX)
        return -XEN_EINVAL;

    size_t size = given->nr_entries * sizeof(struct e820_entry);
    struct guest_memory_map *map = object_alloc(sizeof(*map) + size);

    if (!map)
        return -XEN_ENOMEM;
    if (copy_from_guest(map->entries, handle_gva(given->buffer), size)) {
        object_free(map);
        return -XEN_EFAULT;
    }
    map->count = given->nr_entries;

    spin_lock(&d->lock);
    object_free(d->pv->memory_map);
    d->pv->memory_map = map;
    spin_unlock(&d->lock);
    return 0;
}

static long set_map(const struct request *request)
{
    struct xen_foreign_memory_map op;
    struct domain *d;

    if (copy_from_guest(&op, request->argument, sizeof(op)))
        return -XEN_EFAULT;

    int error = get_controlled_domain(request->caller, op.domid, &d);

    if (!error) {
        error = replace_map(d, &op.map);
        domain_put(d);
    }
    return error;
}

/* The M2P. */

static long describe_m2p(const struct request *request)
{
    struct xen_machphys_mapping mapping = {
        .v_start = M2P_GUEST_START,
        .v_end = M2P_GUEST_START + frame_count * sizeof(*m2p_table),
        .max_mfn = frame_count - 1,
    };

    return copy_to_guest(request->argument, &mapping, sizeof(mapping));
}

static long list_m2p_extents(const struct request *request)
{
    struct xen_machphys_mfn_list list;

    if (!request->caller->controls_domains)
        return -XEN_EPERM;
    if (copy_from_guest(&list, request->argument, sizeof(list)))
        return -XEN_EFAULT;

    list.nr_extents = MIN(list.max_extents, m2p_extent_count());
    for (unsigned int i = 0; i < list.nr_extents; i++) {
        xen_pfn_t mfn = m2p_extent(i);

        if (copy_to_guest(element(handle_gva(list.extent_start), i), &mfn, sizeof(mfn)))
            return -XEN_EFAULT;
    }
    return copy_to_guest(request->argument, &list, sizeof(list));
}

/* Resources. The only one is the grant table. */

static int list_grant_frames(struct domain *d, struct request *request,
                             struct xen_mem_acquire_resource *op)
{
    gva_t list = handle_gva(op->frame_list);
    unsigned int size = grants_max_frames(d);

    if (!list && !op->nr_frames) {
        op->nr_frames = size;
        return copy_to_guest(request->argument, op, sizeof(*op));
    }
    if (!list || !op->nr_frames || op->frame > size || op->nr_frames > size - op->frame)
        return -XEN_EINVAL;

    while (request->position < op->nr_frames) {
        mfn_t mfn;
        int error = grants_get_frame(d, op->frame + request->position, &mfn);

        if (!error)
            error = copy_to_guest(element(list, request->position), &mfn, sizeof(mfn));
        if (error)
            return error;
        work_spend(EXTENT_CYCLES);
        if (++request->position < op->nr_frames && work_exhausted())
            return -XEN_ERESTART;
    }
    return 0;
}

static long acquire_resource(struct request *request)
{
    struct xen_mem_acquire_resource op;
    struct domain *d;

    if (copy_from_guest(&op, request->argument, sizeof(op)))
        return -XEN_EFAULT;

    int error = get_controlled_domain(request->caller, op.domid, &d);

    if (error)
        return error;
    if (op.type != XENMEM_resource_grant_table)
        error = -XEN_EOPNOTSUPP;
    else if (op.pad || op.id != XENMEM_resource_grant_table_id_shared)
        error = -XEN_EINVAL;
    else
        error = list_grant_frames(d, request, &op);
    domain_put(d);
    return error;
}

static long dispatch(struct request *request)
{
    switch (request->command) {
    case XENMEM_increase_reservation:
    case XENMEM_decrease_reservation:
    case XENMEM_populate_physmap:
        return change_reservation(request);
    case XENMEM_exchange:
        return exchange(request);
    case XENMEM_claim_pages:
        return claim_pages(request);
    case XENMEM_current_reservation:
    case XENMEM_maximum_reservation:
    case XENMEM_maximum_gpfn:
        return query_domain(request);
    case XENMEM_maximum_ram_page:
        return frame_count; /* the tools size their view of the M2P by it */
    case XENMEM_memory_map:
        return get_own_map(request);
    case XENMEM_set_memory_map:
        return set_map(request);
    case XENMEM_machine_memory_map:
        if (!request->caller->owns_hardware)
            return -XEN_EPERM;
        return report_map(request->argument, firmware.memory_map, firmware.memory_map_entries);
    case XENMEM_machphys_mapping:
        return describe_m2p(request);
    case XENMEM_machphys_mfn_list:
        return list_m2p_extents(request);
    case XENMEM_acquire_resource:
        return acquire_resource(request);
    case XENMEM_get_vnumainfo:
        return -XEN_EOPNOTSUPP; /* libxl saves a domain only after exactly this answer */
    default:
        return -XEN_ENOSYS;
    }
}

long do_memory_op(struct vcpu *v, unsigned long *args)
{
    struct request request = {
        .caller = v->domain,
        .command = args[0] % BIT(COMMAND_BITS),
        .position = args[0] >> COMMAND_BITS,
        .argument = args[1],
    };
    long result = dispatch(&request);

    if (result == -XEN_ERESTART)
        args[0] = request.command | request.position << COMMAND_BITS;
    return result;
}
