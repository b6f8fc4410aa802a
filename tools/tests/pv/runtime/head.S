/* The guest's ELF notes, its first instructions, and every entry from the hypervisor. */
#include <xen.h>
#include <elfnote.h>
#include "layout.h"

.macro note type, value:vararg
        .pushsection .note.Xen, "a", @note
        .balign 4
        .long   4, 2f - 1f, \type
        .asciz  "Xen"
1:      \value
2:      .balign 4
        .popsection
.endm

        note    XEN_ELFNOTE_GUEST_OS, .asciz "pv-tests"
        note    XEN_ELFNOTE_XEN_VERSION, .asciz "xen-3.0"
        note    XEN_ELFNOTE_LOADER, .asciz "generic"
        note    XEN_ELFNOTE_PAE_MODE, .asciz "yes"
        note    XEN_ELFNOTE_VIRT_BASE, .quad VIRT_BASE
        note    XEN_ELFNOTE_PADDR_OFFSET, .quad 0
        note    XEN_ELFNOTE_ENTRY, .quad guest_start
        note    XEN_ELFNOTE_HYPERCALL_PAGE, .quad hypercall_page

        .section .text.pages, "ax"
        .balign PAGE_SIZE
        .globl  hypercall_page
hypercall_page:
        .fill   PAGE_SIZE, 1, 0xcc

        .text
/* %rsi: start_info.  The stack is the first member of cpus[0]. */
        .globl  guest_start
guest_start:
        mov     $bss_start, %rdi
        mov     $image_end, %rcx
        sub     %rdi, %rcx
        shr     $3, %rcx
        xor     %eax, %eax
        rep stosq
        mov     $cpus + STACK_SIZE, %rsp
        mov     %rsi, %rdi
        call    guest_main
        ud2

/* One stub for each vector.  Each leaves the vector and an error code on top of an IRET frame. */
        .balign TRAP_STUB_SIZE
        .globl  trap_stubs
trap_stubs:
        vector = 0
.rept VEC_COUNT
        .balign TRAP_STUB_SIZE
        pop     %rcx
        pop     %r11
  .if vector == VEC_FAILSAFE
        jmp     failsafe_entry
  .else
    .if !(vector == 8 || (vector >= 10 && vector <= 14) || vector == 17)
        push    $0
    .endif
        push    $vector
        jmp     trap_entry
  .endif
        vector = vector + 1
.endr

failsafe_entry:
        popq    failsafe_selectors
        popq    failsafe_selectors + 8
        popq    failsafe_selectors + 16
        popq    failsafe_selectors + 24
        push    $0
        push    $VEC_FAILSAFE

/* Completes a struct trap_frame. */
trap_entry:
        pushfq
.irp reg, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
        push    %\reg
.endr
        cld
        mov     %rsp, %rdi
        call    handle_trap
.irp reg, r15, r14, r13, r12, r11, r10, r9, r8, rbp, rdi, rsi, rdx, rcx, rbx, rax
        pop     %\reg
.endr
        add     $24, %rsp
        push    $0
        push    %rcx
        push    %r11
        push    %rax
        mov     $__HYPERVISOR_iret, %eax
        syscall
        ud2

/* void iret_to(const struct iret_context *frame, uint64_t rdi) */
        .globl  iret_to
iret_to:
.irp word, 8, 7, 6, 5, 4, 3, 2, 1, 0
        pushq   8 * \word(%rdi)
.endr
        mov     %rsi, %rdi
        mov     $__HYPERVISOR_iret, %eax
        syscall
        ud2

/* Runs in user mode.  %rax: a C function, %rdi: its argument.  Its result stays in %rax. */
        .globl  user_trampoline
user_trampoline:
        call    *%rax
        syscall
        ud2
