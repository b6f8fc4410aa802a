#include "mm/kernel_text.h"

mfn_t roots[2], tables[TOP_LEVEL], text;

pte_t link_of(mfn_t mfn)
{
    return pte_make(mfn, READ_WRITE);
}

pte_t text_pte(unsigned int index)
{
    return pte_make(mfn_add(text, index), READ_ONLY);
}

struct vcpu *build_kernel(struct isolation isolation)
{
    if (!frame_count)
        world_start();

    struct vcpu *v = world_create_guest(1, isolation)->domain->vcpus[0];
    struct mm_locked mm = mm_lock(v->domain);

    text = mm_populate(mm, 9, ANY_ADDRESS, INVALID_PFN);
    mm_unlock(mm);
    CHECK(!mfn_is_invalid(text));
    for (unsigned int level = 1; level < TOP_LEVEL; level++)
        tables[level] = new_frame(v);
    for (unsigned int index = 0; index < TABLE_ENTRIES; index++)
        table_of(tables[1])[index] = text_pte(index);
    table_of(tables[2])[TEXT_SLOT] = link_of(tables[1]);
    table_of(tables[3])[IMAGE_SLOT] = link_of(tables[2]);
    for (unsigned int i = 0; i < ARRAY_SIZE(roots); i++) {
        roots[i] = new_frame(v);
        table_of(roots[i])[BASE_L4_SLOT] = link_of(guest_of(v)->tables[3]);
        table_of(roots[i])[LAST_SLOT] = link_of(tables[3]);
        CHECK_EQ(pin(v, roots[i], TOP_LEVEL), 0);
    }
    return v;
}

void skip_wait_for_folds(struct domain *d)
{
    d->mm->folds.switches = 1U << 30;
}
