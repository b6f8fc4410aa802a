/* Facts about masks, which the provers lack. WP proves each of them bit by bit. */
#pragma once

#define ADDRESS 0xffffffffff000
#define CACHING 0x98

#define KEEPS(mask, changed) \forall integer pte; ((changed) & mask) == (pte & mask)

/*@
lemma masked_is_positive: \forall integer mask, pte; 0 <= mask ==> 0 <= (mask & pte);

lemma global_keeps_address:    KEEPS(ADDRESS, pte | 0x100);
lemma global_keeps_caching:    KEEPS(CACHING, pte | 0x100);
lemma kernel_keeps_address:    KEEPS(ADDRESS, pte | 0x10000000000004);
lemma kernel_keeps_caching:    KEEPS(CACHING, pte | 0x10000000000004);
lemma device_keeps_address:    KEEPS(ADDRESS, pte | 0x40000000000000);
lemma read_only_keeps_address: KEEPS(ADDRESS, (pte & 0xfffffffffffffffd) | 0x40000000000000);
lemma user_keeps_address:      KEEPS(ADDRESS, pte | 0x4);

lemma ordinary_is_cached: \forall uint64_t pte; (pte & 0x60000000000098) == 0 ==> CACHED(pte);
lemma valid_is_not_large: \forall uint64_t pte; (pte & 0x198) == 0 ==> !LARGE(pte);
*/
