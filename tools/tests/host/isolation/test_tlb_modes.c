/* The functions that give every CR3 and CR4 value, over all their inputs. */
#include "arch/x86/cpu/features.h"
#include "arch/x86/hw/x86.h"
#include "arch/x86/tlb/modes.h"
#include "test.h"

#define FEATURE_SETS 16
#define PCIDS        4096
#define ALWAYS       (CR4_PAE | CR4_MCE | CR4_OSFXSR | CR4_OSXMMEXCPT)

#define HAS(cpu, name) cpuid_has(&(cpu).cpuid, FEATURE(name))

static struct cpu_features features_of(unsigned int set)
{
    struct cpu_features cpu = { 0 };

    cpuid_set_feature(&cpu.cpuid, FEATURE(FSGSBASE), set & 1);
    cpuid_set_feature(&cpu.cpuid, FEATURE(XSAVE), set & 2);
    cpuid_set_feature(&cpu.cpuid, FEATURE(SMEP), set & 4);
    cpuid_set_feature(&cpu.cpuid, FEATURE(SMAP), set & 8);
    return cpu;
}

TEST(each_root_of_each_slot_has_its_own_pcid_and_none_has_the_hypervisors)
{
    bool taken[PCIDS] = { [0] = true };

    for (unsigned int slot = 0; slot < PCID_SLOTS; slot++) {
        for (enum guest_mode mode = 0; mode < GUEST_MODES; mode++) {
            for (unsigned int root = 0; root < ROOTS_PER_MODE; root++) {
                unsigned int pcid = tlb_pcid(slot, mode, root);

                CHECK(pcid < PCIDS && !taken[pcid]);
                taken[pcid] = true;
            }
        }
    }
}

TEST(cr4_has_the_modes_one_bit_and_only_features_that_exist)
{
    static const unsigned long mode_bits[TLB_MODES] = {
        [TLB_PLAIN] = 0, [TLB_GLOBAL] = CR4_PGE, [TLB_TAGGED] = CR4_PCIDE
    };

    for (unsigned int set = 0; set < FEATURE_SETS; set++) {
        struct cpu_features cpu = features_of(set);
        unsigned long of_cpu =
            HAS(cpu, XSAVE) * CR4_OSXSAVE | HAS(cpu, SMEP) * CR4_SMEP | HAS(cpu, SMAP) * CR4_SMAP;

        for (enum tlb_mode mode = 0; mode < TLB_MODES; mode++)
            CHECK_EQ(tlb_cr4(&cpu, mode, 0), ALWAYS | of_cpu | mode_bits[mode]);
    }
}

TEST(guest_chooses_only_tsd_de_and_fsgsbase)
{
    for (unsigned int set = 0; set < FEATURE_SETS; set++) {
        struct cpu_features cpu = features_of(set);
        unsigned long allowed = CR4_TSD | CR4_DE | HAS(cpu, FSGSBASE) * CR4_FSGSBASE;

        for (enum tlb_mode mode = 0; mode < TLB_MODES; mode++) {
            unsigned long base = tlb_cr4(&cpu, mode, 0);

            for (unsigned int bit = 0; bit < 64; bit++) {
                CHECK_EQ(tlb_cr4(&cpu, mode, BIT(bit)), base | (BIT(bit) & allowed));
                CHECK_EQ(tlb_cr4(&cpu, mode, ~BIT(bit)), base | (~BIT(bit) & allowed));
            }
        }
    }
}

static void check_cr3(enum tlb_mode mode, mfn_t root)
{
    struct cpu_features cpu = features_of(FEATURE_SETS - 1);
    unsigned long cr4 = tlb_cr4(&cpu, mode, ~0UL);

    for (unsigned int pcid = 0; pcid < PCIDS; pcid++) {
        for (unsigned int keep = 0; keep < 2; keep++) {
            unsigned long cr3 = tlb_cr3(cr4, root, pcid, keep);

            CHECK_EQ(cr3 << 1 >> 13, mfn_number(root));
            CHECK_EQ(cr3 % PCIDS, mode == TLB_TAGGED ? pcid : 0);
            CHECK_EQ(cr3 >> 63, mode == TLB_TAGGED && keep);
        }
    }
}

TEST(no_pcid_or_no_flush_bit_meets_a_clear_pcide)
{
    for (enum tlb_mode mode = 0; mode < TLB_MODES; mode++) {
        for (unsigned int bits = 0; bits <= 52 - PAGE_SHIFT; bits++)
            check_cr3(mode, as_mfn(BIT(bits) - 1));
    }
}
