/* The start of day, and the calls that need nothing set up. */
#include "test.h"

TEST(console_takes_a_greeting, .place = AT_BOOT)
{
    static const char greeting[] = "hello from a PV guest\n";

    EXPECT_EQ(HYPERCALL(console_io, CONSOLEIO_write, sizeof(greeting) - 1, greeting), 0);
}

TEST(start_info_describes_dom0, .place = AT_BOOT)
{
    EXPECT_EQ(memcmp(start_info->magic, "xen-3.0-x86_64", 14), 0);
    EXPECT_EQ(start_info->flags & SIF_PRIVILEGED, SIF_PRIVILEGED);
    EXPECT_EQ(start_info->nr_pages, 32 * 1024 * 1024 / PAGE_SIZE);
    EXPECT_NE(start_info->shared_info, 0);
    EXPECT_EQ(start_info->shared_info % PAGE_SIZE, 0);
    EXPECT_GE(start_info->pt_base, image_end);
    EXPECT_GE(start_info->mfn_list, image_end);
    EXPECT_GE(start_info->nr_pt_frames, 4);
    EXPECT_EQ(start_info->mod_len, 0);
}

TEST(version_is_4_17, .place = AT_BOOT)
{
    xen_capabilities_info_t capabilities = "";
    struct xen_platform_parameters parameters = { 0 };

    EXPECT_EQ(HYPERCALL(xen_version, XENVER_version), 4 << 16 | 17);
    EXPECT_EQ(HYPERCALL(xen_version, XENVER_pagesize), PAGE_SIZE);
    EXPECT_EQ(HYPERCALL(xen_version, XENVER_capabilities, capabilities), 0);
    EXPECT(contains(capabilities, "xen-3.0-x86_64", 14));
    EXPECT_EQ(HYPERCALL(xen_version, XENVER_platform_parameters, &parameters), 0);
    EXPECT_EQ(parameters.virt_start, HYPERVISOR_VIRT_START);
}

TEST(features_are_those_linux_needs, .place = AT_BOOT)
{
    uint32_t needed = BIT(XENFEAT_mmu_pt_update_preserve_ad) | BIT(XENFEAT_gnttab_map_avail_bits) |
                      BIT(XENFEAT_dom0);
    struct xen_feature_info features = { 0 };

    MUST(HYPERCALL(xen_version, XENVER_get_features, &features));
    EXPECT_EQ(features.submap & needed, needed);
    EXPECT_EQ(features.submap & BIT(XENFEAT_auto_translated_physmap), 0);
}

TEST(unknown_hypercall_is_enosys, .place = AT_BOOT)
{
    static const uint64_t numbers[] = { 11, 47, 63, 64, 1000, BIT(32) + 1000, ~0UL };

    for (unsigned int i = 0; i < ARRAY_SIZE(numbers); i++)
        EXPECT_EQ(raw_hypercall(numbers[i], 0, 0, 0, 0), -XEN_ENOSYS);
}

TEST(kernel_runs_in_ring_3, .rows = "E3", .place = AT_BOOT)
{
    EXPECT_EQ(READ_REGISTER(cs), FLAT_KERNEL_CS);
    EXPECT_EQ(READ_REGISTER(ss), FLAT_KERNEL_SS);
    EXPECT_EQ(__builtin_ia32_readeflags_u64() & (FLAG_IF | FLAG_IOPL), FLAG_IF);
}

TEST(m2p_inverts_the_p2m_list, .place = AT_BOOT)
{
    const xen_pfn_t *p2m = (const xen_pfn_t *)start_info->mfn_list;
    struct xen_machphys_mapping mapping = { 0 };

    MUST(HYPERCALL(memory_op, XENMEM_machphys_mapping, &mapping));
    EXPECT_EQ(mapping.v_start, MACH2PHYS_VIRT_START);
    for (uint64_t pfn = 0; pfn < start_info->nr_pages; pfn++) {
        REQUIRE(p2m[pfn] <= mapping.max_mfn);
        REQUIRE_EQ(machine_to_phys_mapping[p2m[pfn]], pfn);
    }
}

/* Finds an address's L1 entry in the tables that the domain was started with. */
static uint64_t boot_pte(uint64_t address)
{
    uint64_t entry = pte_of((void *)start_info->pt_base, 0);

    for (unsigned int shift = 39; shift >= PAGE_SHIFT; shift -= 9) {
        uint64_t pfn = machine_to_phys_mapping[(entry & PTE_ADDRESS) >> PAGE_SHIFT];
        const uint64_t *table = (const uint64_t *)(VIRT_BASE + pfn * PAGE_SIZE);

        entry = table[(address >> shift) % TABLE_ENTRIES];
        REQUIRE(entry & PTE_P);
    }
    return entry;
}

TEST(boot_tables_are_mapped_read_only, .rows = "P1", .place = AT_BOOT)
{
    EXPECT_EQ(boot_pte(VIRT_BASE) & (PTE_ADDRESS | PTE_RW), pte_of(image_start, PTE_RW));
    for (uint64_t i = 0; i < start_info->nr_pt_frames; i++)
        EXPECT_EQ(boot_pte(start_info->pt_base + i * PAGE_SIZE) & PTE_RW, 0);
}

TEST(hypercall_page_makes_hypercalls, .place = AT_BOOT)
{
    long (*xen_version)(long, void *) = (void *)&hypercall_page[__HYPERVISOR_xen_version * 32L];

    REQUIRE((uint8_t)hypercall_page[0] != 0xcc);
    EXPECT_EQ(xen_version(XENVER_version, NULL), 4 << 16 | 17);
}

TEST(hypercall_keeps_other_registers, .rows = "I3", .place = AT_BOOT)
{
    register uint64_t r12 asm("r12") = 12, r13 asm("r13") = 13;
    register uint64_t r14 asm("r14") = 14, r15 asm("r15") = 15;
    uint64_t rax = __HYPERVISOR_xen_version, rbx = 3, rdi = XENVER_version, rsi = 0, rdx = 2;

    asm volatile("syscall"
                 : "+a"(rax), "+b"(rbx), "+d"(rdx), "+D"(rdi), "+S"(rsi), "+r"(r12), "+r"(r13),
                   "+r"(r14), "+r"(r15)
                 :
                 : "rcx", "r11");
    EXPECT_EQ(r12 << 24 | r13 << 16 | r14 << 8 | r15, 0x0c0d0e0f);
    EXPECT_EQ(rbx, 3);
    EXPECT_EQ(rdx, 2);
}

TEST(new_mapping_shows_the_frame, .rows = "P2")
{
    uint64_t *page = page_holding(41);

    map(SCRATCH(0), pte_of(page, PTE_DATA));
    EXPECT_EQ(peek(SCRATCH(0)), 41);
    poke(SCRATCH(0), 42);
    EXPECT_EQ(peek((uint64_t)page), 42);
}

TEST(bad_pointer_is_efault, .rows = "P9")
{
    static const uint64_t pointers[] = {
        0,          UNMAPPED,       NON_CANONICAL, HYPERVISOR_VIRT_START, HYPERVISOR_VIRT_END - 8,
        -8UL,       SCRATCH(1) - 8, /* Only its start is mapped. */
        SCRATCH(2),                 /* Read-only. */
    };

    map(SCRATCH(0), pte_of(alloc_page(), PTE_DATA));
    map(SCRATCH(2), pte_of(alloc_page(), PTE_P));
    for (unsigned int i = 0; i < ARRAY_SIZE(pointers); i++)
        if (!EXPECT_EQ(HYPERCALL(xen_version, XENVER_extraversion, pointers[i]), -XEN_EFAULT))
            print("pv: # with the pointer 0x%lx\n", pointers[i]);
}

TEST(buffer_may_cross_pages, .rows = "P9 A6")
{
    char *first = alloc_page(), *second = alloc_page();
    xen_extraversion_t whole;

    /* User pages, as privcmd passes them, in an order that differs from their frames'. */
    map(SCRATCH(0), pte_of(second, PTE_DATA | PTE_U));
    map(SCRATCH(1), pte_of(first, PTE_DATA | PTE_U));
    memset(first, 0xff, sizeof(whole));
    MUST(HYPERCALL(xen_version, XENVER_extraversion, whole));
    MUST(HYPERCALL(xen_version, XENVER_extraversion, SCRATCH(1) - 1));
    EXPECT_EQ(second[PAGE_SIZE - 1], whole[0]);
    EXPECT_EQ(memcmp(first, whole + 1, sizeof(whole) - 1), 0);
    EXPECT_EQ(scratch_l1[1] & (PTE_A | PTE_D), PTE_A | PTE_D);
}

TEST(strings_are_padded_with_zeros, .rows = "B8")
{
    static const unsigned int queries[] = { XENVER_capabilities, XENVER_changeset,
                                            XENVER_extraversion };
    static const size_t sizes[] = { XEN_CAPABILITIES_INFO_LEN, XEN_CHANGESET_INFO_LEN,
                                    XEN_EXTRAVERSION_LEN };
    char *text = alloc_page();

    for (unsigned int i = 0; i < ARRAY_SIZE(queries); i++) {
        memset(text, 'x', PAGE_SIZE - 1);
        MUST(HYPERCALL(xen_version, queries[i], text));
        for (size_t at = strlen(text); at < sizes[i]; at++)
            REQUIRE_EQ(text[at], 0);
        EXPECT_EQ(text[sizes[i]], 'x');
    }
}

TEST(vm_assist_knows_its_types, .place = IN_BOTH)
{
    EXPECT_EQ(HYPERCALL(vm_assist, VMASST_CMD_enable, VMASST_TYPE_runstate_update_flag), 0);
    EXPECT_EQ(HYPERCALL(vm_assist, VMASST_CMD_disable, VMASST_TYPE_runstate_update_flag), 0);
    EXPECT_EQ(HYPERCALL(vm_assist, VMASST_CMD_enable, 31), -XEN_EINVAL);
    EXPECT_EQ(HYPERCALL(vm_assist, VMASST_CMD_enable, 64), -XEN_EINVAL);
}
