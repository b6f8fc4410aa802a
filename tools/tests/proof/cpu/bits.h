/* WP reasons well about single bits and badly about masks, so fields are compared bit by bit. */
#pragma once

#define HAS(value, bit) (((value) & (bit)) != 0)

#define SAME_BIT(a, b, n)     (HAS(a, 1 << (n)) ? HAS(b, 1 << (n)) : !HAS(b, 1 << (n)))
#define SAME_2_BITS(a, b, n)  (SAME_BIT(a, b, n) && SAME_BIT(a, b, n + 1))
#define SAME_4_BITS(a, b, n)  (SAME_2_BITS(a, b, n) && SAME_2_BITS(a, b, n + 2))
#define SAME_8_BITS(a, b, n)  (SAME_4_BITS(a, b, n) && SAME_4_BITS(a, b, n + 4))
#define SAME_16_BITS(a, b, n) (SAME_8_BITS(a, b, n) && SAME_8_BITS(a, b, n + 8))
#define SAME_32_BITS(a, b, n) (SAME_16_BITS(a, b, n) && SAME_16_BITS(a, b, n + 16))
#define SAME_64_BITS(a, b)    (SAME_32_BITS(a, b, 0) && SAME_32_BITS(a, b, 32))

/* With -wp-split, each path is a goal. This keeps each bit on each path from being one too. */
/*@ predicate never = \false; */
#define ONE_GOAL(claim) ((claim) || never)
