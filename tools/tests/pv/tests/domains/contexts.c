/* A vCPU's context, as a guest gives it to a new vCPU and as dom0 reads, restores and resets it. */
#include "../snippets.h"
#include "test.h"

#define MOST_LDT_ENTRIES 8192

static struct vcpu_guest_context context;
static volatile uint64_t real_cs, real_flags;

static void note_privilege(void)
{
    real_cs = READ_REGISTER(cs);
    real_flags = __builtin_ia32_readeflags_u64();
}

static long initialise_second_vcpu(void)
{
    return HYPERCALL(vcpu_op, VCPUOP_initialise, 1, &context);
}

TEST(context_addresses_must_be_canonical, .rows = "E1", .place = IN_DOMU, .xenolith_only = HOSTILE)
{
    uint64_t *const addresses[] = {
        &context.user_regs.rip,          &context.fs_base,
        &context.gs_base_kernel,         &context.gs_base_user,
        &context.event_callback_eip,     &context.failsafe_callback_eip,
        &context.syscall_callback_eip,   &context.trap_ctxt[0].address,
        &context.trap_ctxt[255].address,
    };

    for (unsigned int i = 0; i < ARRAY_SIZE(addresses); i++) {
        fill_context(&context, note_privilege);
        *addresses[i] = NON_CANONICAL;
        EXPECT_EQ(initialise_second_vcpu(), -XEN_EINVAL);
    }
    fill_context(&context, note_privilege);
    EXPECT_EQ(initialise_second_vcpu(), 0);
}

TEST(bad_context_is_refused_whole, .rows = "E1 P5", .place = IN_DOMU, .xenolith_only = HOSTILE)
{
    uint64_t *root = new_root(0), *gdt = alloc_page();

    fill_context(&context, note_privilege);
    context.ldt_base = SCRATCH(0);
    context.ldt_ents = MOST_LDT_ENTRIES + 1;
    EXPECT_EQ(initialise_second_vcpu(), -XEN_EINVAL);

    fill_context(&context, note_privilege);
    context.flags &= ~VGCF_in_kernel;
    context.ctrlreg[1] = 0;
    EXPECT_EQ(initialise_second_vcpu(), -XEN_EINVAL);

    fill_context(&context, note_privilege);
    context.debugreg[0] = HYPERVISOR_VIRT_START;
    EXPECT_EQ(initialise_second_vcpu(), -XEN_EINVAL);

    /* The GDT is still writable. */
    fill_context(&context, note_privilege);
    context.gdt_frames[0] = mfn_of(gdt);
    context.gdt_ents = TABLE_ENTRIES;
    EXPECT_EQ(initialise_second_vcpu(), -XEN_EINVAL);

    /* The user root, which is checked last, is still writable. */
    make_readonly(gdt);
    context.ctrlreg[3] = xen_pfn_to_cr3(mfn_of(root));
    context.ctrlreg[1] = xen_pfn_to_cr3(mfn_of(alloc_page()));
    EXPECT_EQ(initialise_second_vcpu(), -XEN_EINVAL);
    EXPECT_EQ(try_make_writable(root), 0);
    EXPECT_EQ(try_make_writable(gdt), 0);
}

TEST(context_cannot_raise_privilege, .rows = "E3", .place = IN_DOMU)
{
    fill_context(&context, note_privilege);
    context.user_regs.cs &= ~3;
    context.user_regs.ss &= ~3;
    context.user_regs.rflags = FLAG_IOPL;
    start_context(&context);
    join_second_vcpu();
    EXPECT_EQ(real_cs & 3, 3);
    EXPECT_EQ(real_flags & (FLAG_IF | FLAG_IOPL), FLAG_IF);
}

/* From here on, dom0 changes a guest's second vCPU while that is down, in the guest's odd step. */

static long second_vcpu_op(uint32_t cmd, const struct guest *guest,
                           struct vcpu_guest_context *buffer)
{
    struct xen_domctl op = { .u.vcpucontext = { .vcpu = 1, .ctxt.p = buffer } };

    return domctl(cmd, guest->id, &op);
}

static void let_dom0_act(void)
{
    mailbox->step++;
    AWAIT(mailbox->step % 2 == 0);
}

static struct guest *start_and_read_context(void (*entry)(void))
{
    struct guest *guest = start_guest(entry);

    AWAIT(guest->mailbox->step);
    MUST(second_vcpu_op(XEN_DOMCTL_getvcpucontext, guest, &context));
    return guest;
}

static void expect_new_registers(void)
{
    EXPECT_EQ(TRAP(stop_second_vcpu()), VEC_UD);
    EXPECT_EQ(CAUGHT.frame.rcx, 0xcccc);
    EXPECT_EQ(CAUGHT.frame.r11, 0x1111);
}

static void stop_in_a_hypercall(void)
{
    start_second_vcpu(expect_new_registers);
    join_second_vcpu();
    let_dom0_act();
    MUST(HYPERCALL(vcpu_op, VCPUOP_up, 1));
    join_second_vcpu();
}

/* The hypercall's own return would be a SYSRET, which loses RCX and R11. */
TEST(context_replaces_every_register_of_a_hypercall, .rows = "E3", .place = IN_DOM0,
     .xenolith_only = HOSTILE)
{
    struct guest *guest = start_and_read_context(stop_in_a_hypercall);

    context.user_regs.rip = (uint64_t)do_ud2;
    context.user_regs.rcx = 0xcccc;
    context.user_regs.r11 = 0x1111;
    context.user_regs.rflags = FLAG_VM;
    MUST(second_vcpu_op(XEN_DOMCTL_setvcpucontext, guest, &context));
    MUST(second_vcpu_op(XEN_DOMCTL_getvcpucontext, guest, &context));
    EXPECT_EQ(context.user_regs.rflags, FLAG_IF | FLAG_FIXED);
    guest->mailbox->step++;
    finish_guest(guest);
}

/* The guest starts that vCPU with no assists in its context. */
TEST(context_of_a_later_vcpu_keeps_the_domains_assists, .place = IN_DOM0)
{
    start_and_read_context(stop_in_a_hypercall);
    EXPECT(context.vm_assist & BIT(VMASST_TYPE_writable_pagetables));
}

static uint64_t *ldt;

/* It goes down with an LDT page mapped, and inside an NMI's callback. */
static void gather_state(void)
{
    MUST(mmuext(MMUEXT_SET_LDT, (uint64_t)ldt, 1));
    WRITE_REGISTER(es, LDT_SELECTOR(0));
    MUST(register_callback(CALLBACKTYPE_nmi, 0, stub_address(VEC_SYSCALL)));
    EXPECT_EQ(TRAP(HYPERCALL(vcpu_op, VCPUOP_send_nmi, 1)), VEC_SYSCALL);
}

static void expect_nmi_by_the_trap_table(void)
{
    EXPECT_EQ(TRAP(HYPERCALL(vcpu_op, VCPUOP_send_nmi, 1)), VEC_NMI);
}

static void live_through_a_reset(void)
{
    uint64_t *root = new_root(0), *gdt = alloc_page();

    ldt = page_holding(DESC_DATA);
    make_readonly(ldt);
    make_readonly(gdt);
    fill_context(&context, gather_state);
    context.ctrlreg[3] = xen_pfn_to_cr3(mfn_of(root));
    context.gdt_frames[0] = mfn_of(gdt);
    context.gdt_ents = TABLE_ENTRIES;
    start_context(&context);
    join_second_vcpu();
    MUST(HYPERCALL(vcpu_op, VCPUOP_send_nmi, 1));
    let_dom0_act();

    EXPECT_EQ(try_make_writable(root), 0);
    EXPECT_EQ(try_make_writable(gdt), 0);
    EXPECT_EQ(try_make_writable(ldt), 0);
    REQUIRE_EQ(HYPERCALL(vcpu_op, VCPUOP_up, 1), -XEN_EINVAL);
    start_second_vcpu(expect_nmi_by_the_trap_table);
    join_second_vcpu();
}

TEST(reset_vcpu_keeps_no_table_callback_or_nmi, .rows = "P5", .place = IN_DOM0,
     .xenolith_only = HOSTILE)
{
    struct guest *guest = start_and_read_context(live_through_a_reset);

    MUST(second_vcpu_op(XEN_DOMCTL_setvcpucontext, guest, NULL));
    guest->mailbox->step++;
    finish_guest(guest);
}
