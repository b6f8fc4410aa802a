/* How large dom0 is made, and where the parts of its start of day go. */
#include <stdlib.h>
#include <string.h>

#include "arch/x86/boot/dom0/plan.h"
#include "arch/x86/boot/dom0_options.h"
#include "arch/x86/hw/layout.h"
#include "machine/machine.h"
#include "test.h"

#define PAGES(mib) (MIB(mib) >> PAGE_SHIFT)
#define HOST_MIB   8000
#define LINUX_BASE 0xffffffff80000000

static const struct elf_kernel linux_kernel = {
    .virt_base = LINUX_BASE,
    .end = LINUX_BASE + 0x4a00000,
    .p2m_base = 0x8000000000,
    .initrd_by_pfn = true,
};

static unsigned long pages_after(const char *value)
{
    CHECK(machine_option("dom0_mem", value));
    return dom0_choose_size(PAGES(HOST_MIB)).pages;
}

TEST(by_default_a_sixteenth_or_128_mib_is_kept)
{
    CHECK_EQ(dom0_choose_size(PAGES(1024)).pages, PAGES(960));
    CHECK_EQ(dom0_choose_size(PAGES(HOST_MIB)).pages, PAGES(HOST_MIB - 128));
    CHECK_EQ(dom0_choose_size(PAGES(HOST_MIB)).max_pages, UINT32_MAX);
}

TEST(size_may_be_negative_a_percentage_or_a_sum_and_the_last_one_counts)
{
    CHECK_EQ(pages_after("512M"), PAGES(512));
    CHECK_EQ(pages_after("2g"), PAGES(2048));
    CHECK_EQ(pages_after("-1G"), PAGES(HOST_MIB - 1024));
    CHECK_EQ(pages_after("25%"), PAGES(2000));
    CHECK_EQ(pages_after("-25%"), PAGES(6000));
    CHECK_EQ(pages_after("1G+10%"), PAGES(1824));
    CHECK_EQ(pages_after("1G,300M"), PAGES(300));
    CHECK_EQ(pages_after("-1T"), 0);
}

TEST(bare_number_is_kib_and_is_remembered)
{
    CHECK_EQ(pages_after("512"), 128);
    CHECK(dom0_mem_has_bare_number());
    CHECK_EQ(pages_after("512k"), 128);
    CHECK(!dom0_mem_has_bare_number());
}

TEST(max_beats_min_which_beats_the_size)
{
    CHECK_EQ(pages_after("max:50%"), PAGES(4000));
    CHECK_EQ(pages_after("256M,min:1G"), PAGES(1024));
    CHECK_EQ(pages_after("max:600M"), PAGES(600));
    CHECK_EQ(dom0_choose_size(PAGES(HOST_MIB)).max_pages, PAGES(600));
}

TEST(more_than_the_host_has_leaves_a_reserve)
{
    CHECK_EQ(pages_after("1T"), PAGES(HOST_MIB - 32));
    CHECK_EQ(dom0_choose_size(PAGES(HOST_MIB)).wanted, PAGES(1024 * 1024));
    CHECK_EQ(pages_after("100%"), PAGES(HOST_MIB - 32));
}

TEST(bad_size_changes_nothing)
{
    static const char *const bad[] = { "",     "512MB",  "1.5G",  "101%",         "%",
                                       "-",    "1G+",    "1G+2G", "max:",         "+5%",
                                       "--1G", "most:1", "M",     "99999999999T", "5%%" };

    pages_after("512M");
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        CHECK(!machine_option("dom0_mem", bad[i]));
        CHECK_EQ(dom0_choose_size(PAGES(HOST_MIB)).pages, PAGES(512));
    }
}

static unsigned long vcpus_after(const char *value, bool good)
{
    CHECK_EQ(machine_option("dom0_max_vcpus", value), good);
    return dom0_choose_vcpus(4);
}

TEST(vcpus_are_a_number_or_a_range_around_the_cpus)
{
    CHECK_EQ(dom0_choose_vcpus(4), 4);
    CHECK_EQ(vcpus_after("9", true), 9);
    CHECK_EQ(vcpus_after("2-8", true), 4);
    CHECK_EQ(vcpus_after("6-", true), 6);
    CHECK_EQ(vcpus_after("2-", true), 4);
    CHECK_EQ(vcpus_after("-3", true), 3);
    CHECK_EQ(vcpus_after("0", false), 3);
    CHECK_EQ(vcpus_after("5-2", false), 3);
    CHECK_EQ(vcpus_after("2x", false), 3);
    CHECK_EQ(vcpus_after("", false), 3);
}

TEST(linux_has_its_initrd_and_p2m_above_the_mapping)
{
    struct dom0_layout layout;

    CHECK_EQ(dom0_plan_layout(&linux_kernel, MIB(300) + 1, PAGES(2048), &layout), NULL);
    CHECK_EQ(pfn_number(layout.start_info), 0x4a00);
    CHECK_EQ(layout.tables.count, 3 + 38);
    CHECK_EQ(layout.mapped_end, 0x4c00);
    CHECK_EQ(pfn_number(layout.initrd.first), 0x4c00);
    CHECK_EQ(pfn_number(layout.p2m.first), 0x4c00 + PAGES(300) + 1);
    CHECK_EQ(layout.p2m.count, 1024);
    CHECK_EQ(layout.p2m_tables.count, 4);
}

TEST(random_kernels_get_just_enough_tables_and_the_padding)
{
    for (unsigned int round = 0, seed = 1; round < 2000; round++) {
        struct elf_kernel kernel = { .end = 1 + rand_r(&seed) % MIB(40),
                                     .p2m_base = ELF_NO_ADDRESS };
        struct dom0_layout layout;

        CHECK_EQ(dom0_plan_layout(&kernel, rand_r(&seed), rand_r(&seed) % BIT(28), &layout), NULL);
        CHECK(layout.kernel_end * PAGE_SIZE >= kernel.end);
        CHECK_EQ(pfn_number(layout.p2m.first), layout.kernel_end + layout.initrd.count);
        CHECK_EQ(layout.tables.count, 2 + DIV_ROUND_UP(layout.mapped_end, BIT(18)) +
                                          DIV_ROUND_UP(layout.mapped_end, 512));
        CHECK(layout.mapped_end > pfn_number(layout.stack) + 128);
        CHECK_EQ(layout.mapped_end % 1024, 0);
        CHECK_EQ(layout.end, layout.mapped_end);
    }
}

TEST(addresses_that_a_guest_cannot_have_are_refused)
{
    static const unsigned long bases[] = { HYPERVISOR_START, BIT(47) - MIB(2), BIT(50),
                                           -MIB(2) - 1 };
    static const unsigned long lists[] = { HYPERVISOR_START, BIT(47), 0x8000000008,
                                           LINUX_BASE - GIB(1) };
    struct dom0_layout layout;

    for (size_t i = 0; i < ARRAY_SIZE(bases); i++) {
        struct elf_kernel kernel = linux_kernel;

        kernel.p2m_base = lists[i];
        CHECK(strstr(dom0_plan_layout(&kernel, 0, PAGES(512), &layout), "INIT_P2M"));

        kernel.virt_base = bases[i];
        kernel.end = bases[i] + MIB(2);
        CHECK(strstr(dom0_plan_layout(&kernel, 0, PAGES(512), &layout), "base address"));
    }
}
