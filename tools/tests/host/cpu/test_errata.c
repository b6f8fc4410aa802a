/* Which CPUs get which workarounds. The numbers here are spelt out, apart from the table's. */
#include "arch/x86/cpu/errata/errata.h"
#include "arch/x86/cpu/errata/errata_table.h"
#include "arch/x86/control/weaknesses_report.h"
#include "arch/x86/pv/cpu/cpu_policy.h"
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/hypfs_leaf.h"
#include "machine/guest.h"
#include "test.h"

#include <string.h>
#include <xen/hypfs.h>

static uint32_t revision;

WRAP(uint32_t, microcode_revision, void)
{
    return revision;
}

static void plug_in(enum cpu_model like, unsigned int family, unsigned int model,
                    unsigned int stepping, uint32_t microcode)
{
    cpu_choose_model(like);
    cpu_set_signature(family, model, stepping);
    revision = microcode;
}

/* The machine's APIC has only the deadline timer, so the errata are judged after its boot. */
static void judge(void)
{
    machine_boot(2);
    errata_init();
    cpu_select(1);
    errata_init_cpu();
    cpu_select(0);
}

static bool all_cpus_have(uint32_t msr, uint64_t value)
{
    bool first = cpu_msr(msr)->value == value;

    cpu_select(1);
    bool second = cpu_msr(msr)->value == value;

    cpu_select(0);
    return first && second;
}

static const char *hypfs_text(const char *path)
{
    static struct {
        struct xen_hypfs_direntry entry;
        char text[HYPFS_TEXT_SIZE];
    } reply;

    machine.shares_test_memory = true;
    if (!dom0)
        guest_start(0, 1);
    if (HYPERCALL(dom0->vcpus[0], hypfs_op, XEN_HYPFS_OP_read, (unsigned long)path,
                  strlen(path) + 1, (unsigned long)&reply, sizeof(reply)))
        return "missing";
    return reply.text;
}

TEST(old_microcode_loses_the_deadline_timer_until_the_next_boot)
{
    plug_in(HASWELL, 6, 0x3f, 2, 0x39);
    judge();
    CHECK(!cpu_has(TSC_DEADLINE) && logged("Erratum tsc-deadline: ") && logged("apic.c)"));

    revision = 0x3a;
    errata_init();
    CHECK(!cpu_has(TSC_DEADLINE));
}

TEST(fixed_microcode_keeps_the_deadline_timer_until_the_next_boot)
{
    plug_in(HASWELL, 6, 0x3f, 2, 0x3a);
    judge();
    CHECK(cpu_has(TSC_DEADLINE) && !logged("Erratum"));
    CHECK_STR(hypfs_text("/errata/tsc-deadline"), "missing");

    revision = 0x39;
    errata_init();
    CHECK(cpu_has(TSC_DEADLINE));
}

TEST(cascade_lake_shares_skylakes_model_but_not_its_errata)
{
    plug_in(CASCADE_LAKE, 6, 0x55, 7, 0);
    judge();
    CHECK(cpu_has(TSC_DEADLINE) && cpu_has(IBRSB) && !logged("Erratum"));
}

TEST(errata_are_left_to_an_outer_hypervisor)
{
    plug_in(HASWELL, 6, 0x3c, 3, 1);
    cpu_set_feature(FEATURE(HYPERVISOR), true);
    judge();
    CHECK(cpu_has(TSC_DEADLINE) && !logged("Erratum"));
}

TEST(withdrawn_ibrs_is_unused_until_better_microcode_comes)
{
    plug_in(SKYLAKE, 6, 0x55, 4, 0x0200003c);
    judge();
    CHECK(!cpu_has(IBRSB) && !cpu_has(STIBP) && cpu_has(TSC_DEADLINE));

    revision = 0x02000043;
    errata_init();
    CHECK(cpu_has(IBRSB) && cpu_has(STIBP) && logged("early-ibrs: the microcode fixes it"));
}

TEST(microcode_from_before_ibrs_has_no_erratum_in_it)
{
    plug_in(HASWELL, 6, 0x3c, 3, 0x22);
    judge();
    CHECK(!logged("Erratum"));
}

TEST(zen_4_gets_the_bit_of_erratum_1485_and_keeps_the_others)
{
    plug_in(ZEN_2, 0x19, 0x11, 1, 0x0a101148);
    cpu_msr(0xc001102e)->value = 0x100;
    judge();
    CHECK_EQ(cpu_msr(0xc001102e)->value, 0x120);
    CHECK(logged("AMD erratum 1485") && strstr(hypfs_text("/errata/shared-btb"), "covered ("));
    cpu_select(1);
    CHECK_EQ(cpu_msr(0xc001102e)->value, 0x20);
}

TEST(zen_3_needs_nothing)
{
    plug_in(ZEN_2, 0x19, 0x21, 0, 0);
    judge();
    CHECK(all_cpus_have(0xc001102e, 0) && !logged("Erratum"));
}

static void check_amd_bits(unsigned int family, unsigned int model, uint32_t msr, uint64_t value)
{
    plug_in(ZEN_2, family, model, 0, 0);
    judge();
    CHECK(all_cpus_have(msr, value));
}

/* Bit 1 of 0xc0011029 is LFENCE's, which every AMD CPU gets. */
TEST(k8_loses_its_flush_filter)
{
    check_amd_bits(0xf, 0x41, 0xc0010015, 0x40);
}

TEST(family_10h_masks_gart_errors)
{
    check_amd_bits(0x10, 0x04, 0xc0010048, 0x400);
}

TEST(llano_gets_the_bit_of_erratum_665)
{
    check_amd_bits(0x12, 0x01, 0xc0011029, 0x80000002);
}

TEST(piledriver_loses_its_way_filter)
{
    check_amd_bits(0x15, 0x02, 0xc0011021, 0x1e);
}

TEST(jaguar_gets_the_bit_of_erratum_793)
{
    check_amd_bits(0x16, 0x00, 0xc0011020, 0x8000);
}

TEST(puma_does_not)
{
    check_amd_bits(0x16, 0x30, 0xc0011020, 0);
}

TEST(zen_1_guards_its_divider)
{
    check_amd_bits(0x17, 0x01, 0xc0011028, 0x200);
}

TEST(zen_2_guards_its_op_cache)
{
    check_amd_bits(0x17, 0x31, 0xc001102e, 0x200000000);
}

TEST(zenbleeds_slow_bit_lasts_only_until_its_microcode)
{
    plug_in(ZEN_2, 0x17, 0x31, 0, 0x0830107a);
    judge();
    weaknesses_log();
    CHECK(all_cpus_have(0xc0011029, 0x202) && logged("zenbleed: covered (the CPU's own fix)"));

    revision = 0x0830107b;
    errata_init();
    cpu_select(1);
    errata_init_cpu();
    cpu_select(0);
    weaknesses_log();
    CHECK(all_cpus_have(0xc0011029, 0x2) && logged("zenbleed: covered (microcode)"));
}

TEST(a_workaround_that_one_cpu_refuses_is_reported_as_open)
{
    plug_in(ZEN_2, 0x17, 0x31, 0, 0);
    cpu_select(1);
    cpu_msr(0xc0011029)->faults = true;
    cpu_select(0);
    judge();
    weaknesses_log();
    CHECK(logged("zenbleed: CPU 1 did not take the workaround") && logged("zenbleed: open"));
    CHECK(strstr(hypfs_text("/errata/zenbleed"), "open ("));
}

TEST(zen_5s_rdseed_is_hidden_from_guests_and_their_processes)
{
    plug_in(ZEN_2, 0x1a, 0x02, 1, 0x0b002159);
    cpu_set_feature(FEATURE(RDSEED), true);
    cpu_msr(0xc0011002)->value = 0x40001;
    judge();
    cpu_policy_derive_guests();
    CHECK_EQ(cpu_msr(0xc0011002)->value, 1);
    CHECK(!cpuid_has(&maximum_cpu_policy.cpuid, FEATURE(RDSEED)));
}

TEST(every_erratum_has_a_name_of_its_own_a_source_and_a_workaround)
{
    for (const struct erratum *erratum = errata; erratum < errata + errata_count; erratum++) {
        CHECK(strlen(erratum->name) < HYPFS_NAME_SIZE && strlen(erratum->source));
        CHECK(strlen(erratum->summary) + strlen("covered ()") < HYPFS_TEXT_SIZE);
        CHECK(erratum->withheld || (erratum->msr && (erratum->set ^ erratum->clear)));
        for (const struct erratum *earlier = errata; earlier < erratum; earlier++)
            CHECK(strcmp(earlier->name, erratum->name) != 0);
    }
}

/* Its INVLPG can miss global pages only if both bits are set. The machine checks every write too.
 */
TEST(alder_lake_keeps_pcids_and_never_has_pge_beside_them)
{
    plug_in(CASCADE_LAKE, 6, 0x97, 2, 0x10);
    cpu_set_feature(FEATURE(HYBRID), true);
    machine.command_line = "xpti=false pcid=true";
    machine_boot(1);
    errata_init();

    struct vcpu *tagged = guest_start(1, 1)->vcpus[0];

    CHECK(xpti_set_pcid_rule("false"));

    struct vcpu *global = guest_start(2, 1)->vcpus[0];

    for (unsigned int round = 0; round < 3; round++) {
        guest_take_cpu(tagged);
        CHECK_EQ(selected_cpu->cr4 & (CR4_PGE | CR4_PCIDE), CR4_PCIDE);
        guest_take_cpu(global);
        CHECK_EQ(selected_cpu->cr4 & (CR4_PGE | CR4_PCIDE), CR4_PGE);
    }
}
