/* The probe's dealings with the firmware: ports that answer in registers, and UEFI's services. */
#include "probe.h"

#include <xen.h>
#include <physdev.h>
#include <platform.h>

#define PAGE_SIZE    4096UL
#define PTE_WRITABLE 3 /* and present */

#define VMPORT          0x5658
#define VMPORT_MAGIC    0x564d5868
#define VMPORT_VERSION  10
#define VMPORT_RAM_SIZE 20
#define CMOS_INDEX      0x70
#define CMOS_DATA       0x71
#define CMOS_SPARE      0x7e

#define RUNTIME_DATA       6
#define SERVICES_SIGNATURE 0x56524553544e5552
#define GET_TIME_WORD      3

/* QEMU's vmport does what an SMM handler does: it reads and writes registers besides %eax. */
static void call_vmport(const char *rax_name, const char *rbx_name, uint64_t command)
{
    uint64_t rax = VMPORT_MAGIC, rbx = 0;

    asm volatile("in %%dx, %%eax" : "+a"(rax), "+b"(rbx), "+c"(command) : "d"(VMPORT));
    report(rax_name, rax);
    report(rbx_name, rbx);
}

/* Gives each register a value of its own, and counts those that a write and a read then change. */
static uint64_t registers_changed_by_cmos(void)
{
    uint64_t changed;

    asm volatile("push %%rbp\n"
                 "value = -100\n"
                 ".irp name, rbx,rcx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15\n"
                 "value = value + 1; mov $value, %%\\name\n"
                 ".endr\n"
                 "stc; mov %1, %%al; out %%al, %2; in %3, %%al\n"
                 "setnc %%al; movzbl %%al, %%eax\n"
                 "value = -100\n"
                 ".irp name, rbx,rcx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15\n"
                 "value = value + 1; cmp $value, %%\\name; je 1f; inc %%eax; 1:\n"
                 ".endr\n"
                 "pop %%rbp"
                 : "=a"(changed)
                 : "i"(CMOS_SPARE), "i"(CMOS_INDEX), "i"(CMOS_DATA)
                 : "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
                   "r15");
    return changed;
}

void probe_ports(void)
{
    struct physdev_set_iopl iopl = { 1 };
    uint64_t rax = 0x1122334455667700 | 0x5a;

    hypercall(__HYPERVISOR_physdev_op, PHYSDEVOP_set_iopl, (uint64_t)&iopl, 0);
    call_vmport("version_rax", "version_rbx", VMPORT_VERSION);
    call_vmport("ram_rax", "ram_rbx", VMPORT_RAM_SIZE);
    report("changed", registers_changed_by_cmos());

    asm volatile("out %%al, %%dx; mov $0, %%al; in %2, %%al"
                 : "+a"(rax)
                 : "d"(CMOS_DATA), "i"(CMOS_DATA));
    report("cmos", rax);
}

/*
 * Stand-ins for GetTime. The first does what real firmware does and must not: it reads the first
 * page and the HPET, and waits with interrupts on. The others fail: by a write to free memory, a
 * bad instruction with every register spoilt, and a stack overflow.
 */
extern const uint8_t stand_ins[][64];
asm(".pushsection .rodata; .balign 64; stand_ins:\n"
    "mov 0x400, %eax; mov $0xfed00000, %eax; mov (%rax), %eax\n"
    "sti; mov $20000000, %ecx; 1: loop 1b; ret\n"
    ".balign 64; movq $0, 0x2000000; ret\n"
    ".balign 64; std\n"
    ".irp name, ebx,ebp,r12d,r13d,r14d,r15d; xor %\\name, %\\name; .endr; ud2\n"
    ".balign 64; 1: call 1b\n"
    ".balign 64; .popsection");

static uint8_t window[2 * PAGE_SIZE] __attribute__((aligned(PAGE_SIZE)));

static volatile uint8_t *map(uint64_t address)
{
    for (uint64_t offset = 0; offset < sizeof(window); offset += PAGE_SIZE)
        hypercall(__HYPERVISOR_update_va_mapping, (uint64_t)window + offset,
                  ((address & -PAGE_SIZE) + offset) | PTE_WRITABLE, UVMF_INVLPG);
    return window + address % PAGE_SIZE;
}

static long platform_op(struct xen_platform_op *op, uint32_t command)
{
    op->cmd = command;
    op->interface_version = XENPF_INTERFACE_VERSION;
    return hypercall(__HYPERVISOR_platform_op, (uint64_t)op, 0, 0);
}

static uint64_t find_get_time(void)
{
    static struct xen_platform_op op;

    for (uint64_t page = 0; page < 256 << 20; page += PAGE_SIZE) {
        op.u.firmware_info.type = XEN_FW_EFI_INFO;
        op.u.firmware_info.index = XEN_FW_EFI_MEM_INFO;
        op.u.firmware_info.u.efi_info.mem.addr = page;
        if (platform_op(&op, XENPF_firmware_info))
            continue;
        if (op.u.firmware_info.u.efi_info.mem.type != RUNTIME_DATA) {
            page += op.u.firmware_info.u.efi_info.mem.size - PAGE_SIZE;
            continue;
        }

        volatile uint64_t *words = (volatile uint64_t *)map(page);

        for (size_t i = 0; i < PAGE_SIZE / sizeof(*words); i++) {
            if (words[i] == SERVICES_SIGNATURE)
                return words[i + GET_TIME_WORD];
        }
    }
    return 0;
}

static void get_time(const char *name)
{
    static struct xen_platform_op op;

    op.u.efi_runtime_call.function = XEN_EFI_get_time;
    platform_op(&op, XENPF_efi_runtime_call);
    report(name, op.u.efi_runtime_call.status);
}

static void replace(volatile uint8_t *code, unsigned int which)
{
    for (size_t i = 0; i < sizeof(stand_ins[which]); i++)
        code[i] = stand_ins[which][i];
}

void probe_uefi(unsigned int failure)
{
    volatile uint8_t *code = map(find_get_time());

    get_time("healthy");
    replace(code, 0);
    get_time("careless");
    replace(code, failure);
    get_time("failing");
    get_time("afterwards");
}
