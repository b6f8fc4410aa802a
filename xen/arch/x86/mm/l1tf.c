/*
 * Which domains have their absent PTEs checked against L1TF, the L1 terminal fault (I4).
 *
 * Some Intel CPUs speculate with the address in a PTE that is not present, and leak whatever their
 * level 1 data cache holds for it. Such a PTE needs no reference, so it could name any frame. It is
 * safe only if its address is zero or beyond all cacheable memory, as Linux makes it for swapped
 * pages. A guest that writes any other is crashed.
 */
#include "arch/x86/cpu/features.h"
#include "arch/x86/cpu/spec_ctrl_option.h"
#include "arch/x86/cpu/weaknesses.h"
#include "arch/x86/mm/ptes.h"
#include "common/lifecycle/lifecycle.h"
#include "lib/options.h"

struct sides {
    bool dom0, domu;
};

static struct sides wanted, given;

static bool parse_side(const char *item, void *context UNUSED)
{
    bool both;

    if (parse_boolean(item, &both)) {
        wanted = (struct sides){ both, both };
        given = (struct sides){ true, true };
    } else if (parse_named_boolean(item, "dom0", &wanted.dom0)) {
        given.dom0 = true;
    } else if (parse_named_boolean(item, "domu", &wanted.domu)) {
        given.domu = true;
    } else {
        return false;
    }
    return true;
}

static bool parse_pv_l1tf(const char *value)
{
    return *value ? parse_list(value, parse_side, NULL) : parse_side(value, NULL);
}
BOOT_OPTION("pv-l1tf", parse_pv_l1tf);

bool l1tf_is_checked(bool for_dom0)
{
    if (for_dom0)
        return wanted.dom0;
    return given.domu ? wanted.domu : affected_by_l1tf() && !spec_ctrl_option.all_off;
}

void l1tf_domain_init(struct mm_domain *state)
{
    /* The cache may use more address bits than CPUID gives. Ignoring them is the safe side. */
    if (l1tf_is_checked(state->domain->controls_domains))
        state->l1tf_address = PTE_ADDRESS & (BIT(cpu_features.physical_bits) - 1);

    /* The firmware's cacheable memory may lie above the last RAM, but only below 4 GiB. */
    state->l1tf_safe_from = MAX(frame_count << PAGE_SHIFT, GIB(4));
}

COLD int l1tf_refuse(struct domain *d, pte_t pte, unsigned int level)
{
    domain_crash(d, "not-present L%u entry %#lx is open to L1TF (see pv-l1tf=)", level, pte);
    return -XEN_EINVAL;
}
