/* Writes the stubs of a guest's hypercall page. */
#include "arch/x86/pv/hypercall/stub_page.h"
#include "common/mem/heap.h"
#include "common/port/guest_frames.h"
#include "lib/string.h"

#define STUB_SIZE 32

void hypercall_page_fill(void *page)
{
    /* push %rcx; push %r11; mov $number, %eax; syscall; pop %r11; pop %rcx; ret */
    static const uint8_t call[] = { 0x51, 0x41, 0x53, 0xb8, 0,    0,    0,
                                    0,    0x0f, 0x05, 0x41, 0x5b, 0x59, 0xc3 };
    /* push %rcx; push %r11; push %rax; mov $iret, %eax; syscall */
    static const uint8_t iret[] = { 0x51, 0x41, 0x53, 0x50, 0xb8, __HYPERVISOR_iret,
                                    0,    0,    0,    0x0f, 0x05 };
    const unsigned int number_offset = 4, int3 = 0xcc;

    memset(page, int3, PAGE_SIZE);
    for (unsigned long number = 0; number < PAGE_SIZE / STUB_SIZE; number++) {
        uint8_t *stub = (uint8_t *)page + number * STUB_SIZE;

        if (number == __HYPERVISOR_iret) {
            memcpy(stub, iret, sizeof(iret));
        } else {
            memcpy(stub, call, sizeof(call));
            stub[number_offset] = number;
        }
    }
}

/* Holding the frame as writable keeps a guest from having its own page table overwritten. */
bool install_hypercall_page(struct domain *d, mfn_t mfn)
{
    if (arch_frame_get(d, mfn, true))
        return false;
    hypercall_page_fill(mfn_to_virt(mfn));
    arch_frame_put(d, mfn, true);
    return true;
}
