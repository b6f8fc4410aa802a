/* The machine and the guests of the mm tests. */
#include "mm_world.h"

#include <stdlib.h>
#include <string.h>

#include "arch/x86/cpu/features.h"
#include "arch/x86/cpu/spec_ctrl_option.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/cpu.h"
#include "common/port/guest_frames.h"
#include "common/work.h"

struct spec_ctrl_option spec_ctrl_option;

#define MAX_RESTARTS 10000
#define GUEST_PAGES  1200

struct world world;

/* The machine. */

void world_start(void)
{
    static struct frame frames[WORLD_FRAMES];
    static struct tlb_cpu tlb_cpus[FAKE_CPUS];

    cpu_features.physical_bits = 40;
    cpu_features.pcid = cpu_features.invpcid = tlb_settings.use_invpcid = true;
    frame_table = frames;
    frame_count = WORLD_FRAMES;
    direct_map = aligned_alloc(MIB(8), WORLD_FRAMES * PAGE_SIZE);
    CHECK(direct_map);

    /* All ones is what the M2P starts with, and what no scrubbed frame holds. */
    memset(direct_map, 0xff, WORLD_FRAMES * PAGE_SIZE);
    m2p_table = mfn_to_virt(M2P_MFN);
    heap_declare_ram(as_mfn(FIRST_HEAP_FRAME), FIRST_DEVICE_FRAME - FIRST_HEAP_FRAME);
    heap_declare_ram(as_mfn(END_OF_DEVICE_FRAMES), WORLD_FRAMES - END_OF_DEVICE_FRAMES);
    heap_add_frames(as_mfn(FIRST_HEAP_FRAME), FIRST_DEVICE_FRAME - FIRST_HEAP_FRAME);
    heap_add_frames(as_mfn(END_OF_DEVICE_FRAMES), FIRST_M2P_FRAME - END_OF_DEVICE_FRAMES);

    for (unsigned int cpu = 0; cpu < FAKE_CPUS; cpu++) {
        fake_select_cpu(cpu);
        tlb_start_cpu(&tlb_cpus[cpu], heap_alloc(0, ANY_ADDRESS));
    }
    world.budget = WORK_BUDGET;
}

static mfn_t hogged[WORLD_FRAMES];
static unsigned int hogged_count;

void world_hog_memory(unsigned long spare)
{
    while (heap_free_frames() > spare)
        hogged[hogged_count++] = heap_alloc_unscrubbed(0);
}

void world_release_memory(void)
{
    while (hogged_count)
        heap_free(hogged[--hogged_count], 0);
}

/* Entries and exits, as the entry code makes them. Between calls, every loaded vCPU is running. */

static void enter_hypervisor(void)
{
    const struct vcpu *v = this_cpu()->vcpu;

    if (v && v->xpti->entry->tlb.hypervisor_cr3)
        hw_write_cr3(v->xpti->entry->tlb.hypervisor_cr3);
    this_cpu()->work_left = world.budget;
}

static void enter_guest(void)
{
    unsigned long cr3 = this_cpu()->vcpu ? tlb_prepare_exit() : 0;

    if (cr3)
        hw_write_cr3(cr3);
}

void fake_handle_ipi(void)
{
    enter_hypervisor();
    tlb_serve_requests();
    enter_guest();
}

void world_stop(struct vcpu *v)
{
    if (v->xpti->tlb.cpu == TLB_NOT_LOADED)
        return;
    fake_select_cpu(v->xpti->tlb.cpu);
    enter_hypervisor();
    tlb_unload();
    this_cpu()->vcpu = NULL;
}

void world_run(struct vcpu *v, unsigned int cpu)
{
    world_stop(v);
    fake_select_cpu(cpu);
    if (this_cpu()->vcpu)
        world_stop(this_cpu()->vcpu);
    this_cpu()->vcpu = v;
    tlb_load(&v->xpti->tlb);
    enter_guest();
}

void world_enter(struct vcpu *v)
{
    if (v->xpti->tlb.cpu == TLB_NOT_LOADED)
        world_run(v, (v->domain->id * GUEST_VCPUS + v->id) % FAKE_CPUS);
    fake_select_cpu(v->xpti->tlb.cpu);
    enter_hypervisor();
}

static void free_dead_guests(void)
{
    for (struct guest *guest = world.guests; guest < world.guests + MAX_GUESTS; guest++) {
        if (guest->references || !guest->domain.mm)
            continue;
        if (world.before_free)
            world.before_free(&guest->domain);
        for_each_vcpu (v, &guest->domain) {
            mm_vcpu_destroy(v);
            xpti_vcpu_destroy(v);
        }
        mm_domain_destroy(&guest->domain);
        xpti_domain_destroy(&guest->domain);
        object_free(guest->pv.memory_map);
    }
}

void world_leave_unchecked(void)
{
    enter_guest();
    free_dead_guests();
}

void world_leave(void)
{
    world_leave_unchecked();
    model_check();
}

void world_enter_anywhere(void)
{
    fake_select_cpu(0);
    enter_hypervisor();
}

void world_visit_user_mode(struct vcpu *v)
{
    if (mfn_is_invalid(mm_root(v, MODE_USER)))
        return;
    for (unsigned int i = 0; i < 2; i++) {
        world_enter(v);
        tlb_toggle_mode();
        enter_guest();
        model_check_tlb();
    }
}

/* Held frames and grants. */

static struct hold *unused_hold(void)
{
    for (struct hold *hold = world.holds; hold < world.holds + MAX_HOLDS; hold++) {
        if (!hold->owner)
            return hold;
    }
    return NULL;
}

static struct hold *take_hold(struct guest *owner, mfn_t mfn, enum frame_type type)
{
    struct hold *hold = unused_hold();
    struct domain *d = &owner->domain;

    if (!hold || (type == TYPE_DESCRIPTORS ? mm_get_descriptor_frame(d, mfn)
                                           : arch_frame_get(d, mfn, type == TYPE_WRITABLE)))
        return NULL;
    *hold = (struct hold){ .owner = owner, .mfn = mfn, .type = type };
    return hold;
}

static void drop_hold(struct hold *hold)
{
    if (hold->type == TYPE_DESCRIPTORS)
        mm_put_descriptor_frame(&hold->owner->domain, hold->mfn);
    else
        arch_frame_put(&hold->owner->domain, hold->mfn, hold->type == TYPE_WRITABLE);
    *hold = (struct hold){ 0 };
}

struct hold *hold_frame(struct guest *owner, mfn_t mfn, enum frame_type type)
{
    world_enter_anywhere();

    struct hold *hold = take_hold(owner, mfn, type);

    world_leave();
    return hold;
}

void release_hold(struct hold *hold)
{
    world_enter_anywhere();
    drop_hold(hold);
    world_leave();
}

static unsigned int grant_flags(const struct hold *hold)
{
    return GNTMAP_host_map | GNTMAP_contains_pte | (hold->type == TYPE_NONE ? GNTMAP_readonly : 0);
}

struct hold *grant_map(struct vcpu *v, struct guest *owner, mfn_t mfn, bool writable,
                       paddr_t entry_address)
{
    world_enter(v);

    struct hold *hold = take_hold(owner, mfn, writable ? TYPE_WRITABLE : TYPE_NONE);

    if (hold && arch_grant_map(v, entry_address, grant_flags(hold), mfn) != GNTST_okay) {
        drop_hold(hold);
        hold = NULL;
    }
    if (hold) {
        hold->mapper = guest_of(v);
        hold->entry_address = entry_address;
    }
    world_leave();
    return hold;
}

bool grant_unmap(struct hold *hold)
{
    struct vcpu *v = &hold->mapper->vcpus[0];

    world_enter(v);

    int status = arch_grant_unmap(v, hold->entry_address, grant_flags(hold), hold->mfn);

    if (status == GNTST_okay) {
        arch_flush_domain(v->domain);
        drop_hold(hold);
    }
    world_leave();
    return status == GNTST_okay;
}

/* Guests. */

static mfn_t populate(struct guest *guest, unsigned int order)
{
    struct mm_locked mm = mm_lock(&guest->domain);
    mfn_t mfn = mm_populate(mm, order, ANY_ADDRESS, as_pfn(guest->domain.pages));

    mm_unlock(mm);
    CHECK(!mfn_is_invalid(mfn));
    return mfn;
}

static void build_tables(struct guest *guest)
{
    for (unsigned int level = 1; level <= TOP_LEVEL; level++)
        guest->tables[level] = populate(guest, 0);
    for (unsigned int level = 2; level <= TOP_LEVEL; level++)
        table_of(guest->tables[level])[table_index(BASE_ADDRESS, level)] =
            pte_make(guest->tables[level - 1], READ_WRITE);

    guest->arguments = populate(guest, __builtin_ctz(GUEST_VCPUS * ARGUMENT_PAGES));
    for (unsigned int i = 0; i < GUEST_VCPUS * ARGUMENT_PAGES; i++)
        table_of(guest->tables[1])[i] = pte_make(mfn_add(guest->arguments, i), READ_WRITE);
}

static void create_vcpu(struct guest *guest, unsigned int id)
{
    struct vcpu *v = &guest->vcpus[id];

    v->pv = &guest->pv_vcpus[id];
    v->info = &guest->domain.shared->vcpu_info[id];
    CHECK_EQ(xpti_vcpu_init(v), 0);
    CHECK_EQ(mm_vcpu_init(v), 0);
}

struct guest *guest_create(domid_t id, struct isolation isolation)
{
    struct guest *guest = &world.guests[id];
    struct domain *d = &guest->domain;

    CHECK_EQ(guest->references, 0);
    *guest = (struct guest){ .references = 1 };
    *d = (struct domain){ .id = id,
                          .controls_domains = id == 0,
                          .owns_hardware = id == 0,
                          .vcpu_count = GUEST_VCPUS,
                          .vcpus = guest->vcpu_list,
                          .pv = &guest->pv,
                          .max_pages = GUEST_PAGES };
    spin_init(&d->lock, LOCK_DOMAIN, id);
    for (unsigned int i = 0; i < GUEST_VCPUS; i++) {
        guest->vcpus[i] = (struct vcpu){ .domain = d, .id = i };
        guest->vcpu_list[i] = &guest->vcpus[i];
    }

    world_enter_anywhere();
    CHECK_EQ(xpti_domain_init(d), 0);
    d->xpti->isolation = isolation;
    CHECK_EQ(mm_domain_init(d), 0);
    d->shared = mfn_to_virt(arch_frame_alloc_shared(d));
    for (unsigned int i = 0; i < GUEST_VCPUS; i++)
        create_vcpu(guest, i);
    build_tables(guest);

    this_cpu()->work_left = WORK_BUDGET;
    CHECK_EQ(mm_pin_table(d, guest->tables[TOP_LEVEL], TOP_LEVEL), 0);
    for_each_vcpu (v, d)
        CHECK_EQ(mm_set_roots(v, guest->tables[TOP_LEVEL], INVALID_MFN), 0);
    world_leave();
    return guest;
}

void guest_destroy(struct guest *guest)
{
    struct domain *d = &guest->domain;
    int result;

    d->dying = true;
    for_each_vcpu (v, d)
        world_stop(v);

    for (unsigned int round = 0;; round++) {
        CHECK(round < MAX_RESTARTS);
        world_enter_anywhere();
        result = mm_domain_relinquish(d);
        world_leave();
        if (result != -XEN_ERESTART)
            break;
        world.restarts++;
    }
    CHECK_EQ(result, 0);

    world_enter_anywhere();
    for (struct hold *hold = world.holds; hold < world.holds + MAX_HOLDS; hold++) {
        if (hold->mapper == guest || (hold->owner == guest && !hold->mapper))
            drop_hold(hold);
    }
    arch_frame_put(d, virt_to_mfn(d->shared), true);
    d->shared = NULL;
    domain_put(d);
    world_leave();
}

struct vcpu *start_vcpu(domid_t id)
{
    if (!frame_count)
        world_start();
    return guest_create(id, (struct isolation){ true, TLB_TAGGED })->vcpus;
}

mfn_t new_frame(const struct vcpu *v)
{
    return populate(guest_of(v), 0);
}

/* Hypercalls. */

void *arguments_of(const struct vcpu *v)
{
    return mfn_to_virt(mfn_add(guest_of(v)->arguments, (size_t)v->id * ARGUMENT_PAGES));
}

unsigned long argument_address(const struct vcpu *v)
{
    return BASE_ADDRESS + v->id * PAGE_SIZE * ARGUMENT_PAGES;
}

long hypercall_once(struct vcpu *v, hypercall_handler *handler, unsigned long *args)
{
    world_enter(v);

    long result = handler(v, args);

    world_leave();
    world.restarts += result == -XEN_ERESTART;
    return result;
}

long hypercall(struct vcpu *v, hypercall_handler *handler, unsigned long a0, unsigned long a1,
               unsigned long a2, unsigned long a3)
{
    unsigned long args[HYPERCALL_ARGS] = { a0, a1, a2, a3 };

    for (unsigned int round = 0;; round++) {
        long result = hypercall_once(v, handler, args);

        if (result != -XEN_ERESTART)
            return result;
        CHECK(round < MAX_RESTARTS);
    }
}

long write_entry_from(struct vcpu *v, mfn_t table, unsigned int index, pte_t entry, domid_t source)
{
    struct mmu_update *update = arguments_of(v);

    *update = (struct mmu_update){ mfn_to_paddr(table) + index * sizeof(pte_t), entry };
    return hypercall(v, do_mmu_update, argument_address(v), 1, 0, source);
}

long write_entry(struct vcpu *v, mfn_t table, unsigned int index, pte_t entry)
{
    return write_entry_from(v, table, index, entry, DOMID_SELF);
}

static long single_mmuext(struct vcpu *v, unsigned int command, unsigned long argument)
{
    struct mmuext_op *op = arguments_of(v);

    *op = (struct mmuext_op){ .cmd = command, .arg1.mfn = argument };
    return hypercall(v, do_mmuext_op, argument_address(v), 1, 0, DOMID_SELF);
}

long mmuext(struct vcpu *v, unsigned int command, mfn_t mfn)
{
    return single_mmuext(v, command, mfn_number(mfn));
}

long request_flush(struct vcpu *v, unsigned int command, unsigned long address)
{
    return single_mmuext(v, command, address);
}

long pin(struct vcpu *v, mfn_t mfn, unsigned int level)
{
    return mmuext(v, MMUEXT_PIN_L1_TABLE + level - 1, mfn);
}

long change_extent(struct vcpu *v, unsigned int command, xen_pfn_t *extent, unsigned int order)
{
    struct xen_memory_reservation *reservation = arguments_of(v);
    xen_pfn_t *list = (xen_pfn_t *)(reservation + 1);

    *reservation = (struct xen_memory_reservation){
        .extent_start.p = (xen_pfn_t *)(argument_address(v) + sizeof(*reservation)),
        .nr_extents = 1,
        .extent_order = order,
        .domid = DOMID_SELF,
    };
    *list = *extent;

    long result = hypercall(v, do_memory_op, command, argument_address(v), 0, 0);

    *extent = *list;
    return result;
}
