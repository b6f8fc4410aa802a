/* Random grant calls. Whatever succeeds must have been granted, to that domain and in that way. */
#include "channels/channel_script.h"
#include "common/grant/grant_state.h"

#define REFS      3
#define MAX_BATCH 3

/* By the index of its hold. The entry is the one that the grant's first mapping found. */
static struct mapping {
    struct gnttab_map_grant_ref op;
    struct grant_entry_v1 entry;
} mappings[MAX_HOLDS];

static grant_ref_t choose_ref(void)
{
    return rarely() ? (1 + choose(GRANT_FRAMES)) * GRANTS_PER_FRAME : choose(REFS);
}

static struct guest *guest_named(const struct vcpu *v, domid_t id)
{
    CHECK(id == DOMID_SELF || id < SCRIPT_GUESTS);
    return id == DOMID_SELF ? guest_of(v) : &world.guests[id];
}

static struct grant_entry_v1 *shared_entry(const struct guest *granter, grant_ref_t ref)
{
    const struct grant_domain *grants = granter->domain->grants;

    if (!is_alive(granter) || ref >= grants->frame_count * GRANTS_PER_FRAME)
        return NULL;
    return &grant_frame_of(grants, ref)->shared[ref % GRANTS_PER_FRAME];
}

static struct grant_entry_v1 expect_granted(const struct vcpu *v, const struct guest *granter,
                                            grant_ref_t ref, bool writable)
{
    CHECK(shared_entry(granter, ref));

    struct grant_entry_v1 entry = *shared_entry(granter, ref);

    for (unsigned int i = 0; i < MAX_HOLDS; i++) {
        if (world.holds[i].mapper && world.holds[i].owner == granter && mappings[i].op.ref == ref)
            entry = mappings[i].entry;
    }
    CHECK_EQ(entry.flags & GTF_type_mask, GTF_permit_access);
    CHECK_EQ(entry.domid, v->domain->id);
    CHECK(!writable || !(entry.flags & GTF_readonly));
    CHECK_EQ(frame_of(as_mfn(entry.frame))->owner, FRAME_OWNER(granter->domain->id));
    return entry;
}

/* Gives the number of items done. What a restart leaves is never done. */
static unsigned int run_batch(struct vcpu *v, unsigned int command, unsigned int count)
{
    unsigned long args[HYPERCALL_ARGS] = { command, argument_address(v), count };
    long result = call_and_stay(v, do_grant_table_op, args);

    CHECK(result == 0 || (result == -XEN_ERESTART && args[2] < count));
    return result ? count - args[2] : count;
}

static unsigned int table_size(domid_t id)
{
    return world.guests[id].domain ? world.guests[id].domain->grants->frame_count : 0;
}

static void grow_table(struct vcpu *v)
{
    unsigned int sizes[SCRIPT_GUESTS];
    struct gnttab_setup_table *op = arguments_of(v);
    unsigned long args[HYPERCALL_ARGS] = { GNTTABOP_setup_table, argument_address(v), 1 };

    *op = (struct gnttab_setup_table){ .dom = rarely() ? choose_domain() : DOMID_SELF };
    op->nr_frames = 1 + choose(GRANT_FRAMES + 1);
    op->frame_list.p = rarely() ? NULL : (void *)(argument_address(v) + sizeof(*op));
    for (domid_t id = 0; id < SCRIPT_GUESTS; id++)
        sizes[id] = table_size(id);
    call_and_stay(v, do_grant_table_op, args);

    for (domid_t id = 0; id < SCRIPT_GUESTS; id++) {
        CHECK(table_size(id) <= GRANT_FRAMES);
        CHECK(table_size(id) == sizes[id] || id == v->domain->id || v->domain->controls_domains);
    }
    world_leave();
}

static void write_grant(struct vcpu *v)
{
    static const uint16_t kinds[] = { GTF_permit_access, GTF_permit_access,
                                      GTF_permit_access | GTF_readonly };
    struct grant_entry_v1 *entry = shared_entry(guest_of(v), choose_ref());

    if (!entry) {
        grow_table(v);
        return;
    }
    entry->flags = rarely() ? choose(256) : CHOOSE_FROM(kinds);
    entry->domid = choose_domain();
    entry->frame = mfn_number(choose_frame(v->domain->id));
}

/* An address, or with GNTMAP_contains_pte an entry, perhaps of a table that comes and goes. */
static uint64_t choose_place(const struct vcpu *v, unsigned int flags)
{
    unsigned int slot = choose(3);

    if (!(flags & GNTMAP_contains_pte))
        return rarely() ? HYPERVISOR_VIRT_START : SPARE_ADDRESS + slot * PAGE_SIZE;

    mfn_t table = choose(2) ? first_l1(v) : choose_frame(v->domain->id);

    return mfn_to_paddr(table) + (SPARE_INDEX + slot) * sizeof(pte_t) + (rarely() ? 4 : 0);
}

static void map_grants(struct vcpu *v)
{
    struct gnttab_map_grant_ref *ops = arguments_of(v);
    unsigned int count = 1 + choose(MAX_BATCH);

    if (!holds_have_room(count))
        return;
    for (unsigned int i = 0; i < count; i++) {
        ops[i].flags = choose(2 * GNTMAP_contains_pte);
        ops[i].flags |= rarely() ? 0 : GNTMAP_host_map;
        ops[i].host_addr = choose_place(v, ops[i].flags);
        ops[i].dom = choose_domain();
        ops[i].ref = choose_ref();
    }

    count = run_batch(v, GNTTABOP_map_grant_ref, count);
    for (const struct gnttab_map_grant_ref *op = ops; op < ops + count; op++) {
        totals.refused_grants += op->status != GNTST_okay;
        if (op->status != GNTST_okay)
            continue;

        struct guest *granter = guest_named(v, op->dom);
        bool writable = !(op->flags & GNTMAP_readonly);
        struct grant_entry_v1 entry = expect_granted(v, granter, op->ref, writable);
        const struct hold *hold = note_hold((struct hold){ .owner = granter,
                                                           .mfn = as_mfn(entry.frame),
                                                           .type = writable ? TYPE_WRITABLE : 0,
                                                           .mapper = guest_of(v) });

        mappings[hold - world.holds] = (struct mapping){ *op, entry };
        totals.maps++;
    }
    world_leave();
}

/* The caller's first mapping from an index on, going round; or with a handle, that one. */
static int find_mapping(const struct vcpu *v, unsigned int start, const grant_handle_t *handle)
{
    for (unsigned int step = 0; step < MAX_HOLDS; step++) {
        unsigned int i = (start + step) % MAX_HOLDS;

        if (world.holds[i].mapper == guest_of(v) && (!handle || mappings[i].op.handle == *handle))
            return (int)i;
    }
    return -1;
}

static void note_unmapping(const struct vcpu *v, const struct gnttab_unmap_grant_ref *op)
{
    int index = find_mapping(v, 0, &op->handle);

    CHECK(index >= 0);

    uint32_t *flags = &mappings[index].op.flags;

    *flags &= ~((op->host_addr ? GNTMAP_host_map : 0) | (op->dev_bus_addr ? GNTMAP_device_map : 0));
    if (!(*flags & (GNTMAP_host_map | GNTMAP_device_map))) {
        world.holds[index] = (struct hold){ 0 };
        totals.unmaps++;
    }
}

static void unmap_grants(struct vcpu *v)
{
    struct gnttab_unmap_grant_ref *ops = arguments_of(v);
    unsigned int count = 1 + choose(MAX_BATCH);

    for (unsigned int i = 0; i < count; i++) {
        int index = find_mapping(v, choose(MAX_HOLDS), NULL);
        const struct gnttab_map_grant_ref *map = &mappings[MAX(index, 0)].op;

        ops[i].handle = index < 0 || rarely() ? choose_number() : map->handle;
        ops[i].host_addr = choose(4) ? map->host_addr : choose_place(v, map->flags);
        ops[i].dev_bus_addr = rarely() ? choose_number() : map->dev_bus_addr;
        if (rarely())
            ops[i].host_addr = 0;
    }

    count = run_batch(v, GNTTABOP_unmap_grant_ref, count);
    for (unsigned int i = 0; i < count; i++) {
        if (ops[i].status == GNTST_okay)
            note_unmapping(v, &ops[i]);
    }
    world_leave();
}

static void choose_side(const struct vcpu *v, struct gnttab_copy_ptr *side, bool is_grant)
{
    side->domid = is_grant || rarely() ? choose_domain() : DOMID_SELF;
    side->u.gmfn = is_grant ? choose_ref() : mfn_number(choose_frame(v->domain->id));
    side->offset = rarely() ? choose_number() : choose(2) * (PAGE_SIZE - 16);
}

static void expect_reachable(const struct vcpu *v, const struct gnttab_copy_ptr *side, size_t size,
                             bool is_grant, bool writable)
{
    mfn_t mfn = as_mfn(side->u.gmfn);

    if (is_grant)
        mfn = as_mfn(expect_granted(v, guest_named(v, side->domid), side->u.ref, writable).frame);
    else
        CHECK_EQ(frame_of(mfn)->owner, FRAME_OWNER(v->domain->id));
    CHECK(side->offset + size <= PAGE_SIZE);
    CHECK(!writable || frame_of(mfn)->type == TYPE_WRITABLE);
}

static void copy_grants(struct vcpu *v)
{
    struct gnttab_copy *ops = arguments_of(v);
    unsigned int count = 1 + choose(MAX_BATCH);

    for (unsigned int i = 0; i < count; i++) {
        if (i && choose(2)) {
            ops[i] = ops[i - 1];
            continue;
        }
        ops[i].flags = choose(4);
        ops[i].len = rarely() ? choose_number() : choose(18);
        choose_side(v, &ops[i].source, ops[i].flags & GNTCOPY_source_gref);
        choose_side(v, &ops[i].dest, ops[i].flags & GNTCOPY_dest_gref);
    }

    count = run_batch(v, GNTTABOP_copy, count);
    for (const struct gnttab_copy *op = ops; op < ops + count; op++) {
        if (op->status != GNTST_okay)
            continue;
        expect_reachable(v, &op->source, op->len, op->flags & GNTCOPY_source_gref, false);
        expect_reachable(v, &op->dest, op->len, op->flags & GNTCOPY_dest_gref, true);
        totals.copies++;
    }
    world_leave();
}

/* The queries, and for any command a list that cannot be read. */
static void ask_or_fail(struct vcpu *v)
{
    static const unsigned int queries[] = { GNTTABOP_query_size, GNTTABOP_get_version,
                                            GNTTABOP_set_version };
    unsigned int count = 1 + rarely();

    if (choose(2)) {
        *(uint32_t *)arguments_of(v) = choose_domain();
        hypercall(v, do_grant_table_op, CHOOSE_FROM(queries), argument_address(v), count, 0);
    } else {
        CHECK(hypercall(v, do_grant_table_op, choose(16), 0, rarely() ? UINT32_MAX : count, 0) < 0);
    }
}

void act_on_grants(struct vcpu *v)
{
    static void (*const actions[])(struct vcpu *) = {
        write_grant, write_grant,  write_grant,  map_grants,  map_grants,
        map_grants,  unmap_grants, unmap_grants, copy_grants, ask_or_fail,
    };

    CHOOSE_FROM(actions)(v);
}
