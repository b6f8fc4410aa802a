/* Privileged instructions that the hypervisor emulates: CPUID, control registers, MSRs and ports.
 */
#include "test.h"
#include "../snippets.h"

#define LEAF1_ECX_VMX        BIT(5)
#define LEAF1_ECX_PCID       BIT(17)
#define LEAF1_ECX_HYPERVISOR BIT(31)
#define LEAF7_EBX_SMEP       BIT(7)
#define LEAF7_EBX_INVPCID    BIT(10)
#define LEAF7_EBX_SMAP       BIT(20)

#define PORT_POST        0x80
#define PORT_PCI_ADDRESS 0xcf8
#define PORT_PCI_DATA    0xcfc
#define PORT_COM1_STATUS 0x3fd

TEST(cpuid_names_the_hypervisor, .place = IN_BOTH, .needs_own_builder = true)
{
    struct cpuid base = emulated_cpuid(0x40000000, 0);

    EXPECT_EQ(memcmp(&base.ebx, "XenVMMXenVMM", 12), 0);
    EXPECT_GE(base.eax, 0x40000002);
    EXPECT_EQ(emulated_cpuid(0x40000001, 0).eax, 4 << 16 | 17);
    EXPECT(emulated_cpuid(1, 0).ecx & LEAF1_ECX_HYPERVISOR);
}

TEST(cpuid_hides_what_ring_3_cannot_use, .rows = "T7 A6")
{
    EXPECT_EQ(emulated_cpuid(1, 0).ecx & (LEAF1_ECX_PCID | LEAF1_ECX_VMX), 0);
    EXPECT_EQ(emulated_cpuid(7, 0).ebx & (LEAF7_EBX_SMEP | LEAF7_EBX_SMAP), 0);
    EXPECT_EQ(emulated_cpuid(7, 0).ebx & LEAF7_EBX_INVPCID, 0);
}

static uint64_t hypervisor_leaf(uint64_t leaf)
{
    return emulated_cpuid(leaf, 0).ebx;
}

TEST(instruction_is_fetched_through_the_current_root, .rows = "A5 E9")
{
    static const uint8_t code[] = { 0x0f, 0x0b, 'x', 'e', 'n', 0x0f, 0xa2, 0xcc };
    uint8_t *page = alloc_page();
    struct iret_context frame = user_frame((void *)SPARE_ADDRESS);

    EXPECT_EQ(user_result(hypervisor_leaf, 0x40000000), hypervisor_leaf(0x40000000));

    /* Only the user root maps this copy. */
    memcpy(page, code, sizeof(code));
    MUST(write_entry(&user_l4[SPARE_SLOT],
                     pte_of(new_tree(pte_of(page, PTE_P | PTE_U)).l3, PTE_TABLE)));
    frame.rax = 0x40000000;
    EXPECT_EQ(run_frame(frame), VEC_BP);
    EXPECT_EQ(CAUGHT.frame.rbx, hypervisor_leaf(0x40000000));
}

TEST(instruction_may_end_at_the_last_mapped_byte, .rows = "E9")
{
    uint8_t *page = alloc_page();
    struct iret_context frame = kernel_frame((void *)(SCRATCH(1) - 2));

    /* rdmsr */
    page[PAGE_SIZE - 2] = 0x0f;
    page[PAGE_SIZE - 1] = 0x32;
    map(SCRATCH(0), pte_of(page, PTE_P));
    frame.rcx = MSR_PAT;
    EXPECT_EQ(run_frame(frame), VEC_PF);
    EXPECT_EQ(CAUGHT.frame.rip, SCRATCH(1));
    EXPECT_EQ(CAUGHT.frame.rax, (uint32_t)read_msr(MSR_PAT));
}

TEST(cr4_drops_forbidden_bits, .rows = "T9")
{
    uint64_t cr4 = READ_REGISTER(cr4), forbidden = CR4_VMXE | CR4_PCIDE | CR4_SMEP | CR4_SMAP;

    EXPECT_EQ(READ_REGISTER(cr0) & (CR0_PE | CR0_PG), CR0_PE | CR0_PG);
    EXPECT_EQ(cr4 & (CR4_PAE | forbidden), CR4_PAE);
    WRITE_REGISTER(cr4, (cr4 | forbidden) & ~CR4_PAE);
    EXPECT_EQ(READ_REGISTER(cr4), cr4);
}

static uint64_t read_fs_base(uint64_t base)
{
    asm volatile("rdfsbase %0" : "=r"(base));
    return base;
}

TEST(fsgsbase_is_live_only_when_enabled, .rows = "T9",
     .xenolith_only = "the ABI does not promise this")
{
    uint64_t cr4 = READ_REGISTER(cr4);

    if (!(emulated_cpuid(7, 0).ebx & LEAF7_EBX_FSGSBASE))
        skip_test("this CPU has no FSGSBASE");
    MUST(HYPERCALL(set_segment_base, SEGBASE_FS, 0x5000));
    WRITE_REGISTER(cr4, cr4 & ~CR4_FSGSBASE);
    EXPECT_EQ(run_user(read_fs_base, 0), VEC_UD);
    WRITE_REGISTER(cr4, cr4 | CR4_FSGSBASE);
    EXPECT_EQ(user_result(read_fs_base, 0), 0x5000);
    WRITE_REGISTER(cr4, cr4);
}

TEST(msrs_pass_an_allow_list, .rows = "E9")
{
    EXPECT_EQ(read_msr(MSR_PAT), 0x0000050100070406);
    EXPECT(read_msr(MSR_EFER) & BIT(10));
    EXPECT_EQ(TRAP(read_msr(0x12345)), VEC_GP);
    EXPECT_EQ(TRAP(write_msr(0x12345, 1)), VEC_GP);
    EXPECT_EQ(TRAP(read_msr(MSR_LSTAR)), VEC_GP);
    EXPECT_EQ(TRAP(write_msr(MSR_LSTAR, 0x1000)), VEC_GP);
}

static uint64_t privileged_instruction(uint64_t which)
{
    switch (which) {
    case 0:
        return read_msr(MSR_FS_BASE);
    case 1:
        return READ_REGISTER(cr4);
    case 2:
        return READ_REGISTER(db7);
    case 3:
        write_msr(MSR_FS_BASE, 0);
        return 0;
    default:
        asm volatile("clts");
        return 0;
    }
}

TEST(user_mode_gets_no_emulation, .rows = "E9")
{
    for (unsigned int which = 0; which < 5; which++) {
        EXPECT_EQ(TRAP(privileged_instruction(which)), VEC_NONE);
        EXPECT_EQ(run_user(privileged_instruction, which), VEC_GP);
    }
}

TEST(table_loads_are_not_emulated, .rows = "E9")
{
    static const uint64_t pointer[2];

    EXPECT_EQ(TRAP(asm volatile("lidt %0" : : "m"(pointer))), VEC_GP);
    EXPECT_EQ(TRAP(asm volatile("lgdt %0" : : "m"(pointer))), VEC_GP);
    EXPECT_EQ(TRAP(asm volatile("swapgs")), VEC_GP);
}

static uint64_t read_port(uint64_t port)
{
    return in_byte(port);
}

static uint64_t disable_interrupts(uint64_t unused)
{
    asm volatile("cli; sti");
    return unused;
}

TEST(virtual_iopl_guards_ports_and_cli, .rows = "A14")
{
    for (unsigned int level = 0; level <= 3; level++) {
        int kernel = level >= 1 ? VEC_NONE : VEC_GP, user = level == 3 ? VEC_SYSCALL : VEC_GP;

        MUST(set_iopl(level));
        EXPECT_EQ(TRAP(read_port(PORT_POST)), kernel);
        EXPECT_EQ(TRAP(disable_interrupts(0)), kernel);
        EXPECT_EQ(run_user(read_port, PORT_POST), user);
        EXPECT_EQ(run_user(disable_interrupts, 0), user);
        EXPECT_EQ(__builtin_ia32_readeflags_u64() & FLAG_IOPL, 0);
    }
    EXPECT_EQ(set_iopl(4), -XEN_EINVAL);
}

TEST(virtual_iopl_stays_out_of_frames, .rows = "A14")
{
    MUST(set_iopl(3));
    REQUIRE_EQ(run_frame(kernel_frame(do_ud2)), VEC_UD);
    EXPECT_EQ(CAUGHT.frame.rflags & FLAG_IOPL, 0);
}

TEST(architectural_iopl_travels_in_the_frame, .rows = "A14", .place = IN_DOMU)
{
    struct iret_context frame = process_frame(do_ud2);

    MUST(HYPERCALL(vm_assist, VMASST_CMD_enable, VMASST_TYPE_architectural_iopl));
    EXPECT_EQ(TRAP(read_port(PORT_POST)), VEC_NONE);
    frame.rflags |= FLAG_IOPL;
    REQUIRE_EQ(run_frame(frame), VEC_UD);
    EXPECT_EQ(CAUGHT.frame.rflags & FLAG_IOPL, FLAG_IOPL);
    frame.rip = (uint64_t)do_syscall;
    REQUIRE_EQ(run_frame(frame), VEC_SYSCALL);
    EXPECT_EQ(CAUGHT.frame.rflags & FLAG_IOPL, FLAG_IOPL);
    frame.rip = UNMAPPED;
    REQUIRE_EQ(run_frame(frame), VEC_PF);
    EXPECT_EQ(CAUGHT.frame.rflags & FLAG_IOPL, FLAG_IOPL);
    EXPECT_EQ(run_user(read_port, PORT_POST), VEC_GP);
}

TEST(io_bitmap_opens_single_ports, .rows = "A14 A5", .place = IN_DOMU)
{
    uint8_t *bitmap = memset(alloc_page(), 0xff, PAGE_SIZE);
    struct physdev_set_iobitmap request = { .bitmap.p = (uint8_t *)KERNEL_SCRATCH(0),
                                            .nr_ports = 1024 };

    bitmap[PORT_POST / 8] = 0xfe;
    map(SCRATCH(0), pte_of(bitmap, PTE_DATA));
    MUST(HYPERCALL(physdev_op, PHYSDEVOP_set_iobitmap, &request));
    EXPECT_EQ(run_user(read_port, PORT_POST), VEC_SYSCALL);
    EXPECT_EQ(run_user(read_port, PORT_POST + 1), VEC_GP);
    EXPECT_EQ(run_user(read_port, 2000), VEC_GP);
    EXPECT_EQ(TRAP(asm volatile("inw $0x80, %%ax" : : : "rax")), VEC_GP);
}

static uint32_t host_bridge_id(void)
{
    uint32_t id;

    asm volatile("outl %0, %1" : : "a"(0x80000000), "d"((uint16_t)PORT_PCI_ADDRESS));
    asm volatile("inl %1, %0" : "=a"(id) : "d"((uint16_t)PORT_PCI_DATA));
    return id;
}

TEST(ports_that_are_not_owned_read_as_ones, .rows = "A14 V4")
{
    MUST(set_iopl(1));
    EXPECT_EQ(in_byte(PORT_COM1_STATUS), 0xff);
    EXPECT_EQ(host_bridge_id() & 0xffff, is_dom0() ? 0x8086 : 0xffff);
}

TEST(string_input_fills_the_buffer, .rows = "A14", .place = IN_DOMU)
{
    uint8_t *buffer = alloc_page(), *cursor = buffer;
    uint64_t count = 5;

    MUST(set_iopl(1));
    asm volatile("rep insb" : "+D"(cursor), "+c"(count) : "d"(PORT_POST) : "memory");
    EXPECT_EQ(cursor - buffer, 5);
    EXPECT_EQ(count, 0);
    EXPECT_EQ(peek((uint64_t)buffer), 0xffffffffff);
}
