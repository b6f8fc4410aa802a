/* Stores to read-only L1 tables, which the hypervisor emulates. */
#include "test.h"

#define PTE_FRAME_AND_RIGHTS (PTE_ADDRESS | PTE_P | PTE_RW)

TEST(mov_to_a_pte_is_emulated, .rows = "A9")
{
    uint64_t pte = pte_of(page_holding(8), PTE_DATA);

    asm volatile("mov %1, %0" : "=m"(scratch_l1[0]) : "r"(pte) : "memory");
    EXPECT_EQ(peek(SCRATCH(0)), 8);
    asm volatile("movq $0, %0" : "=m"(scratch_l1[0]) : : "memory");
    EXPECT_EQ(scratch_l1[0], 0);
}

TEST(pte_write_takes_any_addressing_form, .rows = "A9")
{
    register uint64_t pte asm("r9") = pte_of(image_start, PTE_P);

    asm volatile("mov %0, scratch_l1 + 8(%%rip);"
                 "mov $scratch_l1, %%r13; mov $1, %%r12d; mov %0, 8(%%r13, %%r12, 8);"
                 "mov %0, scratch_l1 + 16(, %%r12, 8);"
                 "add $0x400, %%r13; mov %0, 32 - 0x400(%%r13)"
                 :
                 : "r"(pte)
                 : "r12", "r13", "memory");
    for (unsigned int slot = 1; slot <= 4; slot++)
        EXPECT_EQ(scratch_l1[slot] & PTE_FRAME_AND_RIGHTS, pte_of(image_start, PTE_P));
}

TEST(xchg_on_a_pte_returns_the_old_entry, .rows = "A9")
{
    uint64_t pte = pte_of(alloc_page(), PTE_DATA), old = 0;

    map(SCRATCH(0), pte);
    poke(SCRATCH(0), 1);
    asm volatile("xchg %0, %1" : "+r"(old), "+m"(scratch_l1[0]) : : "memory");
    EXPECT_EQ(old & (PTE_FRAME_AND_RIGHTS | PTE_D), pte | PTE_D);
    EXPECT_EQ(scratch_l1[0], 0);
}

TEST(byte_wide_and_write_protects_a_pte, .rows = "A9 P5")
{
    uint64_t *page = alloc_page();

    map(SCRATCH(0), pte_of(page, PTE_DATA));
    make_readonly(page);
    asm volatile("lock andb $0xfd, %0" : "+m"(scratch_l1[0]) : : "memory");
    EXPECT_EQ(scratch_l1[0] & PTE_FRAME_AND_RIGHTS, pte_of(page, PTE_P));
    EXPECT_EQ(pin(page, 1), 0);
}

TEST(btr_on_a_pte_reports_the_old_bit, .rows = "A9")
{
    bool was_set;

    map(SCRATCH(0), pte_of(alloc_page(), PTE_DATA));
    peek(SCRATCH(0));
    asm volatile("lock btrq $5, %0" : "+m"(scratch_l1[0]), "=@ccc"(was_set) : : "memory");
    EXPECT(was_set);
    asm volatile("lock btrq %2, %0" : "+m"(scratch_l1[0]), "=@ccc"(was_set) : "r"(5UL) : "memory");
    EXPECT(!was_set);
    EXPECT_EQ(scratch_l1[0] & (PTE_A | PTE_P), PTE_P);
}

TEST(cmpxchg_on_a_pte_compares_first, .rows = "A9")
{
    uint64_t pte = pte_of(alloc_page(), PTE_DATA);

    EXPECT(__sync_bool_compare_and_swap(&scratch_l1[0], 0, pte));
    EXPECT_EQ(__sync_val_compare_and_swap(&scratch_l1[0], 0, 0) & PTE_FRAME_AND_RIGHTS, pte);
    EXPECT_EQ(scratch_l1[0] & PTE_FRAME_AND_RIGHTS, pte);
}

TEST(emulated_write_is_validated, .rows = "A9 P1")
{
    EXPECT_EQ(TRAP(poke((uint64_t)scratch_l1, pte_of(kernel_l4, PTE_DATA))), VEC_PF);
    EXPECT_EQ(scratch_l1[0], 0);

    map(SCRATCH(0), pte_of(kernel_l4, PTE_P));
    EXPECT_EQ(TRAP(asm volatile("lock orb $2, %0" : "+m"(scratch_l1[0]) : : "memory")), VEC_PF);
    EXPECT_EQ(scratch_l1[0] & PTE_RW, 0);
}

TEST(write_across_two_ptes_is_not_emulated, .rows = "P7")
{
    EXPECT_EQ(TRAP(poke((uint64_t)scratch_l1 + 4, 0)), VEC_PF);
}

static uint64_t clear_word(uint64_t address)
{
    poke(address, 0);
    return 0;
}

TEST(only_kernel_writes_to_l1_tables_are_emulated, .rows = "A9 E9")
{
    struct tree tree = new_tree(0);

    EXPECT_EQ(TRAP(clear_word((uint64_t)tree.l1)), VEC_PF);
    MUST(pin(tree.l3, 3));
    EXPECT_EQ(TRAP(clear_word((uint64_t)tree.l1)), VEC_NONE);
    EXPECT_EQ(TRAP(clear_word((uint64_t)tree.l2)), VEC_PF);
    EXPECT_EQ(TRAP(clear_word((uint64_t)tree.l3)), VEC_PF);
    EXPECT_EQ(TRAP(clear_word((uint64_t)&kernel_l4[SPARE_SLOT])), VEC_PF);
    EXPECT_EQ(run_user(clear_word, (uint64_t)tree.l1), VEC_PF);
}
