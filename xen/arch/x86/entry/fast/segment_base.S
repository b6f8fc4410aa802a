/*
 * The fast path of set_segment_base, by which a kernel loads a thread's FS or GS base.
 *
 * The CPU has two GS bases, and SWAPGS exchanges them. Only the guest's kernel makes hypercalls, so
 * here the active one is the kernel's and the inactive one is its process's. The hypervisor uses
 * neither, so they stay in the CPU for as long as the vCPU is loaded.
 *
 * C twin: do_set_segment_base().
 */
#include "arch/x86/entry/fast/fast_path.inc"

.if SEGBASE_FS != 0 || SEGBASE_GS_USER != 1 || SEGBASE_GS_KERNEL != 2
.error "One comparison with SEGBASE_GS_USER must tell the three bases apart"
.endif

        in_hot_page

/* Root: guest kernel. Stack: the entry page. %rcx, %r11: free. %edi: SEGBASE_*. %rsi: the base. */
function fast_set_segment_base
        cmp     $SEGBASE_GS_KERNEL, %edi
        ja      slow_syscall
        require_canonical %rsi, %r11

        /* Commit. These instructions are cheaper than WRMSR, but need a bit in the guest's CR4. */
        testb   $MAY_FSGSBASE, PAGE(ENTRY_MAY)
        jz      .Lwrite_base_msr
        cmp     $SEGBASE_GS_USER, %edi
        jb      .Lwrite_fs_base
        ja      .Lwrite_kernel_gs_base
        swapgs
        wrgsbase %rsi
        swapgs
        jmp     fast_return_zero
.Lwrite_fs_base:
        wrfsbase %rsi
        jmp     fast_return_zero
.Lwrite_kernel_gs_base:
        wrgsbase %rsi
        jmp     fast_return_zero

/* WRMSR takes its value in %edx:%eax, and %rdx is still the guest's, so it waits in %r11. */
.Lwrite_base_msr:
        mov     $MSR_FS_BASE, %ecx
        cmp     $SEGBASE_GS_USER, %edi
        jb      .Lmsr_chosen
        mov     $MSR_SHADOW_GS_BASE, %ecx
        je      .Lmsr_chosen
        mov     $MSR_GS_BASE, %ecx
.Lmsr_chosen:
        mov     %rdx, %r11
        mov     %esi, %eax
        mov     %rsi, %rdx
        shr     $32, %rdx
        wrmsr
        mov     %r11, %rdx
        jmp     fast_return_zero
