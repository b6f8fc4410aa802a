/* Emulated instructions, from the fault to the guest's registers. */
#include <string.h>

#include "arch/x86/pv/hypercall/hypercalls.h"
#include "common/mem/heap.h"
#include "common/work.h"
#include "fuzz.h"
#include "guest_cpu_rig.h"
#include "test.h"

#define DATA      (RIG_MEMORY + PAGE_SIZE)
#define END       (RIG_MEMORY + RIG_MEMORY_PAGES * PAGE_SIZE)
#define RETIRED   (-2)
#define RDMSR     "\x0f\x32"
#define WRMSR     "\x0f\x30"
#define FORCED    "\x0f\x0bxen\x0f\xa2"
#define RUN(text) run_at(RIG_MEMORY, text, sizeof(text) - 1)

static struct vcpu *v;
static struct cpu_regs *regs;

static void start(enum rig_cpu kind)
{
    rig_make_cpu(kind);
    rig_boot();
    v = rig_make_vcpu(false);
    regs = &v->pv->regs;
    cpu_state_load(v);
}

/* Gives RETIRED, the exception that the guest gets, or NO_EXCEPTION if it must try again. */
static int run_at(gva_t rip, const char *code, size_t length)
{
    bool is_ud2 = strncmp(code, "\x0f\x0b", 2) == 0;

    memcpy(&rig.memory[rip - RIG_MEMORY], code, MIN(length, END - rip));
    regs->rip = rip;
    rig.exception = NO_EXCEPTION;
    rig.work_left = WORK_BUDGET;
    if (is_ud2 ? pv_emulate_invalid_opcode(v) : pv_emulate_privileged(v))
        return regs->rip == rip + length ? RETIRED : rig.exception;

    CHECK_EQ(regs->rip, rip);
    CHECK_EQ(rig.exception, NO_EXCEPTION);
    return is_ud2 ? VECTOR_UD : VECTOR_GP;
}

static int write_msr(uint32_t msr, uint64_t value)
{
    regs->rcx = msr;
    regs->rax = 0xbad00000000 | (uint32_t)value;
    regs->rdx = value >> 32;
    return RUN(WRMSR);
}

TEST(user_gs_base_is_read_with_one_translation)
{
    start(HASWELL);
    rig.bases[GS_USER_BASE] = 0x7f1234567000;
    regs->rcx = MSR_SHADOW_GS_BASE;
    CHECK_EQ(RUN(RDMSR), RETIRED);
    CHECK_EQ(regs->rdx, 0x7f12);
    CHECK_EQ(regs->rax, 0x34567000);
    CHECK_EQ(rig.translations, 1);

    regs->rax = 0;
    CHECK_EQ(run_at(DATA - 1, RDMSR, 2), RETIRED);
    CHECK_EQ(regs->rax, 0x34567000);
}

TEST(user_mode_gets_no_privileged_instruction)
{
    static const char *const codes[] = { RDMSR,          WRMSR,          "\x0f\x20\xc0",
                                         "\x0f\x22\xe0", "\x0f\x21\xc0", "\x0f\x23\xc0",
                                         "\x0f\x06",     "\x0f\x09",     "\x0f\x01\xd1",
                                         "\xf4",         "\xfa",         "\xec" };

    start(HASWELL);
    v->pv->iopl = 1;
    rig.entry.tlb.mode = MODE_USER;
    regs->rcx = MSR_SHADOW_GS_BASE;
    for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
        CHECK_EQ(run_at(RIG_MEMORY, codes[i], strlen(codes[i])), VECTOR_GP);
}

TEST(fetch_stops_at_the_end_of_the_instruction)
{
    start(HASWELL);
    CHECK_EQ(run_at(END - 2, "\x0f\x06", 2), RETIRED);
    CHECK_EQ(run_at(END - 1, "\x0f\x06", 2), VECTOR_PF);
    CHECK_EQ(rig.fault_address, END);
    CHECK_EQ(run_at(END - 2, "\x0f\x0b", 2), VECTOR_UD);
}

TEST(msrs_outside_the_list_fault_and_never_reach_the_cpu)
{
    static const uint32_t msrs[] = { MSR_LSTAR, MSR_SYSENTER_EIP, MSR_PAT,       MSR_EFER,
                                     0x79,      MSR_APIC_BASE,    MSR_SPEC_CTRL, MSR_PRED_CMD };

    start(HASWELL);
    for (size_t i = 0; i < ARRAY_SIZE(msrs); i++) {
        CHECK_EQ(write_msr(msrs[i], 1), VECTOR_GP);
        CHECK_EQ(rig_msr_writes(msrs[i]), 0);
    }
    regs->rcx = MSR_LSTAR;
    CHECK_EQ(RUN(RDMSR), VECTOR_GP);

    v->domain->pv->cpu_policy->relaxed_msrs = true;
    CHECK_EQ(RUN(RDMSR), RETIRED);
    CHECK_EQ(write_msr(MSR_LSTAR, 1), RETIRED);
    CHECK_EQ(rig_msr_writes(MSR_LSTAR), 0);
}

TEST(segment_base_must_be_canonical)
{
    start(HASWELL);
    CHECK_EQ(write_msr(MSR_GS_BASE, 0xffff888000000000), RETIRED);
    CHECK_EQ(write_msr(MSR_GS_BASE, 0x0000800000000000), VECTOR_GP);
    CHECK_EQ(rig.bases[GS_KERNEL_BASE], 0xffff888000000000);
}

TEST(hypercall_page_goes_only_into_a_writable_frame_of_the_guest)
{
    start(HASWELL);
    direct_map = (char *)rig.memory;
    CHECK_EQ(write_msr(MSR_HYPERCALL_PAGE, 2 * PAGE_SIZE), VECTOR_GP);
    CHECK_EQ(write_msr(MSR_HYPERCALL_PAGE, RIG_OWN_MFN * PAGE_SIZE + 1), VECTOR_GP);
    CHECK_EQ(write_msr(MSR_HYPERCALL_PAGE, RIG_OWN_MFN * PAGE_SIZE), RETIRED);
    CHECK_EQ(rig.memory[RIG_OWN_MFN * PAGE_SIZE], 0x51); /* push %rcx */
    CHECK_EQ(rig.dirty_mfn, RIG_OWN_MFN);
    CHECK_EQ(rig.frame_references, 0);
}

TEST(forced_cpuid_works_in_user_mode_until_the_kernel_forbids_it)
{
    start(SKYLAKE);
    rig.entry.tlb.mode = MODE_USER;
    regs->rax = 0x40000001;
    CHECK_EQ(RUN(FORCED), RETIRED);
    CHECK_EQ(regs->rax, 0x40011);
    CHECK_EQ(RUN("\x0f\x0bxen\x0f\x32"), VECTOR_UD);

    rig.entry.tlb.mode = MODE_KERNEL;
    CHECK_EQ(write_msr(0x140, 1), RETIRED);
    CHECK_EQ(RUN("\x0f\xa2"), RETIRED);
    rig.entry.tlb.mode = MODE_USER;
    CHECK_EQ(RUN("\x0f\xa2"), VECTOR_GP);
    CHECK_EQ(RUN(FORCED), VECTOR_GP);
}

TEST(control_registers_keep_the_bits_that_a_guest_may_not_choose)
{
    start(HASWELL);
    regs->r9 = ~0UL;
    CHECK_EQ(RUN("\x41\x0f\x22\xe1"), RETIRED);
    CHECK_EQ(v->pv->cr4 & (CR4_PCIDE | CR4_PGE | CR4_SMEP | CR4_SMAP), 0);
    CHECK(v->pv->cr4 & CR4_FSGSBASE);
    regs->r9 = 0;
    CHECK_EQ(RUN("\x41\x0f\x22\xe1"), RETIRED);
    CHECK_EQ(v->pv->cr4, CR4_PAE | CR4_MCE | CR4_OSFXSR | CR4_OSXMMEXCPT);

    CHECK_EQ(RUN("\x0f\x20\xc3"), RETIRED);
    regs->rbx |= CR0_TS;
    CHECK_EQ(RUN("\x0f\x22\xc3"), RETIRED);
    CHECK_EQ(rig.cr0, CR0_TS);
    regs->rbx &= ~CR0_WP;
    CHECK_EQ(RUN("\x0f\x22\xc3"), VECTOR_GP);
    CHECK_EQ(RUN("\x0f\x06"), RETIRED);
    CHECK_EQ(rig.cr0, 0);
}

TEST(interrupted_cr3_write_runs_again)
{
    start(HASWELL);
    regs->rax = 9 * PAGE_SIZE;
    rig.root_result = -XEN_ERESTART;
    CHECK_EQ(RUN("\x0f\x22\xd8"), NO_EXCEPTION);
    rig.root_result = -XEN_EINVAL;
    CHECK_EQ(RUN("\x0f\x22\xd8"), VECTOR_GP);
    rig.root_result = 0;
    CHECK_EQ(RUN("\x0f\x22\xd8"), RETIRED);
    CHECK_EQ(rig.root, 9);
}

TEST(tsd_stops_rdtsc_in_user_mode_only)
{
    start(HASWELL);
    guest_set_cr4(v, CR4_TSD);
    CHECK_EQ(write_msr(MSR_TSC_AUX, 5), RETIRED);
    CHECK_EQ(RUN("\x0f\x01\xf9"), RETIRED);
    CHECK(regs->rdx == 0x11223344 && regs->rax == 0x55667788 && regs->rcx == 5);
    rig.entry.tlb.mode = MODE_USER;
    CHECK_EQ(RUN("\x0f\x31"), VECTOR_GP);
}

TEST(hlt_never_unmasks_events_and_only_dom0_flushes_caches)
{
    start(HASWELL);
    CHECK_EQ(RUN("\xf4"), RETIRED);
    v->info->evtchn_upcall_mask = 1;
    CHECK_EQ(RUN("\xf4"), RETIRED);
    CHECK(rig.blocks == 1 && rig.yields == 1);
    CHECK_EQ(RUN("\x0f\x09"), RETIRED);
    CHECK_EQ(rig.cache_flushes, 0);
    v->domain->controls_domains = v->domain->owns_hardware = true;
    CHECK_EQ(RUN("\x0f\x09"), RETIRED);
    CHECK_EQ(rig.cache_flushes, 1);
}

TEST(ports_need_the_iopl_or_every_bit_of_the_bitmap)
{
    start(HASWELL);
    regs->rdx = 7;
    CHECK_EQ(RUN("\xec"), VECTOR_GP);
    v->pv->iopl = 1;
    CHECK_EQ(RUN("\xec"), RETIRED);

    rig.entry.tlb.mode = MODE_USER;
    v->pv->io_bitmap = DATA;
    v->pv->io_bitmap_ports = 16;
    rig.memory[PAGE_SIZE + 1] = 0x02; /* denies port 9 */
    CHECK_EQ(RUN("\x66\xed"), RETIRED);
    CHECK_EQ(RUN("\xed"), VECTOR_GP);
    CHECK_EQ(RUN("\xe4\x0f"), RETIRED);
    CHECK_EQ(RUN("\x66\xe5\x0f"), VECTOR_GP);
    v->pv->io_bitmap = END;
    CHECK_EQ(RUN("\xec"), VECTOR_GP);
}

TEST(in_writes_rax_as_the_cpu_does)
{
    start(HASWELL);
    v->pv->iopl = 1;
    regs->rax = ~0UL;
    CHECK_EQ(RUN("\xe4\x61"), RETIRED);
    CHECK_EQ(regs->rax, 0xffffffffffffff84);
    CHECK_EQ(rig.last_port, 0x61);
    CHECK_EQ(RUN("\xed"), RETIRED);
    CHECK_EQ(regs->rax, 0x81828385);
}

TEST(string_input_faults_before_it_reads_the_port)
{
    start(HASWELL);
    v->pv->iopl = 1;
    regs->rdi = END - PAGE_SIZE - 5;
    regs->rcx = 10;
    CHECK_EQ(RUN("\xf3\x66\x6d"), VECTOR_PF);
    CHECK_EQ(rig.fault_address, END - PAGE_SIZE);
    CHECK_EQ(rig.port_reads, 2);
    CHECK_EQ(regs->rcx, 8);
    CHECK_EQ(regs->rdi, END - PAGE_SIZE - 1);
}

TEST(long_string_output_pauses_and_goes_on)
{
    int entries = 1;

    start(HASWELL);
    v->pv->iopl = 1;
    rig.memory[PAGE_SIZE + 1] = 0x5a;
    regs->rflags = FLAG_DF;
    regs->rsi = DATA + 1000;
    regs->rcx = 1000;
    while (RUN("\xf3\x6e") == NO_EXCEPTION)
        entries++;
    CHECK(entries > 1);
    CHECK(regs->rcx == 0 && regs->rsi == DATA);
    CHECK(rig.port_writes == 1000 && rig.last_written == 0x5a);
}

static uint64_t descriptor_32(uint32_t base, uint16_t limit, uint8_t type)
{
    return limit | (uint64_t)base << 16 | (uint64_t)(0xf0 | type) << 40 | BIT(54);
}

TEST(segments_of_32_bit_code_have_bases_limits_and_rights)
{
    start(HASWELL);
    v->pv->iopl = 1;
    rig.gdt[1] = descriptor_32(RIG_MEMORY, 0x11, 0xa);
    rig.gdt[2] = descriptor_32(DATA, 2, 0x0); /* read-only */
    regs->cs = 0x0b;
    rig.selectors[SEGMENT_DS] = rig.selectors[SEGMENT_ES] = 0x13;
    memcpy(&rig.memory[0x10], "\xf3\x6e\xec", 3);
    rig.memory[PAGE_SIZE + 2] = 0x77;
    rig.work_left = WORK_BUDGET;

    rig.exception = NO_EXCEPTION;
    regs->rip = 0x10;
    regs->rcx = 5;
    CHECK(pv_emulate_privileged(v));
    CHECK_EQ(rig.exception, VECTOR_GP);
    CHECK(regs->rcx == 2 && rig.last_written == 0x77);

    rig.memory[0x11] = 0x6c;
    CHECK(!pv_emulate_privileged(v));
    regs->rip = 0x12;
    CHECK(!pv_emulate_privileged(v));
    CHECK_EQ(rig.port_reads, 0);
}

static unsigned int retired_instructions;

static void choose_code(uint8_t *code, size_t size)
{
    static const uint8_t prefixes[] = { 0x26, 0x36, 0x64, 0x65, 0x66, 0x67, 0xf3, 0x44, 0x49 };
    static const char *const opcodes[] = {
        RDMSR,      WRMSR,      WRMSR,      FORCED,     "\x0f\x20",     "\x0f\x21",     "\x0f\x22",
        "\x0f\x23", "\x0f\x23", "\x0f\x06", "\x0f\x31", "\x0f\x01\xd1", "\x0f\x01\xf9", "\x0f\xa2",
        "\x0f\x09", "\x6d",     "\x6e",     "\xe5",     "\xef",         "\xf4",         "\xfa",
    };
    const char *opcode = CHOOSE_FROM(opcodes);
    unsigned int length = rarely() ? choose(16) : choose(2);

    for (unsigned int i = 0; i < length; i++)
        code[i] = CHOOSE_FROM(prefixes);
    memcpy(code + length, opcode, strlen(opcode));
    code[length + strlen(opcode)] = choose(256);
    if (rarely())
        damage(code, size);
}

static void choose_state(void)
{
    static const uint32_t msrs[] = { MSR_FS_BASE, MSR_SHADOW_GS_BASE, MSR_SPEC_CTRL, MSR_PRED_CMD,
                                     MSR_TSC_AUX, MSR_EFER,           0xc0011027,    0 };
    static const uint64_t addresses[] = { DATA, END - PAGE_SIZE - 2, HYPERVISOR_START,
                                          BIT(47) - 1 };

    rig.entry.tlb.mode = choose(4) ? MODE_KERNEL : MODE_USER;
    v->pv->iopl = choose(4);
    regs->cs = choose(4) ? FLAT_RING3_CS64 : 8 | 3;
    rig.selectors[SEGMENT_DS] = rig.selectors[SEGMENT_ES] = 16 | 3;
    rig.gdt[1] = 0x00cffb000000ffff;
    rig.gdt[2] = 0x00cff3000000ffff;
    if (rarely())
        damage(&rig.gdt[1], 2 * sizeof(rig.gdt[0]));
    regs->rax = choose_number();
    regs->rcx = choose(4) ? CHOOSE_FROM(msrs) : choose_number();
    regs->rdx = choose(2) ? 0 : choose_number();
    regs->rsi = regs->rdi = CHOOSE_FROM(addresses);
    regs->rflags = choose(2) ? FLAG_DF : 0;
}

/* All that an instruction of a process must leave alone. */
static uint64_t kernel_state(void)
{
    return rig.cr0_writes + rig.xcr0_writes + rig.debug_writes + rig.blocks + rig.yields +
           rig.root + v->pv->cr4 + v->pv->msrs->spec_ctrl + rig.bases[GS_KERNEL_BASE];
}

static void check_real_registers(void)
{
    for (unsigned int i = 0; i < BREAKPOINTS; i++)
        CHECK(rig.debug[i] < HYPERVISOR_START || rig.debug[i] >= HYPERVISOR_END);
    for (enum segment_base base = 0; base < SEGMENT_BASES; base++)
        CHECK(is_canonical(rig.bases[base]));
    CHECK(!(rig.debug[7] & ~0xffff07ffUL));
    CHECK((rig.xcr0 & XSTATE_LEGACY) == XSTATE_LEGACY && !(rig.xcr0 & ~rig.cpuid.xstate[0].a));
    CHECK(!rig_msr_writes(MSR_EFER) && !rig.cache_flushes && !rig.crashes);
    CHECK(!rig.memory[END - PAGE_SIZE - RIG_MEMORY] && !rig.frame_references);
}

static void run_random_instruction(void)
{
    gva_t rip = rarely() ? DATA - choose(4) : RIG_MEMORY;

    choose_state();
    choose_code(&rig.memory[rip - RIG_MEMORY], 16);
    regs->rip = rip;
    rig.exception = NO_EXCEPTION;
    rig.work_left = 10000;

    struct cpu_regs before = *regs;
    uint64_t state = kernel_state();
    unsigned int accesses = rig.port_reads + rig.port_writes;

    if (!pv_emulate_privileged(v) && !pv_emulate_invalid_opcode(v)) {
        CHECK(!memcmp(regs, &before, sizeof(before)) && kernel_state() == state);
        CHECK_EQ(rig.exception, NO_EXCEPTION);
    }
    CHECK(regs->rip - rip <= 15 && (rig.entry.tlb.mode == MODE_KERNEL || kernel_state() == state));
    if (v->pv->iopl < (rig.entry.tlb.mode == MODE_KERNEL ? 1 : 3))
        CHECK_EQ(rig.port_reads + rig.port_writes, accesses);
    check_real_registers();
    retired_instructions += regs->rip != rip;
}

/* One process has one kind of CPU, so a run resets the vCPU alone. */
void fuzz_run(void)
{
    static char frames[(RIG_OWN_MFN + 1) * PAGE_SIZE];

    if (!v)
        start(CASCADE_LAKE);
    direct_map = frames;
    cpu_state_save(v);
    cpu_state_vcpu_destroy(v);
    v->pv->fpu_trapped = false;
    CHECK_EQ(cpu_state_vcpu_init(v), 0);
    cpu_state_load(v);
    while (more_choices())
        run_random_instruction();
}

TEST(random_instructions_give_a_guest_no_more_than_its_own_state)
{
    fuzz_seeded(50, 20000);
    CHECK(retired_instructions > 10000);
}
