/*
 * Loads roots and flushes them on the calling CPU. tlb.h defines the terms.
 *
 * Modes change in one order: the hypervisor root, whose PCID is 0; then CR4; then a guest root.
 * Clearing PCIDE or changing PGE empties the TLB, so no entry outlives the mode that made it.
 */
#include "arch/x86/hw/hw.h"
#include "arch/x86/tlb/tlb.h"
#include "common/cpu.h"

#define PCID_MASK 0xfff

struct tlb_settings tlb_settings = { .selective = true };

static struct tlb_cpu *this_tlb(void)
{
    return this_cpu()->tlb;
}

static void set_cr4(struct tlb_cpu *cpu, unsigned long cr4)
{
    if (cr4 == cpu->cr4)
        return;
    hw_write_cr4(cr4);
    cpu->cr4 = cr4;
}

void tlb_start_cpu(struct tlb_cpu *cpu, mfn_t hypervisor_root)
{
    *cpu = (struct tlb_cpu){ .hypervisor_root = hypervisor_root };
    this_cpu()->tlb = cpu;

    /* Boot code runs with PGE and PCIDE clear, so this load flushes everything. */
    hw_write_cr3(tlb_cr3(0, hypervisor_root, 0, false));
    set_cr4(cpu, tlb_cr4(&cpu_features, TLB_PLAIN, 0));
}

uint64_t tlb_new_id(void)
{
    static uint64_t last_id;

    return __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
}

void tlb_vcpu_init(struct tlb_vcpu *vcpu, uint64_t domain_id, struct tlb_shared *shared)
{
    *vcpu = (struct tlb_vcpu){
        .id = tlb_new_id(),
        .domain_id = domain_id,
        .shared = shared,
        .last_cpu = TLB_NOT_LOADED,
        .cpu = TLB_NOT_LOADED,
    };
    shared->walked.page = WALK_CACHE_EMPTY;
}

static void renew(struct tlb_vcpu *vcpu)
{
    __atomic_add_fetch(&vcpu->generation, 1, __ATOMIC_SEQ_CST);
}

void tlb_configure(struct tlb_vcpu *vcpu, bool isolated, enum tlb_mode mode)
{
    vcpu->isolated = isolated;
    vcpu->tlb_mode = mode;
    renew(vcpu);
}

/* The hypervisor's mappings never change, so PCID 0 is never owed a flush. */
static unsigned long hypervisor_cr3(const struct tlb_cpu *cpu)
{
    return tlb_cr3(cpu->cr4, cpu->hypervisor_root, 0, true);
}

static void compute_cr3(const struct tlb_cpu *cpu, enum guest_mode mode, bool keep_entries)
{
    struct tlb_vcpu *vcpu = cpu->vcpu;
    unsigned int pcid = tlb_pcid(cpu->slot, mode, vcpu->root_index[mode]);

    vcpu->shared->cr3[mode] = tlb_cr3(cpu->cr4, vcpu->root[mode], pcid, keep_entries);
}

/* Gives a CR3 value that is about to be loaded, which settles any flush that it is owed. */
static unsigned long take_cr3(struct tlb_shared *shared, enum guest_mode mode)
{
    unsigned long cr3 = shared->cr3[mode];

    shared->cr3[mode] = cr3 | shared->keep_bit;
    return cr3;
}

static bool is_resident(const struct tlb_cpu *cpu, enum guest_mode mode)
{
    bool is_current = mode == cpu->vcpu->shared->mode;

    return cpu->residence == (is_current ? ON_CURRENT_MODES_ROOT : ON_OTHER_MODES_ROOT);
}

/* Cached tables could lead speculative walks into freed frames, so a resident root cannot wait. */
static void reload_if_resident(struct tlb_cpu *cpu, enum guest_mode mode)
{
    if (!is_resident(cpu, mode))
        return;
    hw_write_cr3(take_cr3(cpu->vcpu->shared, mode));
    cpu->vcpu->counters.root_switches++;
}

static COLD void flush_global_pages(struct tlb_cpu *cpu)
{
    if (tlb_settings.use_invpcid) {
        hw_invpcid(INVPCID_EVERYTHING, 0, 0);
    } else {
        hw_write_cr4(cpu->cr4 & ~CR4_PGE);
        hw_write_cr4(cpu->cr4);
    }
    cpu->global_flush_owed = false;
}

static unsigned int find_slot(struct tlb_cpu *cpu, const struct tlb_vcpu *vcpu)
{
    for (unsigned int slot = 0; slot < PCID_SLOTS; slot++) {
        if (cpu->slots[slot].vcpu_id == vcpu->id)
            return slot;
    }
    cpu->next_victim = (cpu->next_victim + 1) % PCID_SLOTS;
    return cpu->next_victim;
}

/* Gives the slot to the vCPU, and returns whether the entries under it may stay. */
static bool claim_slot(struct pcid_slot *slot, const struct tlb_vcpu *vcpu)
{
    uint64_t generation = READ_ONCE(vcpu->generation);
    bool fresh = slot->vcpu_id == vcpu->id && slot->generation == generation;

    *slot = (struct pcid_slot){ vcpu->id, vcpu->domain_id, generation };
    return fresh;
}

void tlb_load(struct tlb_vcpu *vcpu)
{
    struct tlb_cpu *cpu = this_tlb();
    struct tlb_shared *shared = vcpu->shared;
    unsigned int cpu_id = this_cpu()->id;
    bool fresh = false;

    /* A slot that it left on this CPU missed the flushes that it got elsewhere. */
    if (vcpu->last_cpu != cpu_id)
        renew(vcpu);
    vcpu->last_cpu = cpu_id;

    /* Pairs with shootdown_add(): either it sees this CPU, or we see its generation. */
    cpu->vcpu = vcpu;
    WRITE_ONCE(vcpu->cpu, cpu_id);
    FULL_FENCE();

    set_cr4(cpu, tlb_cr4(&cpu_features, vcpu->tlb_mode, vcpu->guest_cr4));
    if (vcpu->tlb_mode == TLB_TAGGED) {
        cpu->slot = find_slot(cpu, vcpu);
        fresh = claim_slot(&cpu->slots[cpu->slot], vcpu);
    }
    if (vcpu->tlb_mode != TLB_GLOBAL)
        cpu->global_flush_owed = false;
    else if (!claim_slot(&cpu->global_pages, vcpu))
        cpu->global_flush_owed = true;

    shared->keep_bit = vcpu->tlb_mode == TLB_TAGGED ? CR3_NO_FLUSH : 0;
    shared->hypervisor_cr3 = vcpu->isolated ? hypervisor_cr3(cpu) : 0;
    shared->walked.page = WALK_CACHE_EMPTY;
    if (fresh)
        return;
    for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++) {
        vcpu->clean_roots[mode] = 0;
        compute_cr3(cpu, mode, false);
    }
}

void tlb_leave_guest_root(void)
{
    struct tlb_cpu *cpu = this_tlb();

    if (cpu->residence == ON_HYPERVISOR_ROOT)
        return;
    hw_write_cr3(hypervisor_cr3(cpu));
    cpu->residence = ON_HYPERVISOR_ROOT;
    cpu->vcpu->counters.root_switches++;
}

/* The firmware borrows PCID 0, so both loads flush it. None of its pages is global. */
void tlb_enter_firmware_root(mfn_t root)
{
    struct tlb_cpu *cpu = this_tlb();

    tlb_leave_guest_root();
    hw_write_cr3(tlb_cr3(cpu->cr4, root, 0, false));
    if (cpu->cr4 & CR4_PGE)
        flush_global_pages(cpu);
}

void tlb_leave_firmware_root(void)
{
    struct tlb_cpu *cpu = this_tlb();

    hw_write_cr3(tlb_cr3(cpu->cr4, cpu->hypervisor_root, 0, false));
}

void tlb_unload(void)
{
    struct tlb_cpu *cpu = this_tlb();

    tlb_leave_guest_root();
    STORE_RELEASE(cpu->vcpu->cpu, TLB_NOT_LOADED);
    cpu->vcpu = NULL;
    cpu->swept_domain_id = 0;
}

void tlb_set_root(struct tlb_vcpu *vcpu, enum guest_mode mode, unsigned int index, mfn_t root,
                  bool unchanged)
{
    struct tlb_cpu *cpu = this_tlb();
    unsigned int old_index = vcpu->root_index[mode];

    vcpu->root[mode] = root;
    vcpu->root_index[mode] = index;
    if (vcpu != cpu->vcpu) {
        renew(vcpu);
        return;
    }

    vcpu->clean_roots[mode] &= ~BIT(old_index);
    if (vcpu->shared->cr3[mode] & CR3_NO_FLUSH)
        vcpu->clean_roots[mode] |= BIT(old_index);
    compute_cr3(cpu, mode, unchanged && (vcpu->clean_roots[mode] & BIT(index)));

    vcpu->shared->walked.page = WALK_CACHE_EMPTY;
    if (vcpu->tlb_mode == TLB_GLOBAL)
        cpu->global_flush_owed = true;
    reload_if_resident(cpu, mode);
}

void tlb_set_guest_cr4(struct tlb_vcpu *vcpu, unsigned long guest_cr4)
{
    struct tlb_cpu *cpu = this_tlb();

    vcpu->guest_cr4 = guest_cr4;
    if (vcpu == cpu->vcpu)
        set_cr4(cpu, tlb_cr4(&cpu_features, vcpu->tlb_mode, guest_cr4));
}

void tlb_toggle_mode(void)
{
    struct tlb_cpu *cpu = this_tlb();
    struct tlb_shared *shared = cpu->vcpu->shared;

    shared->mode = shared->mode == MODE_KERNEL ? MODE_USER : MODE_KERNEL;
    if (cpu->residence == ON_CURRENT_MODES_ROOT)
        cpu->residence = ON_OTHER_MODES_ROOT;
    else if (cpu->residence == ON_OTHER_MODES_ROOT)
        cpu->residence = ON_CURRENT_MODES_ROOT;
}

unsigned long tlb_prepare_exit(void)
{
    struct tlb_cpu *cpu = this_tlb();
    struct tlb_vcpu *vcpu = cpu->vcpu;

    if (likely(vcpu->isolated)) {
        /* This exit, and the entry that will end it. */
        vcpu->counters.root_switches += 2;
        return take_cr3(vcpu->shared, vcpu->shared->mode);
    }

    /* C code uses no guest address, so stale global pages could wait until now. */
    if (cpu->global_flush_owed)
        flush_global_pages(cpu);
    if (cpu->residence == ON_CURRENT_MODES_ROOT)
        return 0;
    cpu->residence = ON_CURRENT_MODES_ROOT;
    vcpu->counters.root_switches++;
    return take_cr3(vcpu->shared, vcpu->shared->mode);
}

static void flush_everything(struct tlb_cpu *cpu)
{
    struct tlb_vcpu *vcpu = cpu->vcpu;

    vcpu->counters.full_flushes++;
    if (vcpu->tlb_mode == TLB_GLOBAL) {
        cpu->global_flush_owed = true;
        if (cpu->residence != ON_HYPERVISOR_ROOT)
            flush_global_pages(cpu);
        return;
    }
    for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++) {
        vcpu->clean_roots[mode] = 0;
        vcpu->shared->cr3[mode] &= ~CR3_NO_FLUSH;
        reload_if_resident(cpu, mode);
    }
}

/* Roots that are not in use need nothing: the change that led here ended their `unchanged`. */
static void flush_page(struct tlb_cpu *cpu, unsigned long address)
{
    struct tlb_vcpu *vcpu = cpu->vcpu;

    vcpu->counters.page_flushes++;
    if (cpu->residence != ON_HYPERVISOR_ROOT || vcpu->tlb_mode == TLB_GLOBAL)
        hw_invlpg(address);

    for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++) {
        unsigned long *cr3 = &vcpu->shared->cr3[mode];

        if (!(*cr3 & CR3_NO_FLUSH) || is_resident(cpu, mode))
            continue;
        if (tlb_settings.use_invpcid)
            hw_invpcid(INVPCID_PAGE, *cr3 & PCID_MASK, address);
        else
            *cr3 &= ~CR3_NO_FLUSH;
    }
}

void tlb_flush_loaded(unsigned long address)
{
    struct tlb_cpu *cpu = this_tlb();

    cpu->vcpu->shared->walked.page = WALK_CACHE_EMPTY;
    if (!tlb_settings.selective)
        address = TLB_EVERYTHING;
    if (address == TLB_EVERYTHING)
        flush_everything(cpu);
    else if (is_canonical(address)) /* INVPCID would fault, and no entry can match */
        flush_page(cpu, address);
}
