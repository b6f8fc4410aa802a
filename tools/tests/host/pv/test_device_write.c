/* dom0's stores to a device page that it may only read. */
#include "common/mem/device_memory.h"
#include "pv/kernel.h"

#define DEVICE       LDT
#define DEVICE_FRAME as_mfn(FIRST_DEVICE_FRAME)
#define WRITE_FAULT  (FAULT_PRESENT | FAULT_WRITE)

#define MOV    "\x89\x47\x10" /* mov %eax, 16(%rdi) */
#define MOVUPS "\x0f\x11\x07" /* movups %xmm0, (%rdi) */

static void map_device(struct vcpu *v, mfn_t mfn, pte_t flags)
{
    CHECK_EQ(HYPERCALL(v, update_va_mapping, DEVICE, pte_make(mfn, flags), UVMF_INVLPG), 0);
}

static struct vcpu *start(void)
{
    struct vcpu *v = boot_kernel();

    v->domain->owns_hardware = true;
    CHECK_EQ(iomem_restrict(DEVICE_FRAME, 1, IOMEM_READ_ONLY), 0);
    map_device(v, DEVICE_FRAME, PTE_PRESENT | PTE_WRITABLE | PTE_USER);
    return v;
}

/* Gives where the vCPU goes on. */
static unsigned long store(struct vcpu *v, const char *code)
{
    live_registers(v)->rip = poke(v, USER_CODE, code, 3);
    guest_page_fault(v, as_gva(DEVICE + 16), WRITE_FAULT);
    return v->pv->regs.rip;
}

TEST(the_kernels_store_is_dropped_in_such_a_page_alone)
{
    struct vcpu *v = start();

    CHECK_EQ(store(v, MOV), USER_CODE + 3);
    CHECK_EQ(store(v, MOV), USER_CODE + 3);
    CHECK_EQ(store(v, MOVUPS), HANDLER(VECTOR_PF));
    map_device(v, mfn_add(DEVICE_FRAME, 1), PTE_PRESENT);
    CHECK_EQ(store(v, MOV), HANDLER(VECTOR_PF));
    map_device(v, guest_add_frame(v->domain), PTE_PRESENT);
    CHECK_EQ(store(v, MOV), HANDLER(VECTOR_PF));
}

TEST(a_process_goes_on_once_its_kernel_has_allowed_the_store)
{
    struct vcpu *v = start();

    enter_user_mode(v, 0);
    CHECK(v->pv->entry->slow & SLOW_DEVICE_WRITE);
    CHECK_EQ(store(v, MOV), USER_CODE + 3);
    CHECK(!(v->pv->entry->slow & SLOW_DEVICE_WRITE));
    CHECK_EQ(store(v, MOV), HANDLER(VECTOR_PF));

    map_device(v, DEVICE_FRAME, PTE_PRESENT | PTE_WRITABLE | PTE_USER);
    enter_user_mode(v, 0);
    CHECK_EQ(store(v, MOVUPS), HANDLER(VECTOR_GP));
}
