/*
 * Tags for QEMU's soft TLB and jump cache, included by cputlb.c.
 *
 * Neither knows of PCIDs, and emptying them at each load of CR3 would take most
 * of a PV guest's time.  So those of the PCID that is left wait in a bank.  This
 * changes only the emulator's speed: whatever leaves the model's TLB leaves the
 * banks too, and they are forgotten whenever QEMU itself flushes or protects a page.
 *
 * A bank is guarded by the soft TLB's lock.  No bank holds the current PCID.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "accel/tcg/tb-context.h"
#include "tlbcpu.h"

#define BANK_COUNT 16

typedef struct Bank {
    uint64_t left_at; /* 0 if forgotten */
    unsigned pcid;
    unsigned code_flushes;
    uint16_t dirty;
    CPUJumpCache *jumps;
    CPUTLBDescFast fast[MMU_PHYS_IDX];
    CPUTLBDesc desc[MMU_PHYS_IDX];
} Bank;

typedef struct TlbBanks {
    uint64_t now;
    Bank bank[BANK_COUNT];
} TlbBanks;

#define FOR_EACH_BANK(env, b) \
    for (Bank *b = (env)->tlbcpu_banks->bank; b < (env)->tlbcpu_banks->bank + BANK_COUNT; b++)

#define EXCHANGE(a, b) do { typeof(a) was = (a); (a) = (b); (b) = was; } while (0)

static inline bool tlb_flush_entry_locked(CPUTLBEntry *tlb_entry, target_ulong page);

static void init_banks(CPUArchState *env, int64_t now)
{
    env->tlbcpu_banks = g_new0(TlbBanks, 1);
    FOR_EACH_BANK(env, b) {
        b->jumps = g_new0(CPUJumpCache, 1);
        for (int mode = 0; mode < MMU_PHYS_IDX; mode++) {
            tlb_mmu_init(&b->desc[mode], &b->fast[mode], now);
        }
    }
}

static bool bank_holds(const Bank *b, unsigned pcid)
{
    return b->left_at && (pcid == ANY_PCID || b->pcid == pcid);
}

static void forget_banks_locked(CPUArchState *env, unsigned pcid)
{
    if (!env->tlbcpu_banks) {
        return; /* QEMU flushes a CPU before it has a soft TLB */
    }
    FOR_EACH_BANK(env, b) {
        if (bank_holds(b, pcid)) {
            b->left_at = 0;
        }
    }
}

void tlbcpu_forget_banks(CPUX86State *env, unsigned pcid)
{
    qemu_spin_lock(&env_tlb(env)->c.lock);
    forget_banks_locked(env, pcid);
    qemu_spin_unlock(&env_tlb(env)->c.lock);
}

static void forget_page_in(Bank *b, vaddr page)
{
    for (int mode = 0; mode < MMU_PHYS_IDX; mode++) {
        size_t index = (page >> TARGET_PAGE_BITS) & (tlb_n_entries(&b->fast[mode]) - 1);

        if (!(b->dirty & BIT(mode))) {
            continue;
        }
        b->desc[mode].n_used_entries -= tlb_flush_entry_locked(&b->fast[mode].table[index], page);
        for (int i = 0; i < CPU_VTLB_SIZE; i++) {
            tlb_flush_entry_locked(&b->desc[mode].vtable[i], page);
        }
    }
    /* A block of code can begin in the page before. */
    for (int i = 0; i < TB_JMP_PAGE_SIZE; i++) {
        b->jumps->array[tb_jmp_cache_hash_page(page) + i].tb = NULL;
        b->jumps->array[tb_jmp_cache_hash_page(page - TARGET_PAGE_SIZE) + i].tb = NULL;
    }
}

void tlbcpu_forget_banked_page(CPUX86State *env, unsigned pcid, vaddr page)
{
    qemu_spin_lock(&env_tlb(env)->c.lock);
    FOR_EACH_BANK(env, b) {
        if (bank_holds(b, pcid)) {
            forget_page_in(b, page);
        }
    }
    qemu_spin_unlock(&env_tlb(env)->c.lock);
}

/* The bank of this PCID, or else the one that has waited longest. */
static Bank *choose_bank(CPUX86State *env, unsigned pcid)
{
    Bank *oldest = env->tlbcpu_banks->bank;

    FOR_EACH_BANK(env, b) {
        if (bank_holds(b, pcid)) {
            return b;
        }
        if (b->left_at < oldest->left_at) {
            oldest = b;
        }
    }
    return oldest;
}

bool tlbcpu_switch_bank(CPUX86State *env, unsigned from, unsigned to)
{
    CPUTLB *tlb = env_tlb(env);
    unsigned code_flushes = qatomic_read(&tb_ctx.tb_flush_count);
    uint16_t used_modes;
    bool usable;
    Bank *b;

    qemu_spin_lock(&tlb->c.lock);
    b = choose_bank(env, to);
    usable = bank_holds(b, to) && b->code_flushes == code_flushes;
    used_modes = (tlb->c.dirty | b->dirty) & LINEAR_MMU_MODES;
    for (int mode = 0; mode < MMU_PHYS_IDX; mode++) {
        if (used_modes & BIT(mode)) {
            EXCHANGE(tlb->f[mode], b->fast[mode]);
            EXCHANGE(tlb->d[mode], b->desc[mode]);
        }
    }
    EXCHANGE(env_cpu(env)->tb_jmp_cache, b->jumps);
    b->dirty |= tlb->c.dirty & ~LINEAR_MMU_MODES;
    EXCHANGE(tlb->c.dirty, b->dirty);
    b->dirty &= LINEAR_MMU_MODES;
    b->pcid = from;
    b->code_flushes = code_flushes;
    b->left_at = ++env->tlbcpu_banks->now;
    qemu_spin_unlock(&tlb->c.lock);
    return usable;
}
