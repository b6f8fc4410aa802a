/* The checks of an entry in an L1. */
#pragma once

/*@ assigns \nothing;
    ensures I4_absent: \result == 0 ==> safe_from_l1tf(mm.state, pte, level); */
static inline int absent_pte_check(struct mm_locked mm, pte_t pte, unsigned int level);

#define SAME_FRAME(a, b)  (MFN(a) == MFN(b) && (PRESENT(a) <==> PRESENT(b)))
#define SAME_RIGHTS(a, b) ((WRITABLE(a) <==> WRITABLE(b)) && (CACHED(a) <==> CACHED(b)))

/* The clauses called `keeps` are proved path by path. */
/*@ assigns \nothing;
    ensures keeps: SAME_FRAME(\result, pte) && SAME_RIGHTS(\result, pte); */
static inline pte_t leaf_adjust(pte_t pte);

/*@ requires ready(owner.state, MFN(pte));
    assigns USES(FRAME(MFN(pte)));
    ensures \result == 0 ==> MAPS_OWN(owner, pte); */
static int get_owned_frame(struct mm_locked owner, pte_t pte);

/*@ requires ready(owner.state, MFN(pte));
    ensures \result == 0 ==> MAPS_OWN(owner, pte); */
static int get_sound_frame(struct mm_locked owner, pte_t pte);

/*@ assigns \nothing;
    ensures \result ==> is_io(mfn.number); */
static bool is_io_frame(mfn_t mfn);

/*@ requires well_formed(mm.state);
    assigns *pte, loaded_page->slow;
    ensures P2_hardware: \result == 0 ==> IS_DOM0(mm);
    ensures keeps: SAME_FRAME(*pte, \old(*pte)); */
static int check_io_pte(struct mm_locked mm, pte_t *pte);

/*@ requires ready(mm.state, MFN(*pte)) && APART(pte, mm.state);
    assigns *pte, USES(FRAME(MFN(\old(*pte)))), loaded_page->slow;
    ensures keeps: \result == 0 ==> SAME_FRAME(*pte, \old(*pte)) &&
                (SAME_RIGHTS(*pte, \old(*pte)) || (IS_DOM0(mm) && is_io(MFN(\old(*pte)))));
    ensures P2_unusual: \result == 0 && NOT_FOREIGN(source) ==> SAFE_LEAF(mm, \old(*pte));
    ensures P2_lent: \result == 0 && source == DOMID_XEN ==> !WRITABLE(\old(*pte)); */
int unusual_leaf_get(struct mm_locked mm, pte_t *pte, domid_t source);

/*@ requires APART(place, mm.state);
    requires ready(mm.state, MFN(*place));
    ensures P2_validated: \result && PRESENT(*place) ==> SAFE_LEAF(mm, *place);
    ensures I4_validated: \result && !PRESENT(*place) ==> safe_from_l1tf(mm.state, *place, 1); */
static bool validate_leaf(struct mm_locked mm, pte_t *place);

/*@ requires ready(mm.state, MFN(pte));
    requires NOT_FOREIGN(source);
    assigns USES(FRAME(MFN(pte))), loaded_page->slow;
    ensures P3_updated: \result.error == 0 && PRESENT(\result.pte) ==>
                (\result.inherits ? SAME_MAPPING(old, \result.pte) : SAFE_LEAF(mm, \result.pte));
    ensures I4_updated: \result.error == 0 && !PRESENT(\result.pte) ==>
                safe_from_l1tf(mm.state, \result.pte, 1); */
static inline struct new_leaf prepare_leaf(struct mm_locked mm, pte_t old, pte_t pte,
                                           domid_t source);
