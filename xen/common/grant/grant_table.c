/*
 * A domain's table of grants, and the hypercall. An entry's GTF_reading and GTF_writing flags, its
 * pin counts and the references to its frame change together, under the granter's lock.
 */
#include "common/console/console.h"
#include "common/control/debug_keys.h"
#include "common/control/hypfs.h"
#include "common/domain/hypercall.h"
#include "common/grant/pins.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "common/port/guest_frames.h"
#include "common/work.h"
#include "lib/format.h"
#include "lib/options.h"

#define FRAMES_LIMIT        4096
#define HANDLE_FRAMES_LIMIT 32768

/* A granter that keeps rewriting an entry must not hold the CPU. */
#define CLAIM_ATTEMPTS 5

#define DUMPED_GRANTS 32

#define FRAME_COST 1000

static unsigned int default_max_frames = 64;
static unsigned int default_max_handle_frames = 1024;

static bool parse_limit(const char *text, unsigned int least, unsigned int most,
                        unsigned int *limit)
{
    unsigned long value;

    if (!parse_number(text, &value) || value < least || value > most)
        return false;
    WRITE_ONCE(*limit, value);
    return true;
}

static bool parse_max_frames(const char *text)
{
    return parse_limit(text, 1, FRAMES_LIMIT, &default_max_frames);
}
BOOT_OPTION("gnttab_max_frames", parse_max_frames);

static bool parse_max_handle_frames(const char *text)
{
    return parse_limit(text, 0, HANDLE_FRAMES_LIMIT, &default_max_handle_frames);
}
BOOT_OPTION("gnttab_max_maptrack_frames", parse_max_handle_frames);

static void describe_max_frames(char *text, size_t size)
{
    format(text, size, "%u", default_max_frames);
}
HYPFS_PARAMETER("gnttab_max_frames", parse_max_frames, describe_max_frames);

static void describe_max_handle_frames(char *text, size_t size)
{
    format(text, size, "%u", default_max_handle_frames);
}
HYPFS_PARAMETER("gnttab_max_maptrack_frames", parse_max_handle_frames, describe_max_handle_frames);

int grants_init(struct domain *d, int max_frames, int max_maptrack_frames)
{
    struct grant_domain *grants;

    if (max_frames == 0 || max_frames > FRAMES_LIMIT || max_maptrack_frames > HANDLE_FRAMES_LIMIT) {
        log_guest(d, "may have 1 to %u grant frames and up to %u maptrack frames", FRAMES_LIMIT,
                  HANDLE_FRAMES_LIMIT);
        return -XEN_EINVAL;
    }
    grants = object_alloc(sizeof(*grants));
    if (!grants)
        return -XEN_ENOMEM;
    d->grants = grants;

    spin_init(&grants->lock, LOCK_GRANTS, d->id);
    grants->first_free_handle = NO_HANDLE;
    grants->max_frames = max_frames < 0 ? default_max_frames : (unsigned int)max_frames;
    grants->max_handle_frames =
        max_maptrack_frames < 0 ? default_max_handle_frames : (unsigned int)max_maptrack_frames;
    grants->frames = object_alloc(grants->max_frames * sizeof(struct grant_frame));
    return grants->frames ? 0 : -XEN_ENOMEM;
}

static int count_frame(void)
{
    work_spend(FRAME_COST);
    return work_exhausted() ? -XEN_ERESTART : 0;
}

int grants_release(struct domain *d)
{
    struct grant_domain *grants = d->grants;
    int error;

    if (!grants)
        return 0;
    error = grant_drop_handles(d);
    if (error)
        return error;

    /* The private copies stay, for the pins that other domains still hold. */
    spin_lock(&grants->lock);
    for (unsigned int i = 0; i < grants->frame_count && !error; i++) {
        if (!grants->frames[i].shared)
            continue;
        arch_frame_put(d, virt_to_mfn(grants->frames[i].shared), true);
        grants->frames[i].shared = NULL;
        error = count_frame();
    }
    spin_unlock(&grants->lock);
    return error;
}

void grants_destroy(struct domain *d)
{
    struct grant_domain *grants = d->grants;

    if (!grants)
        return;
    for (unsigned int i = 0; i < grants->frame_count; i++)
        object_free(grants->frames[i].active);
    object_free(grants->frames);
    object_free(grants->handle_frames);
    object_free(grants);
    d->grants = NULL;
}

unsigned int grants_max_frames(const struct domain *d)
{
    return d->grants->max_frames;
}

static int add_frame(struct domain *d)
{
    struct grant_domain *grants = d->grants;
    struct active_grant *active = object_alloc(GRANTS_PER_FRAME * sizeof(*active));
    mfn_t mfn = active ? arch_frame_alloc_shared(d) : INVALID_MFN;

    if (mfn == INVALID_MFN) {
        object_free(active);
        return -XEN_ENOMEM;
    }
    grants->frames[grants->frame_count++] = (struct grant_frame){ mfn_to_virt(mfn), active };
    return 0;
}

int grants_get_frame(struct domain *d, unsigned int index, mfn_t *mfn)
{
    struct grant_domain *grants = d->grants;
    int error = 0;

    spin_lock(&grants->lock);
    if (d->dying || index >= grants->max_frames)
        error = -XEN_EINVAL;
    while (!error && grants->frame_count <= index) {
        error = add_frame(d);
        if (!error && grants->frame_count <= index)
            error = count_frame();
    }
    if (!error)
        *mfn = virt_to_mfn(grants->frames[bounded_index(index, grants->frame_count)].shared);
    spin_unlock(&grants->lock);
    return error;
}

int grant_hold_frame(struct domain *owner, mfn_t mfn, bool writable)
{
    if (!arch_frame_get(owner, mfn, writable))
        return GNTST_okay;

    /* The ABI tells a frame that is not the owner's from one that cannot be written. */
    if (!writable || arch_frame_get(owner, mfn, false))
        return GNTST_bad_page;
    arch_frame_put(owner, mfn, false);
    return GNTST_general_error;
}

/* Marks an unpinned entry as in use, unless its granter withdraws it first, and copies it. */
static int claim_entry(struct grant_entry_v1 *shared, struct active_grant *active, domid_t grantee,
                       bool writable)
{
    uint32_t *header = (uint32_t *)shared; /* the flags, then the domain */
    uint32_t seen = READ_ONCE(*header);
    uint32_t in_use = GTF_reading | (writable ? GTF_writing : 0);

    for (unsigned int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
        if ((seen & GTF_type_mask) != GTF_permit_access || seen >> 16 != grantee ||
            (writable && (seen & GTF_readonly)))
            break;
        if (__atomic_compare_exchange_n(header, &seen, seen | in_use, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED)) {
            active->mfn = READ_ONCE(shared->frame);
            active->grantee = grantee;
            active->read_only = seen & GTF_readonly;
            return GNTST_okay;
        }
    }
    return GNTST_general_error;
}

/* Clears the flags that no pin accounts for. */
static void clear_unused_flags(struct grant_entry_v1 *shared, const struct active_grant *active)
{
    uint16_t unused = GTF_writing | (active->pins ? 0 : GTF_reading);

    if (!active->write_pins)
        __atomic_fetch_and(&shared->flags, ~unused, __ATOMIC_SEQ_CST);
}

static int pin_locked(struct domain *granter, grant_ref_t ref, domid_t grantee, bool writable,
                      mfn_t *mfn)
{
    struct grant_domain *grants = granter->grants;
    unsigned long entries = grants->frame_count * GRANTS_PER_FRAME;
    struct grant_entry_v1 *shared;
    struct active_grant *active;
    int status;

    if (granter->dying)
        return GNTST_bad_domain;
    if (ref >= entries)
        return GNTST_bad_gntref;
    ref = bounded_index(ref, entries);
    shared = &grants->frames[ref / GRANTS_PER_FRAME].shared[ref % GRANTS_PER_FRAME];
    active = &grants->frames[ref / GRANTS_PER_FRAME].active[ref % GRANTS_PER_FRAME];

    if (!active->pins) {
        status = claim_entry(shared, active, grantee, writable);
        if (status != GNTST_okay)
            return status;
    } else if (active->grantee != grantee || (writable && active->read_only)) {
        return GNTST_general_error;
    } else if (writable && !active->write_pins) {
        __atomic_fetch_or(&shared->flags, GTF_writing, __ATOMIC_SEQ_CST);
    }

    status = grant_hold_frame(granter, active->mfn, writable);
    if (status != GNTST_okay) {
        clear_unused_flags(shared, active);
        return status;
    }
    active->pins++;
    active->write_pins += writable;
    *mfn = active->mfn;
    return GNTST_okay;
}

int grant_pin(struct domain *granter, grant_ref_t ref, domid_t grantee, bool writable, mfn_t *mfn)
{
    int status;

    spin_lock(&granter->grants->lock);
    status = pin_locked(granter, ref, grantee, writable, mfn);
    spin_unlock(&granter->grants->lock);
    return status;
}

void grant_unpin(struct domain *granter, grant_ref_t ref, bool writable)
{
    struct grant_domain *grants = granter->grants;
    struct grant_frame *frame = &grants->frames[ref / GRANTS_PER_FRAME];
    struct active_grant *active = &frame->active[ref % GRANTS_PER_FRAME];

    spin_lock(&grants->lock);
    /* The reference goes first: a granter that sees the flags clear may retype the frame. */
    arch_frame_put(granter, active->mfn, writable);
    active->pins--;
    active->write_pins -= writable;
    if (frame->shared)
        clear_unused_flags(&frame->shared[ref % GRANTS_PER_FRAME], active);
    spin_unlock(&grants->lock);
}

mfn_t grant_pinned_frame(const struct domain *granter, grant_ref_t ref)
{
    return granter->grants->frames[ref / GRANTS_PER_FRAME].active[ref % GRANTS_PER_FRAME].mfn;
}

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

int grant_batch_advance(struct grant_batch *batch, size_t item_size, unsigned int cycles)
{
    batch->next += item_size;
    batch->count--;
    work_spend(cycles);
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
        if (copy_to_guest(handle_gva(op->frame_list) + i * sizeof(mfn), &mfn, sizeof(mfn))) {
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
    struct grant_batch batch = { args[1], args[2] };
    int error = batch.count > INT32_MAX ? -XEN_EINVAL : run_command(v, args[0], &batch);

    if (error == -XEN_ERESTART) {
        args[1] = batch.next;
        args[2] = batch.count;
    }
    return error;
}

static void print_pinned_grants(const struct domain *d)
{
    const struct grant_domain *grants = d->grants;
    unsigned int pinned = 0;

    for (grant_ref_t ref = 0; ref < grants->frame_count * GRANTS_PER_FRAME; ref++) {
        const struct active_grant *active =
            &grants->frames[ref / GRANTS_PER_FRAME].active[ref % GRANTS_PER_FRAME];

        if (active->pins && pinned++ < DUMPED_GRANTS)
            printk("  grant %u: frame %#x to d%u, %u pins, %u of them writable", ref, active->mfn,
                   active->grantee, active->pins, active->write_pins);
    }
    printk("  %u grants in use", pinned);
}

static void dump_grant_tables(void)
{
    struct domain *d;

    for (unsigned int id = 0; (d = domain_get_from(id)); domain_put(d)) {
        id = d->id + 1;
        spin_lock(&d->grants->lock);
        printk("Grant table of d%u: version 1, %u of %u frames", d->id, d->grants->frame_count,
               d->grants->max_frames);
        print_pinned_grants(d);
        grant_print_handles(d);
        spin_unlock(&d->grants->lock);
    }
}
DEBUG_KEY('g', "print grant table usage", dump_grant_tables);

void grants_mark_writable_dirty(struct domain *d)
{
    struct grant_domain *grants = d->grants;

    spin_lock(&grants->lock);
    for (grant_ref_t ref = 0; ref < grants->frame_count * GRANTS_PER_FRAME; ref++) {
        const struct active_grant *active =
            &grants->frames[ref / GRANTS_PER_FRAME].active[ref % GRANTS_PER_FRAME];

        if (active->write_pins)
            arch_mark_dirty(d, active->mfn);
    }
    spin_unlock(&grants->lock);
}
