/* The private tables of a vCPU whose writes are tracked. Only the CPU that has it loaded uses them.
 */
#include "arch/x86/xpti/soft_tlb.h"
#include "arch/x86/xpti/state.h"
#include "common/arch.h"
#include "common/heap.h"

#define TABLES_PER_PATH 3
#define ZEROING_CYCLES  500

struct soft_tlb {
    struct flush_record flushes;
    pte_t *tables[SOFT_TLB_TABLES];
    unsigned int used;
};

bool soft_tlb_is_on(const struct vcpu *v)
{
    return v->xpti->soft_tlb;
}

/* No shadow may be trusted across the change, neither its slots nor its TLB entries. */
static void forget_shadows(struct xpti_vcpu *state)
{
    for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++) {
        for (unsigned int index = 0; index < ROOTS_PER_MODE; index++)
            state->shadows[mode][index].source = INVALID_MFN;
    }
}

void soft_tlb_stop(struct vcpu *v)
{
    struct xpti_vcpu *state = v->xpti;

    if (!state->soft_tlb)
        return;
    for (unsigned int table = 0; table < SOFT_TLB_TABLES; table++)
        page_free(state->soft_tlb->tables[table]);
    object_free(state->soft_tlb);
    state->soft_tlb = NULL;
    state->tlb.record = NULL;
    state->entry->slow &= ~SLOW_LOG_DIRTY;
    forget_shadows(state);
}

int soft_tlb_start(struct vcpu *v)
{
    struct xpti_vcpu *state = v->xpti;

    state->soft_tlb = object_alloc(sizeof(*state->soft_tlb));
    if (!state->soft_tlb)
        return -XEN_ENOMEM;
    state->tlb.record = &state->soft_tlb->flushes;
    state->entry->slow |= SLOW_LOG_DIRTY;
    forget_shadows(state);

    for (unsigned int table = 0; table < SOFT_TLB_TABLES; table++) {
        state->soft_tlb->tables[table] = page_alloc();
        if (!state->soft_tlb->tables[table])
            return -XEN_ENOMEM;
    }
    return 0;
}

/* The hardware's flush comes last, since it could refill from tables that are not yet empty. */
static void empty_all(struct xpti_vcpu *state)
{
    for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++) {
        for (unsigned int index = 0; index < ROOTS_PER_MODE; index++)
            shadow_empty(&state->shadows[mode][index]);
    }
    state->soft_tlb->used = 0;
    tlb_flush_loaded(TLB_EVERYTHING);
    state->soft_tlb->flushes = (struct flush_record){ 0 };
}

/* Gives NULL where a table is missing, unless it may take one from `soft`. */
static pte_t *descend(pte_t *table, gva_t address, struct soft_tlb *soft)
{
    for (unsigned int level = 4; level > 1; level--) {
        pte_t *entry = &table[table_index(address, level)];

        if (!*entry && !soft)
            return NULL;
        if (!*entry) {
            pte_t *fresh = soft->tables[soft->used++];

            hw_zero_page(fresh);
            arch_work_spend(ZEROING_CYCLES);
            STORE_RELEASE(*entry, pte_make(virt_to_mfn(fresh), TABLE_FLAGS | PTE_USER));
        }
        table = mfn_to_virt(pte_mfn(*entry));
    }
    return table;
}

pte_t *soft_tlb_leaves(struct vcpu *v, enum guest_mode mode, gva_t address)
{
    struct xpti_vcpu *state = v->xpti;

    if (state->soft_tlb->used + TABLES_PER_PATH > SOFT_TLB_TABLES)
        empty_all(state);
    return descend(state->in_use[mode]->table, address, state->soft_tlb);
}

static void drop_page(struct xpti_vcpu *state, gva_t address)
{
    /* A guest may name any address, and those slots lead to the hypervisor's own tables. */
    if (table_index(address, 4) >= SLOT_M2P && table_index(address, 4) < SLOT_GUEST_AGAIN)
        return;
    for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++) {
        pte_t *leaves =
            state->in_use[mode] ? descend(state->in_use[mode]->table, address, NULL) : NULL;

        if (leaves)
            WRITE_ONCE(leaves[table_index(address, 1)], 0);
    }
    tlb_flush_loaded(address);
}

void soft_tlb_catch_up(struct vcpu *v)
{
    struct xpti_vcpu *state = v->xpti;
    const struct flush_record record = state->soft_tlb->flushes;

    if (record.everything) {
        empty_all(state);
        return;
    }
    for (unsigned int page = 0; page < record.page_count; page++)
        drop_page(state, record.pages[page]);
    state->soft_tlb->flushes = (struct flush_record){ 0 };
}
