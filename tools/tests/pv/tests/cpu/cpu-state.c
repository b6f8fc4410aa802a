/* FPU, vector, debug and segment state: its checks, and its survival when vCPUs share a CPU. */
#include "test.h"
#include "../snippets.h"

#define DR7_ENABLE_0 BIT(0)
#define DR7_WRITE_0  BIT(16)
#define DR7_GD       BIT(13)
#define XCR0_X87     BIT(0)
#define XCR0_SSE     BIT(1)
#define XCR0_AVX     BIT(2)
#define XCR0_ALL     (XCR0_X87 | XCR0_SSE | XCR0_AVX)
#define XCR0_AVX512  (BIT(5) | BIT(6) | BIT(7))

#define LEAF_XSTATE      0xd
#define XSTATE_1_XSAVEC  BIT(1)
#define XSAVE_BASIC_SIZE 576

static long set_debugreg(unsigned int index, uint64_t value)
{
    return HYPERCALL(set_debugreg, index, value);
}

static uint64_t store_one(uint64_t address)
{
    poke(address, 1);
    return 0;
}

TEST(watchpoint_fires_in_both_modes, .rows = "E6")
{
    uint64_t watched = (uint64_t)alloc_page();

    MUST(set_debugreg(0, watched));
    MUST(set_debugreg(6, 0));
    MUST(set_debugreg(7, DR7_ENABLE_0 | DR7_WRITE_0));
    EXPECT_EQ(HYPERCALL(get_debugreg, 0), watched);
    EXPECT_EQ(TRAP(store_one(watched)), VEC_DB);
    EXPECT_EQ(HYPERCALL(get_debugreg, 6) & 0xf, 1);
    EXPECT_EQ(run_user(store_one, watched), VEC_DB);
    EXPECT_EQ(TRAP(peek(watched)), VEC_NONE);
    MUST(set_debugreg(7, 0));
    EXPECT_EQ(TRAP(store_one(watched)), VEC_NONE);
}

TEST(breakpoint_fires_before_its_instruction, .rows = "E6")
{
    if (options.bochs_smp)
        skip_test("Bochs with several CPUs hangs at a code breakpoint, even if only one is used");
    MUST(set_debugreg(0, (uint64_t)do_nops + 1));
    MUST(set_debugreg(7, DR7_ENABLE_0));
    EXPECT_EQ(run_frame(user_frame(do_nops)), VEC_DB);
    EXPECT_EQ(CAUGHT.frame.rip, do_nops + 1);
}

TEST(debug_registers_are_checked, .rows = "E6")
{
    EXPECT_EQ(set_debugreg(0, HYPERVISOR_VIRT_START + BIT(39)), -XEN_EPERM);
    EXPECT_EQ(set_debugreg(3, HYPERVISOR_VIRT_END - 8), -XEN_EPERM);
    EXPECT_EQ(set_debugreg(6, BIT(32)), -XEN_EINVAL);
    EXPECT_EQ(set_debugreg(7, BIT(32)), -XEN_EINVAL);
    EXPECT_EQ(set_debugreg(7, DR7_GD), -XEN_EPERM);
    EXPECT_NE(set_debugreg(8, 0), 0);
    WRITE_REGISTER(db1, 0x1234);
    EXPECT_EQ(READ_REGISTER(db1), 0x1234);
}

static uint64_t use_fpu(uint64_t unused)
{
    asm volatile("pxor %xmm0, %xmm0");
    return unused;
}

TEST(task_switched_flag_traps_the_fpu_once, .rows = "E8")
{
    MUST(HYPERCALL(fpu_taskswitch, 1));
    sleep_for(MILLISECOND);
    EXPECT_EQ(READ_REGISTER(cr0) & CR0_TS, CR0_TS);
    EXPECT_EQ(run_user(use_fpu, 0), VEC_NM);
    EXPECT_EQ(READ_REGISTER(cr0) & CR0_TS, 0);
    EXPECT_EQ(TRAP(use_fpu(0)), VEC_NONE);

    MUST(HYPERCALL(fpu_taskswitch, 1));
    asm volatile("clts");
    EXPECT_EQ(TRAP(use_fpu(0)), VEC_NONE);
}

static void set_xcr(uint32_t index, uint64_t value)
{
    asm volatile("xsetbv" : : "c"(index), "a"((uint32_t)value), "d"(value >> 32));
}

static uint32_t xcr0(void)
{
    uint32_t value;

    asm volatile("xgetbv" : "=a"(value) : "c"(0) : "rdx");
    return value;
}

static bool has_avx(void)
{
    return emulated_cpuid(1, 0).ecx & LEAF1_ECX_AVX;
}

static void enable_avx(void)
{
    if (!has_avx())
        return;
    WRITE_REGISTER(cr4, READ_REGISTER(cr4) | CR4_OSXSAVE);
    set_xcr(0, XCR0_ALL);
}

TEST(xcr0_is_validated, .rows = "E8")
{
    if (!has_avx())
        skip_test("this CPU has no AVX");
    enable_avx();
    EXPECT_EQ(TRAP(set_xcr(0, 0)), VEC_GP);
    EXPECT_EQ(TRAP(set_xcr(0, XCR0_X87 | XCR0_AVX)), VEC_GP);
    EXPECT_EQ(TRAP(set_xcr(0, XCR0_ALL | BIT(40))), VEC_GP);
    EXPECT_EQ(TRAP(set_xcr(1, XCR0_ALL)), VEC_GP);
    EXPECT_EQ(xcr0(), XCR0_ALL);
}

struct state {
    uint64_t ymm[4], x87, dr0, fs_base, gs_base, user_gs_base;
    uint32_t mxcsr, ds;
};

static void load_state(const struct state *state)
{
    if (has_avx())
        asm volatile("vmovdqu %0, %%ymm9" : : "m"(state->ymm));
    else
        asm volatile("movdqu %0, %%xmm9" : : "m"(state->ymm));
    asm volatile("fninit; fildq %0; ldmxcsr %1" : : "m"(state->x87), "m"(state->mxcsr));
    MUST(set_debugreg(0, state->dr0));
    WRITE_REGISTER(ds, state->ds);
    write_msr(MSR_FS_BASE, state->fs_base);
    write_msr(MSR_GS_BASE, state->gs_base);
    write_msr(MSR_SHADOW_GS, state->user_gs_base);
}

static void expect_state(const struct state *wanted)
{
    struct state got;
    unsigned int words = has_avx() ? ARRAY_SIZE(got.ymm) : ARRAY_SIZE(got.ymm) / 2;

    if (has_avx())
        asm volatile("vmovdqu %%ymm9, %0" : "=m"(got.ymm));
    else
        asm volatile("movdqu %%xmm9, %0" : "=m"(got.ymm));
    asm volatile("stmxcsr %0" : "=m"(got.mxcsr));
    for (unsigned int i = 0; i < words; i++)
        EXPECT_EQ(got.ymm[i], wanted->ymm[i]);
    if (wanted->x87) {
        asm volatile("fistpq %0; fildq %0" : "=m"(got.x87));
        EXPECT_EQ(got.x87, wanted->x87);
    }
    EXPECT_EQ(got.mxcsr, wanted->mxcsr);
    EXPECT_EQ(HYPERCALL(get_debugreg, 0), wanted->dr0);
    EXPECT_EQ(READ_REGISTER(ds), wanted->ds);
    EXPECT_EQ(read_msr(MSR_FS_BASE), wanted->fs_base);
    EXPECT_EQ(read_msr(MSR_GS_BASE), wanted->gs_base);
    EXPECT_EQ(read_msr(MSR_SHADOW_GS), wanted->user_gs_base);
}

static void keep_state(uint64_t n)
{
    struct state state = {
        .ymm = { n, n + 1, n + 2, n + 3 },
        .x87 = n,
        .dr0 = n << 8,
        .fs_base = n << 12,
        .gs_base = n << 16,
        .user_gs_base = n << 20,
        .mxcsr = 0x1f80 | (n % 4) << 13,
        .ds = n % 2 ? FLAT_USER_DS32 : 0,
    };

    enable_avx();
    load_state(&state);
    for (unsigned int round = 0; round < 10; round++) {
        sleep_for(MILLISECOND);
        expect_state(&state);
    }
}

static void start_clean_and_keep_state(void)
{
    static const struct state clean = { .mxcsr = 0x1f80 };

    enable_avx();
    expect_state(&clean);
    keep_state(mailbox->value[0]);
}

TEST(cpu_state_starts_clean_and_survives_switches, .rows = "E8 I3", .place = IN_DOM0)
{
    struct guest *guests[3];

    keep_state(101);
    for (unsigned int i = 0; i < ARRAY_SIZE(guests); i++) {
        guests[i] = create_guest(start_clean_and_keep_state);
        guests[i]->mailbox->value[0] = 10 + i;
    }
    for (unsigned int i = 0; i < ARRAY_SIZE(guests); i++)
        control_guest(guests[i], XEN_DOMCTL_unpausedomain);
    keep_state(103);
    for (unsigned int i = 0; i < ARRAY_SIZE(guests); i++)
        finish_guest(guests[i]);
}

static bool has_avx512(void)
{
    return emulated_cpuid(7, 0).ebx & LEAF7_EBX_AVX512F;
}

/* One register of each of the three components. */
struct avx512_state {
    uint64_t zmm1[8], zmm31[8], k7;
};

static void load_avx512(const struct avx512_state *state)
{
    asm volatile("vmovdqu64 %0, %%zmm1; vmovdqu64 %1, %%zmm31; kmovw %2, %%k7"
                 :
                 : "m"(state->zmm1), "m"(state->zmm31), "m"(state->k7));
}

static void expect_avx512(const struct avx512_state *wanted)
{
    struct avx512_state got = { .k7 = 0 };

    asm volatile("vmovdqu64 %%zmm1, %0; vmovdqu64 %%zmm31, %1; kmovw %%k7, %2"
                 : "=m"(got.zmm1), "=m"(got.zmm31), "+m"(got.k7));
    EXPECT_EQ(memcmp(&got, wanted, sizeof(got)), 0);
}

static struct avx512_state avx512_pattern(uint64_t n)
{
    return (struct avx512_state){ .zmm1 = { [0] = n, [7] = n + 1 }, .zmm31[3] = n + 2, .k7 = n };
}

static void start_clean_and_keep_avx512(void)
{
    struct avx512_state clean = { .k7 = 0 }, own = avx512_pattern(mailbox->value[0]);

    enable_avx();
    set_xcr(0, XCR0_ALL | XCR0_AVX512);
    expect_avx512(&clean);
    load_avx512(&own);
    for (unsigned int round = 0; round < 10; round++) {
        sleep_for(MILLISECOND);
        expect_avx512(&own);
    }
}

TEST(avx512_state_starts_clean_and_survives_switches, .rows = "E8 I3", .place = IN_DOM0)
{
    struct guest *guests[3];

    if (!has_avx512())
        skip_test("this CPU has no AVX-512");
    for (unsigned int i = 0; i < ARRAY_SIZE(guests); i++) {
        guests[i] = create_guest(start_clean_and_keep_avx512);
        guests[i]->mailbox->value[0] = 10 * (i + 1UL);
        set_affinity(guests[i]->id, 1);
    }
    for (unsigned int i = 0; i < ARRAY_SIZE(guests); i++)
        control_guest(guests[i], XEN_DOMCTL_unpausedomain);
    for (unsigned int i = 0; i < ARRAY_SIZE(guests); i++)
        finish_guest(guests[i]);
}

/* Linux gives each task this many bytes, so a smaller size would corrupt what follows them. */
TEST(xsavec_writes_the_size_that_cpuid_gives, .rows = "E8", .place = IN_DOMU)
{
    struct avx512_state pattern = avx512_pattern(1), other = avx512_pattern(2);
    uint8_t *area = alloc_page();
    size_t written = PAGE_SIZE;

    if (!has_avx512() || !(emulated_cpuid(LEAF_XSTATE, 1).eax & XSTATE_1_XSAVEC))
        skip_test("this CPU has no XSAVEC with AVX-512");
    enable_avx();
    set_xcr(0, XCR0_ALL | XCR0_AVX512);
    load_avx512(&pattern);

    /* ZMM31 comes last, and none of its bytes is the filler. */
    memset(area + XSAVE_BASIC_SIZE, 0xee, PAGE_SIZE - XSAVE_BASIC_SIZE);
    asm volatile("xsavec64 (%0)" : : "r"(area), "a"(~0U), "d"(~0U) : "memory");
    while (area[written - 1] == 0xee)
        written--;
    EXPECT_EQ(emulated_cpuid(LEAF_XSTATE, 1).ebx, written);

    load_avx512(&other);
    asm volatile("xrstor64 (%0)" : : "r"(area), "a"(~0U), "d"(~0U) : "memory");
    expect_avx512(&pattern);
}

static void note_mxcsr(void)
{
    uint32_t mxcsr;

    asm volatile("stmxcsr %0" : "=m"(mxcsr));
    mailbox->value[0] = mxcsr;
}

/* The context may be refused or repaired.  Real CPUs fault if it is loaded as it is. */
TEST(bad_fpu_context_is_survived, .rows = "E8", .place = IN_DOMU, .xenolith_only = HOSTILE)
{
    struct vcpu_guest_context context;

    fill_context(&context, note_mxcsr);
    context.flags |= VGCF_i387_valid;
    memset(&context.fpu_ctxt, 0xff, sizeof(context.fpu_ctxt));
    if (HYPERCALL(vcpu_op, VCPUOP_initialise, 1, &context) == -XEN_EINVAL)
        return;
    MUST(HYPERCALL(vcpu_op, VCPUOP_up, 1));
    join_second_vcpu();
    EXPECT_EQ(mailbox->value[0] >> 16, 0);
}
