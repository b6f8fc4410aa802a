/* The boot options that withhold CPU features or ask for them. */
#include "arch/x86/cpu/defences.h"
#include "arch/x86/cpu/feature_catalogue.h"
#include "arch/x86/cpu/features.h"
#include "arch/x86/cpu/weaknesses.h"
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/pv/cpu/fpu.h"
#include "cpu/vcpus.h"
#include "test.h"

#define obtainable(name) cpuid_has(&maximum_cpu_policy.cpuid, FEATURE(name))

static void boot(enum cpu_model model, const char *line)
{
    machine.command_line = line;
    boot_as(model);
}

TEST(no_avx_takes_what_needs_it_and_its_registers)
{
    struct vcpu *v;

    boot(CASCADE_LAKE, "cpuid=no-avx");
    v = make_vcpu(true);
    CHECK(!obtainable(AVX) && !obtainable(AVX2) && !obtainable(FMA) && !obtainable(AVX512BW));
    CHECK(!guest_has(v, AVX) && guest_has(v, XSAVE));
    CHECK(!fpu_set_xcr0(v, XSTATE_LEGACY | XSTATE_AVX));
}

TEST(each_spelling_hides_and_a_bad_item_is_named)
{
    boot(SKYLAKE, "cpuid=rdrand=0,no-avx3,no-MD_CLEAR,fma cpuid=no-pcid,pcid");
    CHECK(!obtainable(RDRAND) && !cpu_has(MD_CLEAR) && !cpu_has(PCID) && obtainable(FMA));
    CHECK(!defences.clear_buffers);
    CHECK(logged("Unknown CPU feature \"avx3\""));
}

TEST(every_name_leads_back_to_its_feature)
{
    char name[FEATURE_NAME_SIZE];

    for (int feature = 0; feature < FEATURE_WORDS * 32; feature++) {
        feature_name(feature, name);
        CHECK_EQ(feature_by_name(name), name[0] ? feature : -1);
    }
    CHECK_EQ(feature_by_name("sse4-1"), FEATURE(SSE4_1));
    CHECK_EQ(feature_by_name("avx-ifma"), 10 * 32 + 23);
}

TEST(withheld_features_stay_so_when_the_cpu_is_read_again)
{
    boot(CASCADE_LAKE, "cpuid=no-ibrsb,no-arch-caps");
    cpu_features_detect();
    CHECK(!cpu_has(STIBP) && !cpu_has(EIBRS) && !cpu_has(RDCL_NO));
    CHECK(!obtainable(IBPB) && !obtainable(ARCH_CAPS) && !defences.barrier_on_switch);
}

TEST(withheld_feature_is_not_provided_by_other_means)
{
    boot(SKYLAKE, "cpuid=no-ibpb,no-stibp");
    CHECK(obtainable(IBRSB) && !obtainable(IBPB) && !obtainable(SBPB) && !obtainable(STIBP));
}

TEST(hiding_a_feature_hides_no_weakness)
{
    boot(SKYLAKE, "cpuid=no-rtm,no-avx2,no-rdrand");
    CHECK(affected_by_taa() && affected_by_retbleed() && affected_by_srbds());
}

TEST(xsave_smep_and_smap_leave_cr4)
{
    boot(SKYLAKE, "no-xsave smep=0 smap=hvm");
    arch_switch_vcpu(NULL, make_vcpu(false));
    CHECK_EQ(selected_cpu->cr4 & (CR4_OSXSAVE | CR4_SMEP | CR4_SMAP), 0);
    CHECK(!cpu_has(XSAVEOPT) && !obtainable(XSAVE) && !obtainable(AVX));
    CHECK_EQ(selected_cpu->xcr0_writes, 0);
}

TEST(later_word_gives_smep_back)
{
    boot(SKYLAKE, "smep=0 smep=1");
    CHECK(selected_cpu->cr4 & CR4_SMEP);
}

TEST(masks_keep_only_their_bits)
{
    boot(SKYLAKE, "cpuid_mask_ecx=0xefffffff cpuid_mask_edx=0xfffffffe "
                  "cpuid_mask_ext_edx=0xf7ffffff cpuid_mask_xsave_eax=0 "
                  "cpuid_mask_l7s0_ebx=0xfffffffe cpuid_mask_l7s0_eax=0 cpuid_mask_thermal_ecx=0");
    CHECK(!obtainable(AVX) && !obtainable(AVX2) && !obtainable(FPU) && !obtainable(RDTSCP));
    CHECK(!obtainable(XSAVEOPT) && !obtainable(FSGSBASE));
    CHECK_EQ(maximum_cpu_policy.cpuid.structured[0].a, 0);
    CHECK(obtainable(XSAVE) && obtainable(CLFLUSHOPT) && !logged("bad value"));
    CHECK(!machine_option("cpuid_mask_ecx", "0x100000000"));
}

/* This does not boot, because the fake machine's timer needs TSC_DEADLINE. */
TEST(amd_can_pass_for_an_old_revision)
{
    cpu_choose_model(ZEN_2);
    cpu_features_detect();
    CHECK(machine_option("cpuid_mask_cpu", "fam_0f_rev_e"));
    CHECK(cpu_has(SSE3) && !cpu_has(SSSE3) && !cpu_has(AVX2));
    CHECK(!cpu_has(DBEXT) && !cpu_has(RDTSCP));
    CHECK(!machine_option("cpuid_mask_cpu", "fam_17"));
}

TEST(dom0_cpuid_concerns_dom0_alone_and_stays_within_the_maximum)
{
    struct vcpu *control, *guest;

    boot(SKYLAKE, "dom0-cpuid=no-avx,rtm,pcid,no-rdrand,rdrand");
    control = make_vcpu(true);
    guest = make_vcpu(false);
    CHECK(!guest_has(control, AVX2) && guest_has(control, RTM) && guest_has(control, RDRAND));
    CHECK(!guest_has(control, PCID) && logged("dom0 cannot have: pcid"));
    CHECK(guest_has(guest, AVX2) && !guest_has(guest, RTM));
}

static void boot_two(const char *line)
{
    machine.command_line = line;
    machine_boot(2);
    cpu_select(1);
}

TEST(tsx_0_turns_it_off_on_every_cpu_even_without_a_weakness)
{
    cpu_choose_model(CASCADE_LAKE);
    cpu_set_feature(FEATURE(TAA_NO), true);
    boot_two("tsx=0 spec-ctrl=no");
    CHECK_EQ(cpu_msr(MSR_TSX_CONTROL)->value, 3);
}

TEST(tsx_0_makes_skylakes_transactions_abort)
{
    cpu_choose_model(SKYLAKE);
    cpu_set_feature(FEATURE(TSX_FORCE_ABORT), true);
    boot_two("tsx=0");
    CHECK_EQ(cpu_msr(0x10f)->value, 1);
}

TEST(tsx_0_without_a_control_hides_it_and_says_so)
{
    boot(SKYLAKE, "tsx=0");
    CHECK(!obtainable(RTM) && !obtainable(HLE));
    CHECK(logged("tsx=0 only hides TSX"));
}

TEST(tsx_1_gives_it_to_guests_and_clears_the_buffers)
{
    cpu_choose_model(CASCADE_LAKE);
    machine.command_line = "tsx=1";
    machine_boot(1);
    CHECK_EQ(cpu_msr(MSR_TSX_CONTROL)->value, 0);
    CHECK(guest_has(make_vcpu(false), RTM) && defences.clear_buffers);
}
