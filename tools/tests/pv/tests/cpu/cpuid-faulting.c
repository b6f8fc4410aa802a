/* On a CPU with CPUID faulting, the plain instruction traps too, and a kernel may forbid it. */
#include "test.h"

#define MSR_PLATFORM_INFO 0x0ce
#define MSR_MISC_FEATURES 0x140

#define PLATFORM_INFO_FAULTING BIT(31)

/* Leaf 1 may show dom0's kernel these two, so that it asks the firmware for idle states. */
#define MWAIT_AND_SPEEDSTEP (BIT(3) | BIT(7))

static uint64_t plain_cpuid(uint64_t leaf)
{
    uint32_t eax = leaf, ebx, ecx = 0, edx;

    asm volatile("cpuid" : "+a"(eax), "=b"(ebx), "+c"(ecx), "=d"(edx));
    return (uint64_t)ebx << 32 | ecx;
}

static uint64_t forced_cpuid(uint64_t leaf)
{
    struct cpuid answer = emulated_cpuid(leaf, 0);

    return (uint64_t)answer.ebx << 32 | answer.ecx;
}

static void need_faulting(void)
{
    if (!cpu_is_intel() || !(read_msr(MSR_PLATFORM_INFO) & PLATFORM_INFO_FAULTING))
        skip_test("the CPU has no CPUID faulting");
}

TEST(plain_cpuid_follows_the_policy_in_both_modes, .place = IN_BOTH)
{
    static const uint32_t leaves[] = { 0, 1, 7, 0x40000000, 0x80000001 };

    need_faulting();
    for (unsigned int i = 0; i < ARRAY_SIZE(leaves); i++) {
        uint64_t shown_besides = leaves[i] == 1 && is_dom0() ? MWAIT_AND_SPEEDSTEP : 0;

        EXPECT_EQ(plain_cpuid(leaves[i]) & ~shown_besides, forced_cpuid(leaves[i]));
        EXPECT_EQ(user_result(plain_cpuid, leaves[i]), forced_cpuid(leaves[i]));
    }
}

TEST(kernel_can_make_cpuid_fault_for_its_processes_alone, .place = IN_BOTH)
{
    uint64_t vendor = forced_cpuid(0);

    need_faulting();
    write_msr(MSR_MISC_FEATURES, 1);
    EXPECT_EQ(read_msr(MSR_MISC_FEATURES), 1);
    EXPECT_EQ(run_user(plain_cpuid, 0), VEC_GP);
    EXPECT_EQ(run_user(forced_cpuid, 0), VEC_GP);
    EXPECT_EQ(plain_cpuid(0), vendor);

    write_msr(MSR_MISC_FEATURES, 0);
    EXPECT_EQ(user_result(plain_cpuid, 0), vendor);
}
