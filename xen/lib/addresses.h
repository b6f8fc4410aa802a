/*
 * The kinds of number that name memory. Mixing up a machine frame and a guest's own number for a
 * frame is how a hypervisor hands one guest another's memory, so each kind is a structure of its
 * own and the compiler refuses the mix. In registers they cost nothing.
 *
 * A raw number from the ABI gets its kind once, by as_mfn(), as_pfn() or as_gva(). That checks
 * nothing: it says what the number claims to be.
 */
#pragma once

#include <stdbool.h>

typedef unsigned long paddr_t; /* a machine address, in bytes */

/* A machine frame number: an index of the real machine's memory, in units of 4 KiB. */
typedef struct {
    unsigned long number;
} mfn_t;

/* A guest's own number for one of its frames. These run from 0 without gaps, as Linux expects. */
typedef struct {
    unsigned long number;
} pfn_t;

/* A guest's virtual address. C code never dereferences one. */
typedef struct {
    unsigned long value;
} gva_t;

#define as_mfn(raw) ((mfn_t){ .number = (raw) })
#define as_pfn(raw) ((pfn_t){ .number = (raw) })
#define as_gva(raw) ((gva_t){ .value = (raw) })

static inline unsigned long mfn_number(mfn_t mfn)
{
    return mfn.number;
}

static inline unsigned long pfn_number(pfn_t pfn)
{
    return pfn.number;
}

static inline unsigned long gva_value(gva_t address)
{
    return address.value;
}

#define INVALID_MFN as_mfn(~0UL)
#define INVALID_PFN as_pfn(~0UL)

static inline bool mfn_equal(mfn_t a, mfn_t b)
{
    return mfn_number(a) == mfn_number(b);
}

/* Whether this stands for "no frame". Any other number may still lie outside RAM. */
static inline bool mfn_is_invalid(mfn_t mfn)
{
    return mfn_equal(mfn, INVALID_MFN);
}

static inline mfn_t mfn_add(mfn_t mfn, unsigned long frames)
{
    return as_mfn(mfn_number(mfn) + frames);
}

/* Whether mfn is one of the `count` frames from `first` on. */
static inline bool mfn_in_run(mfn_t mfn, mfn_t first, unsigned long count)
{
    return mfn_number(mfn) - mfn_number(first) < count;
}

static inline paddr_t mfn_to_paddr(mfn_t mfn)
{
    return mfn_number(mfn) << PAGE_SHIFT;
}

static inline mfn_t paddr_to_mfn(paddr_t address)
{
    return as_mfn(address >> PAGE_SHIFT);
}

static inline bool pfn_is_invalid(pfn_t pfn)
{
    return pfn_number(pfn) == pfn_number(INVALID_PFN);
}

static inline pfn_t pfn_add(pfn_t pfn, unsigned long frames)
{
    return as_pfn(pfn_number(pfn) + frames);
}

static inline bool gva_equal(gva_t a, gva_t b)
{
    return gva_value(a) == gva_value(b);
}

/* The start of the page that an address lies in, and how far into that page it lies. */
static inline gva_t gva_page(gva_t address)
{
    return as_gva(gva_value(address) & ~(PAGE_SIZE - 1));
}

static inline unsigned long gva_offset(gva_t address)
{
    return gva_value(address) & (PAGE_SIZE - 1);
}

static inline gva_t gva_add(gva_t address, unsigned long bytes)
{
    return as_gva(gva_value(address) + bytes);
}

/* The ABI often uses address 0 for "none". */
static inline bool gva_is_null(gva_t address)
{
    return gva_value(address) == 0;
}
