/* Exceptions, callbacks, user mode and the second vCPU.  A trap that no test expects fails the
 * test. */
#include "test.h"

#define EXCEPTION_COUNT 20

struct cpu cpus[2];
uint64_t failsafe_selectors[4];

extern char user_trampoline[];
void handle_trap(struct trap_frame *frame);

struct cpu *this_cpu(void)
{
    uint64_t offset = READ_REGISTER(rsp) - (uint64_t)&cpus[1];

    return &cpus[offset < sizeof(cpus[1])];
}

void **begin_catching(void)
{
    struct cpu *cpu = this_cpu();

    cpu->trap.frame.vector = VEC_NONE;
    cpu->catching = true;
    return cpu->catcher;
}

int end_catching(void)
{
    this_cpu()->catching = false;
    return (int)CAUGHT.frame.vector;
}

void handle_trap(struct trap_frame *frame)
{
    struct cpu *cpu = this_cpu();

    if (cpu->hook && cpu->hook(frame))
        return;
    if (frame->vector == VEC_EVENT && (!cpu->catching || cpu->handling_events)) {
        handle_events();
        return;
    }

    cpu->trap = (struct trap){
        .frame = *frame,
        .frame_end = (uint64_t)(frame + 1),
        .cr2 = cpu->info->arch.cr2,
        .entry_cs = READ_REGISTER(cs),
        .entry_ss = READ_REGISTER(ss),
        .entry_mask = cpu->info->evtchn_upcall_mask,
    };
    mask_events();
    /* A callback runs in kernel mode already, so leaving it needs no iret. */
    if (cpu->catching)
        __builtin_longjmp(cpu->catcher, 1);

    fail("pv: # unexpected trap %ld at %lx:%lx, error 0x%lx, cr2 0x%lx, rsp 0x%lx\n", frame->vector,
         frame->cs, frame->rip, frame->error, cpu->trap.cr2, frame->rsp);
    end_test();
}

uint64_t stub_address(unsigned int vector)
{
    return (uint64_t)trap_stubs + (uint64_t)vector * TRAP_STUB_SIZE;
}

static struct trap_info trap_entry(uint8_t vector, uint8_t flags)
{
    return (struct trap_info){ vector, flags, FLAT_KERNEL_CS, stub_address(vector) };
}

static void fill_exceptions(struct trap_info *table)
{
    for (unsigned int vector = 0; vector < EXCEPTION_COUNT; vector++)
        table[vector] = trap_entry(vector, vector == VEC_BP ? 3 : 0);
}

/* `flags` holds the DPL, and 4 if the handler is to run with events masked. */
void set_trap(uint8_t vector, uint8_t flags)
{
    struct trap_info table[2] = { trap_entry(vector, flags) };

    MUST(HYPERCALL(set_trap_table, table));
}

static uint64_t entry_stack_top(const struct cpu *cpu)
{
    return (uint64_t)cpu->entry_stack + sizeof(cpu->entry_stack);
}

static void reset_cpu_state(void)
{
    uint64_t no_frame = 0;

    WRITE_REGISTER(ds, 0);
    WRITE_REGISTER(es, 0);
    WRITE_REGISTER(fs, 0);
    WRITE_REGISTER(gs, 0);
    WRITE_REGISTER(ss, FLAT_KERNEL_SS);
    MUST(HYPERCALL(set_debugreg, 7, 0));
    MUST(HYPERCALL(fpu_taskswitch, 0));
    MUST(mmuext(MMUEXT_SET_LDT, 0, 0));
    MUST(HYPERCALL(set_gdt, &no_frame, 0));
    MUST(set_iopl(0));
}

void traps_reset(void)
{
    struct trap_info table[EXCEPTION_COUNT + 1] = { 0 };

    mask_events();
    cpus[0].hook = NULL;
    cpus[0].catching = false;
    cpus[0].handling_events = false;
    fill_exceptions(table);
    /* An NMI without a handler is dropped.  An empty entry would end the table. */
    if (options.machine_nmis && is_dom0())
        table[VEC_NMI] = table[VEC_DE];
    MUST(HYPERCALL(set_trap_table, NULL));
    MUST(HYPERCALL(set_trap_table, table));
    MUST(register_callback(CALLBACKTYPE_event, 0, stub_address(VEC_EVENT)));
    MUST(register_callback(CALLBACKTYPE_failsafe, CALLBACKF_mask_events,
                           stub_address(VEC_FAILSAFE)));
    MUST(register_callback(CALLBACKTYPE_syscall, CALLBACKF_mask_events, stub_address(VEC_SYSCALL)));
    MUST(HYPERCALL(stack_switch, FLAT_KERNEL_SS, entry_stack_top(&cpus[0])));
    MUST(HYPERCALL(vm_assist, VMASST_CMD_enable, VMASST_TYPE_writable_pagetables));
    reset_cpu_state();
}

/* A frame that enters user mode with events masked, so that only the slow path leads back. */
struct iret_context user_frame(const void *code)
{
    struct cpu *cpu = this_cpu();

    return (struct iret_context){
        .rip = (uint64_t)code,
        .cs = FLAT_USER_CS64,
        .rflags = FLAG_FIXED,
        .rsp = (uint64_t)cpu->user_stack + sizeof(cpu->user_stack),
        .ss = FLAT_USER_SS,
    };
}

/* The same with events unmasked, as a real process runs.  The fast paths serve only these. */
struct iret_context process_frame(const void *code)
{
    struct iret_context frame = user_frame(code);

    frame.rflags |= FLAG_IF;
    return frame;
}

struct iret_context kernel_frame(const void *code)
{
    struct iret_context frame = user_frame(code);

    frame.cs &= ~3UL;
    return frame;
}

/* Returns to the frame, and gives the vector of the next trap. */
int run_frame(struct iret_context frame)
{
    return TRAP(iret_to(&frame, 0));
}

/* Calls a function as a process.  Gives VEC_SYSCALL if it returned, or else the trap's vector. */
int run_user(uint64_t (*function)(uint64_t), uint64_t argument)
{
    struct iret_context frame = process_frame(user_trampoline);
    int vector;

    frame.rax = (uint64_t)function;
    this_cpu()->handling_events = true;
    vector = TRAP(iret_to(&frame, argument));
    this_cpu()->handling_events = false;
    return vector;
}

uint64_t user_result(uint64_t (*function)(uint64_t), uint64_t argument)
{
    REQUIRE_EQ(run_user(function, argument), VEC_SYSCALL);
    return CAUGHT.frame.rax;
}

void stop_second_vcpu(void)
{
    for (;;)
        HYPERCALL(vcpu_op, VCPUOP_down, 1);
}

static void second_vcpu_main(void (*entry)(void))
{
    entry();
    stop_second_vcpu();
}

/* A context in which vCPU 1 calls `entry`, set up as vCPU 0 is, and then goes down. */
void fill_context(struct vcpu_guest_context *context, void (*entry)(void))
{
    memset(context, 0, sizeof(*context));
    context->flags = VGCF_in_kernel | VGCF_failsafe_disables_events | VGCF_syscall_disables_events;
    context->user_regs.rip = (uint64_t)second_vcpu_main;
    context->user_regs.rdi = (uint64_t)entry;
    context->user_regs.rsp = (uint64_t)cpus[1].stack + STACK_SIZE - 8;
    context->user_regs.cs = FLAT_KERNEL_CS;
    context->user_regs.ss = FLAT_KERNEL_SS;
    context->user_regs.rflags = FLAG_FIXED;
    context->kernel_ss = FLAT_KERNEL_SS;
    context->kernel_sp = entry_stack_top(&cpus[1]);
    context->ctrlreg[3] = xen_pfn_to_cr3(mfn_of(kernel_l4));
    context->ctrlreg[1] = xen_pfn_to_cr3(mfn_of(user_l4));
    context->event_callback_eip = stub_address(VEC_EVENT);
    context->failsafe_callback_eip = stub_address(VEC_FAILSAFE);
    context->syscall_callback_eip = stub_address(VEC_SYSCALL);
    fill_exceptions(context->trap_ctxt);
}

void start_context(const struct vcpu_guest_context *context)
{
    cpus[1].info->evtchn_upcall_mask = 1;
    MUST(HYPERCALL(vcpu_op, VCPUOP_initialise, 1, context));
    MUST(HYPERCALL(vcpu_op, VCPUOP_up, 1));
}

void start_second_vcpu(void (*entry)(void))
{
    struct vcpu_guest_context context;

    fill_context(&context, entry);
    start_context(&context);
}

void join_second_vcpu(void)
{
    AWAIT(HYPERCALL(vcpu_op, VCPUOP_is_up, 1) == 0);
}
