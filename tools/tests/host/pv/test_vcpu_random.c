/*
 * Restores vCPUs from damaged records, and lets them trap, return and make hypercalls at random.
 * A refused record changes nothing, an accepted one can be saved and restored again, and the domain
 * leaves nothing behind. kernel.c checks every exit on the way.
 */
#include "arch/x86/hw/msr.h"
#include "common/work.h"
#include "fuzz.h"
#include "pv/kernel.h"

#define TABLES     3
#define ROOM_MSRS  8
#define XSTATE_MAX 1024

static mfn_t tables[TABLES]; /* of descriptors; the last starts with a call gate */
static struct vcpu_guest_context first_context;
static unsigned int accepted, refused, steps;

/* All that a toolstack saves of a vCPU. */
struct records {
    struct vcpu_guest_context context;
    struct xen_domctl_ext_vcpucontext extra;
    uint64_t xstate[XSTATE_MAX / sizeof(uint64_t)], xstate_size;
    struct xen_domctl_vcpu_msr msrs[ROOM_MSRS];
    uint64_t msr_count;
};

/* Choices. */

static unsigned long choose_address(void)
{
    static const unsigned long edges[] = {
        0, NONCANONICAL, HYPERVISOR_START, HYPERVISOR_END, ENTRY_PAGE_START, LDT, GUEST_STACK_TOP
    };

    if (choose(4))
        return USER_STACK - choose(256);
    return rarely() ? choose_number() : CHOOSE_FROM(edges) + (choose(5) - 2L) * 8;
}

static uint16_t choose_selector(void)
{
    static const uint16_t known[] = {
        0, 0, 0xb, 0xf, FLAT_RING3_SS64, FLAT_RING3_CS64, SELECTOR_CODE, SELECTOR_DATA
    };

    return rarely() ? choose_number() : CHOOSE_FROM(known);
}

static mfn_t choose_frame(struct vcpu *v)
{
    if (!rarely())
        return CHOOSE_FROM(tables);
    return choose(2) ? guest_table(choose(2) ? v : toolstack(), 1 + choose(4))
                     : as_mfn(choose_number());
}

static void edit_context(struct vcpu_guest_context *context)
{
    struct cpu_user_regs *regs = &context->user_regs;
    unsigned long *const addresses[] = {
        &regs->rip,
        &regs->rsp,
        &context->kernel_sp,
        &context->fs_base,
        &context->gs_base_kernel,
        &context->gs_base_user,
        &context->event_callback_eip,
        &context->failsafe_callback_eip,
        &context->syscall_callback_eip,
        &context->trap_ctxt[VECTOR_PF].address,
        &context->debugreg[0],
    };
    unsigned long *const numbers[] = {
        &regs->rflags,        &context->flags,      &context->vm_assist,  &context->debugreg[7],
        &context->ctrlreg[0], &context->ctrlreg[4], &context->ctrlreg[1], &context->ctrlreg[3],
    };
    uint16_t *const selectors[] = { &regs->cs, &regs->ss, &regs->ds, &regs->fs, &regs->gs };
    unsigned long *address = CHOOSE_FROM(addresses), *number = CHOOSE_FROM(numbers);
    uint16_t *selector = CHOOSE_FROM(selectors);

    *address = choose_address();
    *selector = choose_selector();
    if (choose(2))
        *number ^= BIT(choose(22));
    if (rarely())
        context->ctrlreg[1] = 0;
    if (rarely())
        damage(context, sizeof(*context));
}

static struct vcpu_guest_context choose_context(void)
{
    struct vcpu_guest_context context = first_context;

    for (unsigned int page = 0; page < 2; page++)
        context.gdt_frames[page] = mfn_number(tables[rarely() ? TABLES - 1 : page]);
    context.gdt_ents = rarely() ? choose_number() : choose(3) * 512UL;
    context.ldt_base = rarely() ? choose_address() : LDT;
    context.ldt_ents = rarely() ? choose_number() : choose(4) * 512UL;
    for (unsigned int edits = choose(4); edits; edits--)
        edit_context(&context);
    return context;
}

/* The toolstack's part. */

static long control_xstate(struct vcpu *v, unsigned int command, struct records *records)
{
    struct xen_domctl op = { .u.vcpuextstate = { v->id, .size = records->xstate_size } };

    op.u.vcpuextstate.buffer.p = (void *)poke(toolstack(), BUFFER, records->xstate, XSTATE_MAX);

    long result = control(v, command, &op);

    peek(toolstack(), BUFFER, records->xstate, XSTATE_MAX);
    records->xstate_size = op.u.vcpuextstate.size;
    return result;
}

static long control_msrs(struct vcpu *v, unsigned int command, struct records *records)
{
    struct xen_domctl op = { .u.vcpu_msrs = { v->id, .msr_count = records->msr_count } };

    op.u.vcpu_msrs.msrs.p = (void *)poke(toolstack(), BUFFER, records->msrs, sizeof(records->msrs));

    long result = control(v, command, &op);

    peek(toolstack(), BUFFER, records->msrs, sizeof(records->msrs));
    records->msr_count = op.u.vcpu_msrs.msr_count;
    return result;
}

static long control_extra(struct vcpu *v, unsigned int command, struct records *records)
{
    struct xen_domctl op = { .u.ext_vcpucontext = records->extra };

    op.u.ext_vcpucontext.vcpu = v->id;

    long result = control(v, command, &op);

    records->extra = op.u.ext_vcpucontext;
    return result;
}

static struct records save(struct vcpu *v)
{
    struct records saved = { saved_context(v), .xstate_size = XSTATE_MAX, .msr_count = ROOM_MSRS };

    CHECK_EQ(control_extra(v, XEN_DOMCTL_get_ext_vcpucontext, &saved), 0);
    CHECK_EQ(control_xstate(v, XEN_DOMCTL_getvcpuextstate, &saved), 0);
    CHECK_EQ(control_msrs(v, XEN_DOMCTL_get_vcpu_msrs, &saved), 0);
    return saved;
}

static void check_unchanged(struct vcpu *v, const struct records *before)
{
    struct records now = save(v);

    CHECK(!memcmp((const char *)&now, (const char *)before, sizeof(now)));
}

static void check_round_trip(struct vcpu *v)
{
    struct records saved = save(v), copy = saved;

    CHECK_EQ(restore_context(v, &copy.context), 0);
    CHECK_EQ(control_extra(v, XEN_DOMCTL_set_ext_vcpucontext, &copy), 0);
    CHECK_EQ(control_xstate(v, XEN_DOMCTL_setvcpuextstate, &copy), 0);
    CHECK_EQ(control_msrs(v, XEN_DOMCTL_set_vcpu_msrs, &copy), 0);
    check_unchanged(v, &saved);
}

static void check_taken(struct vcpu *v, const struct vcpu_guest_context *given)
{
    struct vcpu_guest_context saved = saved_context(v);

    CHECK_EQ(saved.flags & VGCF_in_kernel, given->flags & VGCF_in_kernel);
    CHECK_EQ(saved.user_regs.rip, given->user_regs.rip);
    CHECK_EQ(saved.user_regs.rsp, given->user_regs.rsp);
    CHECK_EQ(saved.user_regs.cs, given->user_regs.cs | 3);
    CHECK_EQ(saved.kernel_sp, given->kernel_sp);
    CHECK_EQ(saved.gs_base_user, given->gs_base_user);
    CHECK_EQ(saved.syscall_callback_eip, given->syscall_callback_eip);
    CHECK_EQ(saved.gdt_ents, given->gdt_ents);
    CHECK_EQ(saved.ldt_ents, given->ldt_ents);
    CHECK_EQ(saved.ctrlreg[3], ALIGN_DOWN(given->ctrlreg[3], PAGE_SIZE));
}

static long restore_one_record(struct vcpu *v, struct records records)
{
    static const uint32_t msrs[] = { MSR_SPEC_CTRL, MSR_TSC_AUX, MSR_TSC_AUX, MSR_GS_BASE };
    long result;

    switch (choose(6)) {
    case 0:
        records.extra.syscall32_callback_eip = choose_address();
        records.extra.sysenter_callback_eip = choose_address();
        damage(&records.extra, sizeof(records.extra));
        return control_extra(v, XEN_DOMCTL_set_ext_vcpucontext, &records);
    case 1:
        if (choose(2)) {
            records.xstate[0] = records.xstate[1] = 7; /* XCR0 with AVX */
            records.xstate_size = rarely() ? choose_number() : 16 + 832;
        }
        damage(records.xstate, rarely() ? 16 : XSTATE_MAX);
        return control_xstate(v, XEN_DOMCTL_setvcpuextstate, &records);
    case 2:
        records.msr_count = rarely() ? choose_number() : choose(3);
        for (unsigned int i = 0; i < 2; i++) {
            records.msrs[i] = (struct xen_domctl_vcpu_msr){ CHOOSE_FROM(msrs), 0, 0 };
            records.msrs[i].value = choose_number();
        }
        return control_msrs(v, XEN_DOMCTL_set_vcpu_msrs, &records);
    default:
        records.context = choose_context();
        result = restore_context(v, &records.context);
        if (result == 0)
            check_taken(v, &records.context);
        return result;
    }
}

static void restore(struct vcpu *v)
{
    set_paused(v, true);

    struct records before = save(v);

    if (restore_one_record(v, before)) {
        refused++;
        check_unchanged(v, &before);
    } else {
        accepted++;
        check_round_trip(v);
    }
    set_paused(v, false);
}

/* The guest's part. */

static void start_other_vcpu(struct vcpu *v)
{
    struct vcpu *other = v->domain->vcpus[!v->id];
    struct vcpu_guest_context context = choose_context();

    /* It stays down until it has been compared, since an upcall would change it. */
    context.flags &= ~VGCF_online;
    reset_vcpu(other);
    poke(v, BUFFER, &context, sizeof(context));
    if (HYPERCALL(v, vcpu_op, VCPUOP_initialise, other->id, BUFFER)) {
        CHECK(!other->initialised && mfn_is_invalid(mm_root(other, MODE_KERNEL)));
    } else if (!has_crashed(v)) {
        check_taken(other, &context);
        CHECK_EQ(HYPERCALL(v, vcpu_op, VCPUOP_up, other->id), 0);
    }
}

static struct multicall_entry choose_call(void)
{
    static const unsigned long numbers[] = {
        __HYPERVISOR_stack_switch,     __HYPERVISOR_set_callbacks,  __HYPERVISOR_set_trap_table,
        __HYPERVISOR_set_segment_base, __HYPERVISOR_set_debugreg,   __HYPERVISOR_vm_assist,
        __HYPERVISOR_callback_op,      __HYPERVISOR_nmi_op,         __HYPERVISOR_set_gdt,
        __HYPERVISOR_multicall,        __HYPERVISOR_fpu_taskswitch, __HYPERVISOR_iret,
    };
    struct multicall_entry call = { .op = CHOOSE_FROM(numbers) };

    for (unsigned int i = 0; i < 3; i++)
        call.args[i] = choose(2) ? choose(8) : choose_address();
    return call;
}

static void make_multicall(struct vcpu *v)
{
    struct multicall_entry list[4];

    for (size_t i = 0; i < ARRAY_SIZE(list); i++)
        list[i] = choose_call();

    unsigned long args[HYPERCALL_ARGS] = { PASS(v, list), choose(ARRAY_SIZE(list) + 1) };

    machine.work_budget = choose(2) ? WORK_BUDGET : 1;
    for (unsigned int round = 0; round < 4 && !has_crashed(v); round++) {
        long result = guest_call_once(v, __HYPERVISOR_multicall, args);

        if (result != -XEN_ERESTART) {
            CHECK_EQ(result, 0);
            break;
        }
    }
    machine.work_budget = WORK_BUDGET;
}

static void return_at_random(struct vcpu *v)
{
    struct iret_context frame = { .flags = choose(2) ? VGCF_in_syscall : 0 };

    frame.rip = choose_address();
    frame.cs = choose_selector();
    frame.rflags = choose_number();
    frame.rsp = choose_address();
    frame.ss = choose_selector();
    iret(v, frame);
}

static void change_descriptors(struct vcpu *v)
{
    static const uint64_t descriptors[] = { 0, RING0_DATA, RING3_DATA, CALL_GATE };
    mfn_t frame = choose_frame(v);

    switch (choose(4)) {
    case 0:
        set_gdt(v, tables[0], frame, rarely() ? choose_number() : choose(3) * 512UL);
        break;
    case 1:
        set_ldt(v, LDT, rarely() ? choose_number() : choose(4) * 512UL);
        break;
    case 2:
        HYPERCALL(v, update_descriptor, mfn_to_paddr(frame) + 8, CHOOSE_FROM(descriptors));
        break;
    default:
        HYPERCALL(v, set_segment_base, SEGBASE_GS_USER_SEL, choose_selector());
    }
}

static void act_as_kernel(struct vcpu *v)
{
    unsigned long address = choose_address();
    unsigned int small = choose(16);

    switch (choose(8)) {
    case 0:
        set_handler(v, small, choose(8), address);
        break;
    case 1:
        set_callback(v, small, choose(2), address);
        break;
    case 2:
        make_multicall(v);
        break;
    case 3:
        start_other_vcpu(v);
        break;
    case 4:
    case 5:
        change_descriptors(v);
        break;
    default:
        return_at_random(v);
    }
}

static void trap(struct vcpu *v)
{
    static const unsigned int vectors[] = {
        VECTOR_DE, VECTOR_DB, VECTOR_BP,    VECTOR_OF,        VECTOR_UD,       VECTOR_NM,
        VECTOR_GP, VECTOR_SS, VECTOR_INT80, VECTOR_SYSCALL32, VECTOR_SYSENTER,
    };
    unsigned int small = choose(32);

    switch (choose(6)) {
    case 0:
        guest_page_fault(v, as_gva(choose_address()), small);
        break;
    case 1:
        guest_page_fault(v, as_gva(WINDOW_LDT_START + small * 512UL), 0);
        break;
    case 2:
        v->info->evtchn_upcall_pending = small % 2;
        guest_trap(v, VECTOR_KICK, 0);
        break;
    case 3:
        send_nmi(v);
        break;
    default:
        guest_trap(v, CHOOSE_FROM(vectors), small * 8 + small % 4);
    }
}

static void step(struct vcpu *v)
{
    unsigned int action = choose(8);

    steps++;
    if (!v->initialised)
        CHECK_EQ(restore_context(v, &first_context), 0);
    else if (!is_canonical(v->pv->regs.rip))
        guest_trap(v, VECTOR_GP, BIT(ERROR_IN_EXIT_BIT)); /* as the IRETQ to it would */
    else if (action < 2 || !vcpu_is_up(v))
        restore(v);
    else if (action < 4)
        trap(v);
    else if (pv_mode(v) == MODE_USER)
        system_call(v);
    else
        act_as_kernel(v);
}

/* With no vCPU left to use them, nothing may hold the tables. Destruction would hide that. */
static void destroy(struct domain *d)
{
    for_each_vcpu (v, d)
        reset_vcpu(v);
    for (unsigned int i = 0; i < TABLES; i++)
        CHECK_EQ(frame_of(tables[i])->type_count, 0);
    guest_destroy(d);
    CHECK(!domain_get(1));
}

static void live_and_die(void)
{
    struct vcpu *v = start_kernel();

    for (unsigned int i = 0; i < TABLES; i++) {
        tables[i] = descriptor_frame(v, i == TABLES - 1 ? CALL_GATE : RING0_DATA);
        map_read_only(v, LDT + i * PAGE_SIZE, tables[i]);
    }
    first_context = saved_context(v);
    CHECK_EQ(restore_context(v->domain->vcpus[1], &first_context), 0);
    while (more_choices() && !has_crashed(v))
        step(v->domain->vcpus[choose(2)]);
    destroy(v->domain);
}

void fuzz_run(void)
{
    if (!toolstack())
        guest_destroy(boot_kernel()->domain);

    long objects = machine.objects;
    unsigned long free_frames = heap_free_frames();

    /* Each input has domain after domain, since most of them crash before long. */
    do {
        log_forget();
        live_and_die();
        CHECK_EQ(machine.objects, objects);
        CHECK_EQ(heap_free_frames(), free_frames);
    } while (more_choices());
}

TEST(random_records_and_traps_break_no_rule)
{
    fuzz_seeded(100, 2048);
    CHECK(accepted > 500 && refused > 200 && steps > 5000);
}
