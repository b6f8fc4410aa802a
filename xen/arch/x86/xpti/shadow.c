/*
 * Shadow L4s. A guest's own L4 is never loaded: each vCPU runs on copies of it that hold our slots
 * too, so nothing is copied on entry, on exit or on a change of mode. A vCPU keeps a few shadows in
 * each mode, each with its own PCID, so that going back to a process finds its TLB entries.
 */
#include "arch/x86/hw/hw.h"
#include "arch/x86/space/hypervisor_map.h"
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/domain/domain.h"
#include "common/mem/heap.h"
#include "common/work.h"

/* For each vCPU. */
#define WRITE_THROUGH_CYCLES 30
#define EMPTYING_CYCLES      1000

const pte_t empty_table[TABLE_ENTRIES];

static void fill_hypervisor_slots(const struct vcpu *v, enum guest_mode mode, pte_t *table)
{
    bool isolated = v->domain->xpti->isolation.xpti;

    table[SLOT_M2P] = mode == MODE_KERNEL ? hypervisor_l4[SLOT_M2P] : 0;
    table[SLOT_IMAGE] = isolated ? switcher_l4_entry : hypervisor_l4[SLOT_IMAGE];
    table[SLOT_WINDOW] = slot_tables_entry(&v->xpti->window);
    table[SLOT_VCPU_INFO] = mode == MODE_KERNEL ? slot_tables_entry(&v->xpti->info) : 0;
    for (unsigned int slot = SLOT_PRIVATE; slot < SLOT_GUEST_AGAIN; slot++)
        table[slot] = isolated ? 0 : hypervisor_l4[slot];
}

void shadows_fill_hypervisor_slots(struct vcpu *v)
{
    for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++) {
        for (unsigned int index = 0; index < ROOTS_PER_MODE; index++)
            fill_hypervisor_slots(v, mode, v->xpti->shadows[mode][index].table);
    }
}

bool shadows_are_tracked(const struct vcpu *v)
{
    return v->xpti->entry->slow & SLOW_LOG_DIRTY;
}

/* No shadow may be trusted across the change, neither its slots nor its TLB entries. */
void shadows_set_tracked(struct vcpu *v, bool tracked)
{
    struct xpti_vcpu *state = v->xpti;

    if (tracked)
        state->entry->slow |= SLOW_LOG_DIRTY;
    else
        state->entry->slow &= ~SLOW_LOG_DIRTY;
    for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++) {
        for (unsigned int index = 0; index < ROOTS_PER_MODE; index++)
            state->shadows[mode][index].source = INVALID_MFN;
    }
}

pte_t *shadow_table(struct vcpu *v, enum guest_mode mode)
{
    return v->xpti->in_use[mode] ? v->xpti->in_use[mode]->table : NULL;
}

/* In whole words, since another CPU may be walking it. */
static void copy_guest_slots(struct shadow *shadow, const pte_t *source)
{
    hw_copy_words(shadow->table, source, SLOT_M2P);
    hw_copy_words(shadow->table + SLOT_GUEST_AGAIN, source + SLOT_GUEST_AGAIN,
                  TABLE_ENTRIES - SLOT_GUEST_AGAIN);
}

void shadows_empty(struct domain *d)
{
    for_each_vcpu (v, d) {
        for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++) {
            if (v->xpti->in_use[mode])
                copy_guest_slots(v->xpti->in_use[mode], empty_table);
        }
    }
    work_spend(d->vcpu_count * EMPTYING_CYCLES);
}

/* The last shadow of this L4, or else the least recently used, which is never the one in CR3. */
static unsigned int choose_shadow(const struct shadow *shadows, mfn_t l4)
{
    unsigned int oldest = 0;

    for (unsigned int index = 0; index < ROOTS_PER_MODE; index++) {
        if (shadows[index].source == l4)
            return index;
        if (shadows[index].last_used < shadows[oldest].last_used)
            oldest = index;
    }
    return oldest;
}

/* Like a write to CR3, a new kernel root flushes user mode too, even if its root stays. */
static void flush_user_root_if_changed(struct xpti_vcpu *state, uint64_t changes)
{
    struct shadow *user = state->in_use[MODE_USER];
    struct tlb_vcpu *tlb = &state->tlb;

    if (!user || user->changes == changes)
        return;
    tlb_set_root(tlb, MODE_USER, tlb->root_index[MODE_USER], tlb->root[MODE_USER], false);
}

bool shadow_switch(struct vcpu *v, enum guest_mode mode, mfn_t l4, uint64_t changes)
{
    struct xpti_vcpu *state = v->xpti;
    struct shadow *shadow;
    unsigned int index;
    bool unchanged, refilled;

    if (mode == MODE_USER && l4 == INVALID_MFN)
        state->entry->slow |= SLOW_NO_USER_ROOT;
    else if (mode == MODE_USER)
        state->entry->slow &= ~SLOW_NO_USER_ROOT;
    if (l4 == INVALID_MFN) {
        state->in_use[mode] = NULL;
        return false;
    }

    index = choose_shadow(state->shadows[mode], l4);
    shadow = &state->shadows[mode][index];
    unchanged = shadow->source == l4 && shadow->changes == changes;

    /* One that is in use has had every write to its L4. */
    refilled = !unchanged && !(shadow == state->in_use[mode] && shadow->source == l4);
    if (refilled) {
        copy_guest_slots(shadow, unlikely(shadows_are_tracked(v)) ? empty_table : mfn_to_virt(l4));
        shadow->source = l4;
        state->refills++;
    }
    shadow->changes = changes;
    shadow->last_used = ++state->switches;
    state->in_use[mode] = shadow;
    tlb_set_root(&state->tlb, mode, index, virt_to_mfn(shadow->table),
                 unchanged && tlb_settings.selective);
    if (mode == MODE_KERNEL)
        flush_user_root_if_changed(state, changes);
    return refilled;
}

void shadow_write_through(struct domain *d, mfn_t l4, unsigned int slot, pte_t entry)
{
    for_each_vcpu (v, d) {
        for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++) {
            struct shadow *shadow = v->xpti->in_use[mode];

            if (shadow && shadow->source == l4)
                WRITE_ONCE(shadow->table[slot], shadows_are_tracked(v) ? 0 : entry);
        }
    }
    work_spend(d->vcpu_count * WRITE_THROUGH_CYCLES);
}
