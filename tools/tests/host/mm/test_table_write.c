/* Trapped writes to L1 tables (A9), compared with what the host's CPU does for the same bytes. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "mm/world.h"

#define ARITHMETIC_FLAGS (FLAG_CF | FLAG_PF | FLAG_AF | FLAG_ZF | FLAG_SF | FLAG_OF)
#define LOGIC_FLAGS      (ARITHMETIC_FLAGS & ~FLAG_AF)

/* Each addresses the word at %rdi plus `offset`, and uses no registers but %rax, %rsi and %r8. */
static const struct instruction {
    const char *bytes;
    unsigned int length, offset;
    unsigned long defined_flags;
} instructions[] = {
#define CODE(bytes) bytes, sizeof(bytes) - 1
    { CODE("\x48\x89\x37"), 0, ARITHMETIC_FLAGS },                 /* mov %rsi, (%rdi) */
    { CODE("\x44\x89\x47\x04"), 4, ARITHMETIC_FLAGS },             /* mov %r8d, 4(%rdi) */
    { CODE("\x66\x89\x77\x02"), 2, ARITHMETIC_FLAGS },             /* mov %si, 2(%rdi) */
    { CODE("\x88\x67\x07"), 7, ARITHMETIC_FLAGS },                 /* mov %ah, 7(%rdi) */
    { CODE("\x40\x88\x77\x01"), 1, ARITHMETIC_FLAGS },             /* mov %sil, 1(%rdi) */
    { CODE("\x48\xc7\x07\x00\x01\x00\x80"), 0, ARITHMETIC_FLAGS }, /* movq $-0x7fffff00, (%rdi) */
    { CODE("\x66\xc7\x47\x06\x34\x82"), 6, ARITHMETIC_FLAGS },     /* movw $0x8234, 6(%rdi) */
    { CODE("\xc6\x47\x03\x9c"), 3, ARITHMETIC_FLAGS },             /* movb $0x9c, 3(%rdi) */
    { CODE("\x48\x0f\xc3\x37"), 0, ARITHMETIC_FLAGS },             /* movnti %rsi, (%rdi) */
    { CODE("\x4c\x87\x04\x27"), 0, ARITHMETIC_FLAGS },             /* xchg %r8, (%rdi), with SIB */
    { CODE("\x87\xb7\x04\x00\x00\x00"), 4, ARITHMETIC_FLAGS },     /* xchg %esi, 4(%rdi), long */
    { CODE("\x86\x67\x02"), 2, ARITHMETIC_FLAGS },                 /* xchg %ah, 2(%rdi) */
    { CODE("\xf0\x48\x0f\xb1\x37"), 0, ARITHMETIC_FLAGS },         /* lock cmpxchg %rsi, (%rdi) */
    { CODE("\x3e\x0f\xb1\x37"), 0, ARITHMETIC_FLAGS },             /* ds cmpxchg %esi, (%rdi) */
    { CODE("\x44\x0f\xb0\x07"), 0, ARITHMETIC_FLAGS },             /* cmpxchg %r8b, (%rdi) */
    { CODE("\xf0\x80\x27\xfd"), 0, LOGIC_FLAGS },                  /* lock andb $~2, (%rdi) */
    { CODE("\x48\x83\x27\xdf"), 0, LOGIC_FLAGS },                  /* andq $~0x20, (%rdi) */
    { CODE("\x48\x81\x0f\x00\x02\x00\x00"), 0, LOGIC_FLAGS },      /* orq $0x200, (%rdi) */
    { CODE("\x48\x21\x37"), 0, LOGIC_FLAGS },                      /* and %rsi, (%rdi) */
    { CODE("\x09\x47\x04"), 4, LOGIC_FLAGS },                      /* or %eax, 4(%rdi) */
    { CODE("\x30\x47\x05"), 5, LOGIC_FLAGS },                      /* xor %al, 5(%rdi) */
    { CODE("\xf0\x48\x0f\xba\x37\x05"), 0, FLAG_CF },              /* lock btrq $5, (%rdi) */
    { CODE("\x0f\xba\x6f\x04\x3f"), 4, FLAG_CF },                  /* btsl $63, 4(%rdi) */
    { CODE("\x4c\x0f\xab\x07"), 0, FLAG_CF },                      /* bts %r8, (%rdi) */
    { CODE("\x4c\x0f\xb3\x07"), 0, FLAG_CF },                      /* btr %r8, (%rdi) */
    { CODE("\x4c\x0f\xbb\x07"), 0, FLAG_CF },                      /* btc %r8, (%rdi) */
};

struct state {
    unsigned long entry, rax, rsi, r8, flags;
};

static void run_on_host(const struct instruction *instruction, struct state *state)
{
    /* Load %rax, %rsi and %r8 from the state; push its flags; popf. The epilogue stores them. */
    static const char prologue[] =
        "\x48\x8b\x47\x08\x48\x8b\x77\x10\x4c\x8b\x47\x18\xff\x77\x20\x9d";
    static const char epilogue[] =
        "\x9c\x8f\x47\x20\x48\x89\x47\x08\x48\x89\x77\x10\x4c\x89\x47\x18\xc3";
    char *code = mmap(NULL, PAGE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(code != MAP_FAILED);

    char *next = mempcpy(code, prologue, sizeof(prologue) - 1);

    next = mempcpy(next, instruction->bytes, instruction->length);
    memcpy(next, epilogue, sizeof(epilogue));
    ((void (*)(struct state *))code)(state);
    munmap(code, PAGE_SIZE);
}

/* A guest that maps a pinned L1 table at SPARE_ADDRESS. */
static struct vcpu *start_with_table(pte_t **table)
{
    struct vcpu *v = start_vcpu(1);
    mfn_t l1 = new_frame(v);

    CHECK_EQ(pin(v, l1, 1), 0);
    CHECK_EQ(write_pte(v, guest_of(v)->tables[1], SPARE_INDEX, pte_make(l1, READ_ONLY)), 0);
    *table = table_of(l1);
    return v;
}

/* Puts the code just before an unmapped page, or else at the start of a page. */
static bool trap(struct vcpu *v, const char *code, size_t length, unsigned long address,
                 bool at_end)
{
    size_t offset = at_end ? PAGE_SIZE * GUEST_VCPUS * ARGUMENT_PAGES - length : 0;

    memcpy((char *)arguments_of(v) + offset, code, length);
    v->pv->regs.rip = BASE_ADDRESS + offset;
    world_enter(v);

    bool emulated = pv_emulate_table_write(v, as_gva(address));

    world_leave();
    CHECK_EQ(v->pv->regs.rip, BASE_ADDRESS + offset + (emulated ? length : 0));
    return emulated;
}

static unsigned long random_word(void)
{
    return (unsigned long)mrand48() << 32 ^ (uint32_t)mrand48();
}

/* Not-present entries are stored as they are, so the two results must be equal. */
static void compare(struct vcpu *v, pte_t *entry, const struct instruction *instruction,
                    unsigned int round)
{
    struct cpu_regs *regs = &v->pv->regs;

    *entry = random_word() & ~PTE_PRESENT;
    regs->rax = round % 3 ? random_word() : *entry;
    regs->rsi = random_word() & ~PTE_PRESENT;
    regs->r8 = (instruction->defined_flags == FLAG_CF ? random_word() % 64 : random_word()) & ~1UL;
    regs->r8 = regs->r8 ? regs->r8 : 63;
    regs->rflags = (random_word() & ARITHMETIC_FLAGS) | FLAG_FIXED;

    struct state state = { *entry, regs->rax, regs->rsi, regs->r8, regs->rflags };

    run_on_host(instruction, &state);
    CHECK(trap(v, instruction->bytes, instruction->length,
               SPARE_ADDRESS + PAGE_OFFSET(entry) + instruction->offset, round % 2));
    CHECK_EQ(*entry, state.entry);
    CHECK_EQ(regs->rax, state.rax);
    CHECK_EQ(regs->rsi, state.rsi);
    CHECK_EQ(regs->r8, state.r8);
    CHECK_EQ(regs->rflags & instruction->defined_flags, state.flags & instruction->defined_flags);
}

TEST(emulated_instructions_do_what_the_cpu_does)
{
    pte_t *table;
    struct vcpu *v = start_with_table(&table);

    srand48(1);
    for (unsigned int i = 0; i < ARRAY_SIZE(instructions); i++) {
        for (unsigned int round = 0; round < 24; round++)
            compare(v, &table[i], &instructions[i], round);
    }
}

TEST(trapped_writes_move_references_and_count_as_changes)
{
    pte_t *table;
    struct vcpu *v = start_with_table(&table);
    mfn_t data = new_frame(v);

    v->pv->regs.rsi = pte_make(data, READ_WRITE);
    CHECK(trap(v, CODE("\x48\x89\x35\x01\x02\x03\x04"), SPARE_ADDRESS, false)); /* RIP-relative */
    CHECK_EQ(frame_of(data)->type_count, 1);
    CHECK(trap(v, CODE("\xf0\x80\x27\xfd"), SPARE_ADDRESS, false));
    CHECK_EQ(frame_of(data)->type_count, 0);

    v->pv->regs.rsi = 0;
    CHECK(trap(v, CODE("\x48\x87\x37"), SPARE_ADDRESS, false));
    CHECK_EQ(v->pv->regs.rsi, pte_make(data, READ_ONLY | PTE_USER | PTE_GUEST_KERNEL));
    CHECK_EQ(table[0], 0);
    CHECK_EQ(v->domain->mm->changes.count, 2);
}

TEST(a_write_that_cannot_be_emulated_is_left_to_the_guest)
{
    pte_t *table;
    struct vcpu *v = start_with_table(&table);
    const mfn_t *tables = guest_of(v)->tables;

    v->pv->regs.rsi = pte_make(tables[1], READ_WRITE);
    CHECK(!trap(v, CODE("\x48\x87\x37"), SPARE_ADDRESS, false));
    CHECK_EQ(v->pv->regs.rsi, pte_make(tables[1], READ_WRITE));

    v->pv->regs.rsi = PTE_DIRTY;
    CHECK(!trap(v, CODE("\x48\x87\x37"), SPARE_ADDRESS + 4, false));
    CHECK(!trap(v, CODE("\x48\x87\xf7"), SPARE_ADDRESS, false)); /* no memory operand */
    CHECK(!trap(v, CODE("\x48\x89\x77"), SPARE_ADDRESS, true));  /* cut short */
    CHECK(!trap(v, CODE("\xf3\x48\xab"), SPARE_ADDRESS, false)); /* rep stosq */
    CHECK_EQ(table[0], 0);

    CHECK_EQ(write_pte(v, tables[1], SPARE_INDEX, pte_make(tables[2], READ_ONLY)), 0);
    CHECK(!trap(v, CODE("\x48\x87\x37"), SPARE_ADDRESS + 8, false));
}
