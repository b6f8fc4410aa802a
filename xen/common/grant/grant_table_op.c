/*
 * The grant_table_op hypercall. Each item of a batch has a status of its own, so a refused item
 * does not end the batch. An interrupted batch is made again for the items that remain.
 */
#include "common/console/console.h"
#include "common/domain/hypercall.h"
#include "common/grant/grant_state.h"
#include "common/port/guest_copy.h"
#include "common/work.h"

struct domain *grant_find_domain(struct domain **kept, struct domain *caller, domid_t id)
{
    if (id == DOMID_SELF || id == caller->id)
        return caller;
    if (!*kept || (*kept)->id != id) {
        grant_forget_domain(kept);
        *kept = domain_get(id);
    }
    return *kept;
}

void grant_forget_domain(struct domain **kept)
{
    if (*kept)
        domain_put(*kept);
    *kept = NULL;
}

int grant_refuse(const struct domain *caller, int status, const char *cause)
{
    log_guest(caller, "grant operation refused: %s", cause);
    return status;
}

int grant_batch_advance(struct grant_batch *batch, size_t item_size, unsigned int cycles)
{
    batch->next = gva_add(batch->next, item_size);
    batch->count--;
    work_spend(cycles);
    if (unlikely(batch->refusals->count))
        late_lines_print(batch->refusals);
    return batch->count && work_exhausted() ? -XEN_ERESTART : 0;
}

static int status_of_target(int error)
{
    return error == -XEN_EPERM ? GNTST_permission_denied : GNTST_bad_domain;
}

/* Asks for the last frame first, so that the table has grown before anything is listed. */
static int list_frames(struct domain *d, struct gnttab_setup_table *op)
{
    op->status = GNTST_general_error;
    for (unsigned int i = op->nr_frames; i-- > 0;) {
        mfn_t mfn;
        int error = grants_get_frame(d, i, &mfn);

        if (error)
            return error == -XEN_ERESTART ? error : 0;
        if (copy_to_guest(gva_add(handle_gva(op->frame_list), i * sizeof(mfn)), &mfn,
                          sizeof(mfn))) {
            op->status = GNTST_bad_virt_addr;
            return 0;
        }
    }
    op->status = GNTST_okay;
    return 0;
}

static int setup_table(struct domain *caller, gva_t argument)
{
    struct gnttab_setup_table op;
    struct domain *d;
    int error;

    if (copy_from_guest(&op, argument, sizeof(op)))
        return -XEN_EFAULT;
    error = domain_get_target(caller, op.dom, &d);
    if (error) {
        op.status = status_of_target(error);
    } else {
        error = list_frames(d, &op);
        domain_put(d);
        if (error)
            return error;
    }
    return copy_to_guest(argument, &op, sizeof(op));
}

static int query_size(struct domain *caller, gva_t argument)
{
    struct gnttab_query_size op;
    struct domain *d;
    int error;

    if (copy_from_guest(&op, argument, sizeof(op)))
        return -XEN_EFAULT;
    error = domain_get_target(caller, op.dom, &d);
    op.status = error ? status_of_target(error) : GNTST_okay;
    if (!error) {
        op.nr_frames = READ_ONCE(d->grants->frame_count);
        op.max_nr_frames = d->grants->max_frames;
        domain_put(d);
    }
    return copy_to_guest(argument, &op, sizeof(op));
}

static int set_version(gva_t argument)
{
    struct gnttab_set_version op;
    uint32_t wanted;

    if (copy_from_guest(&op, argument, sizeof(op)))
        return -XEN_EFAULT;
    wanted = op.version;
    op.version = 1;
    if (copy_to_guest(argument, &op, sizeof(op)))
        return -XEN_EFAULT;
    if (wanted == 2)
        return -XEN_ENOSYS;
    return wanted == 1 ? 0 : -XEN_EINVAL;
}

static int get_version(struct domain *caller, gva_t argument)
{
    struct gnttab_get_version op;
    struct domain *d;
    int error;

    if (copy_from_guest(&op, argument, sizeof(op)))
        return -XEN_EFAULT;
    error = domain_get_target(caller, op.dom, &d);
    if (error)
        return error;
    domain_put(d);
    op.version = 1;
    return copy_to_guest(argument, &op, sizeof(op));
}

static int run_command(struct vcpu *v, unsigned int command, struct grant_batch *batch)
{
    switch (command) {
    case GNTTABOP_map_grant_ref:
        return grant_map_batch(v, batch);
    case GNTTABOP_unmap_grant_ref:
        return grant_unmap_batch(v, batch);
    case GNTTABOP_copy:
        return grant_copy_batch(v->domain, batch);
    case GNTTABOP_setup_table:
        return batch->count == 1 ? setup_table(v->domain, batch->next) : -XEN_EINVAL;
    case GNTTABOP_query_size:
        return batch->count == 1 ? query_size(v->domain, batch->next) : -XEN_EINVAL;
    case GNTTABOP_set_version:
        return set_version(batch->next);
    case GNTTABOP_get_version:
        return get_version(v->domain, batch->next);
    default:
        return -XEN_ENOSYS;
    }
}

long do_grant_table_op(struct vcpu *v, unsigned long *args)
{
    struct late_lines refusals;
    struct grant_batch batch = { as_gva(args[1]), args[2], &refusals };

    late_lines_begin(&refusals);

    int error = batch.count > INT32_MAX ? -XEN_EINVAL : run_command(v, args[0], &batch);

    late_lines_end(&refusals);
    if (error == -XEN_ERESTART) {
        args[1] = gva_value(batch.next);
        args[2] = batch.count;
    }
    return error;
}
