/*
 * What libraries built for user space need in ring 0: an allocator, SSE, their constructors and a
 * stack canary at %fs:0x28. They also use the red zone, which is safe with interrupts off.
 */
#include "arch/x86/boot/unpack/decoders.h"
#include "arch/x86/hw/hw.h"
#include "common/mem/heap.h"
#include "lib/assert.h"

#define CR0_EM 0x00000004

void *malloc(size_t size);
void *calloc(size_t count, size_t size);
void free(void *object);
NORETURN void __stack_chk_fail(void);
uint64_t ZSTD_trace_decompress_begin(const void *context);
void ZSTD_trace_decompress_end(uint64_t trace, const void *details);

extern void (*const __init_array_start[])(void), (*const __init_array_end[])(void);

static unsigned long thread_block[8];
static unsigned long saved_cr0, saved_cr4;

void *malloc(size_t size)
{
    return object_alloc_contiguous(size);
}

void *calloc(size_t count, size_t size)
{
    return __builtin_mul_overflow(count, size, &size) ? NULL : object_alloc_contiguous(size);
}

void free(void *object)
{
    object_free(object);
}

void __stack_chk_fail(void)
{
    panic("A decompression library overran its stack frame");
}

/* zstd's optional tracing hooks. Left undefined, they would lie at 0, out of a call's reach. */
uint64_t ZSTD_trace_decompress_begin(UNUSED const void *context)
{
    return 0; /* no trace */
}

void ZSTD_trace_decompress_end(UNUSED uint64_t trace, UNUSED const void *details)
{
}

void decoders_begin(void)
{
    saved_cr0 = hw_read_cr0();
    saved_cr4 = hw_read_cr4();

    if (saved_cr0 & (CR0_TS | CR0_EM))
        hw_write_cr0(saved_cr0 & ~(CR0_TS | CR0_EM));
    if (!(saved_cr4 & CR4_OSFXSR))
        hw_write_cr4(saved_cr4 | CR4_OSFXSR);
    hw_write_msr(MSR_FS_BASE, (unsigned long)thread_block);

    for (void (*const *construct)(void) = __init_array_start; construct < __init_array_end;
         construct++)
        (*construct)();
}

void decoders_end(void)
{
    hw_write_msr(MSR_FS_BASE, 0);
    if (!(saved_cr4 & CR4_OSFXSR))
        hw_write_cr4(saved_cr4);
    if (saved_cr0 & (CR0_TS | CR0_EM))
        hw_write_cr0(saved_cr0);
}
