/* Saving and restoring the x87, SSE and AVX registers. All of these need CR0.TS clear. */
#pragma once

#include "lib/types.h"

#define XSTATE_X87    0x01UL
#define XSTATE_SSE    0x02UL
#define XSTATE_AVX    0x04UL
#define XSTATE_AVX512 0xe0UL
#define XSTATE_LEGACY (XSTATE_X87 | XSTATE_SSE)

/* What FXSAVE writes. */
struct fpu_legacy_image {
    struct {
        uint16_t control, status, tags, opcode;
        uint64_t instruction, operand;
    } x87;
    uint32_t mxcsr, mxcsr_mask;
    uint8_t x87_registers[128];
    uint8_t sse_registers[256];
    uint8_t unused[96];
};

/* The start of what XSAVE writes, in the standard format. It must be aligned to 64 bytes. */
struct fpu_image {
    struct fpu_legacy_image legacy;
    uint64_t in_use; /* XSTATE_BV: a component without its bit is in its initial state */
    uint64_t must_be_zero[7];
};
_Static_assert(sizeof(struct fpu_image) == 576, "the CPU fixes this layout");

/* These move the legacy image. A restore returns false if the CPU refuses the image. */
void hw_fxsave(struct fpu_image *image);
bool hw_try_fxrstor(const struct fpu_image *image);

/* These move all that XCR0 enables. XSAVEOPT skips what has not changed since the restore. */
void hw_xsave(struct fpu_image *image);
void hw_xsaveopt(struct fpu_image *image);
bool hw_try_xrstor(const struct fpu_image *image);

/* Overwrites the x87 error pointers, which some AMD CPUs leave alone on a restore. */
void hw_overwrite_fpu_pointers(void);

void hw_write_xcr0(uint64_t value);
