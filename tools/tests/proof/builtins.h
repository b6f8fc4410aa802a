/*
 * GCC's built-ins that Frama-C lacks, put before every harness. A proof sees one CPU, so an atomic
 * access is a plain one.
 */
#pragma once

/* Frama-C declares some of them, and must do so before they become macros. */
#include "__fc_gcc_builtins.h"

#define __atomic_load_n(place, order)         (*(place))
#define __atomic_store_n(place, value, order) ((void)(*(place) = (value)))
#define __atomic_load(place, to, order)       ((void)(*(to) = *(place)))
#define __atomic_store(place, from, order)    ((void)(*(place) = *(from)))
#define __atomic_add_fetch(place, n, order)   (*(place) += (n))
#define __atomic_sub_fetch(place, n, order)   (*(place) -= (n))
#define __atomic_or_fetch(place, n, order)    (*(place) |= (n))
#define __atomic_thread_fence(order)          ((void)0)
#define __atomic_signal_fence(order)          ((void)0)

#define FETCH_AND_APPLY(place, operator, n)                                                        \
    ({                                                                                             \
        typeof(*(place)) fetched = *(place);                                                       \
        *(place) = fetched operator(n);                                                            \
        fetched;                                                                                   \
    })
#define __atomic_fetch_add(place, n, order) FETCH_AND_APPLY(place, +, n)
#define __atomic_fetch_and(place, n, order) FETCH_AND_APPLY(place, &, n)
#define __atomic_fetch_or(place, n, order)  FETCH_AND_APPLY(place, |, n)

#define __builtin_expect(value, expected) (value)
#define _Static_assert(...)

/* As an expression, since the sizes of arrays depend on it. */
#define BITS_OF_2(n)      ((n) >> 1 ? 2 : (n) ? 1 : 0)
#define BITS_OF_4(n)      ((n) >> 2 ? 2 + BITS_OF_2((n) >> 2) : BITS_OF_2(n))
#define BITS_OF_8(n)      ((n) >> 4 ? 4 + BITS_OF_4((n) >> 4) : BITS_OF_4(n))
#define BITS_OF_16(n)     ((n) >> 8 ? 8 + BITS_OF_8((n) >> 8) : BITS_OF_8(n))
#define BITS_OF_32(n)     ((n) >> 16 ? 16 + BITS_OF_16((n) >> 16) : BITS_OF_16(n))
#define BITS_OF_64(n)     ((n) >> 32 ? 32 + BITS_OF_32((n) >> 32) : BITS_OF_32(n))
#define __builtin_clzl(n) (64 - BITS_OF_64((unsigned long)(n)))
