/* The model-specific registers, which also hold the bases of FS and GS. */
#include "arch/x86/hw/lapic.h"
#include "arch/x86/hw/msr.h"
#include "machine/parts.h"

#include <xen/arch-x86/cpufeatureset.h>

static struct fake_msr *find_msr(uint32_t index)
{
    struct fake_msr *msr = selected_cpu->msrs;

    for (unsigned int i = 0; i < selected_cpu->msr_count; i++) {
        if (msr[i].index == index)
            return &msr[i];
    }
    return NULL;
}

struct fake_msr *cpu_msr(uint32_t index)
{
    struct fake_msr *msr = find_msr(index);

    if (!msr) {
        CHECK(selected_cpu->msr_count < ARRAY_SIZE(selected_cpu->msrs));
        msr = &selected_cpu->msrs[selected_cpu->msr_count++];
        *msr = (struct fake_msr){ .index = index, .value = msr_at_reset(index) };
    }
    return msr;
}

/* A read takes no place in the table, so a guest may ask for any number of them. */
bool hw_try_read_msr(uint32_t index, uint64_t *value)
{
    const struct fake_msr *msr = find_msr(index);

    if (msr && msr->faults) {
        *value = 0;
        return false;
    }
    *value = msr ? msr->value : msr_at_reset(index);
    return true;
}

bool hw_try_write_msr(uint32_t index, uint64_t value)
{
    struct fake_msr *msr = cpu_msr(index);

    if (index == MSR_PRED_CMD || index == MSR_SPEC_CTRL)
        CHECK(cpu_offers(XEN_X86_FEATURE_IBRSB) || cpu_offers(XEN_X86_FEATURE_IBPB));
    if (index == MSR_FS_BASE || index == MSR_GS_BASE || index == MSR_SHADOW_GS_BASE)
        CHECK(is_canonical(value));

    /* The APIC is locked in x2APIC mode. */
    if (msr->faults || (index == MSR_APIC_BASE && !(value & APIC_BASE_X2APIC)))
        return false;
    msr->value = value;
    msr->writes++;
    apic_note_write(index, value);
    return true;
}

uint64_t hw_read_msr(uint32_t index)
{
    uint64_t value;

    CHECK(hw_try_read_msr(index, &value));
    return value;
}

void hw_write_msr(uint32_t index, uint64_t value)
{
    CHECK(hw_try_write_msr(index, value));
}

void hw_swapgs(void)
{
    uint64_t active = cpu_msr(MSR_GS_BASE)->value;

    cpu_msr(MSR_GS_BASE)->value = cpu_msr(MSR_SHADOW_GS_BASE)->value;
    cpu_msr(MSR_SHADOW_GS_BASE)->value = active;
}

static unsigned long read_base(uint32_t index)
{
    CHECK(selected_cpu->cr4 & CR4_FSGSBASE);
    return cpu_msr(index)->value;
}

static void write_base(uint32_t index, unsigned long base)
{
    CHECK((selected_cpu->cr4 & CR4_FSGSBASE) && is_canonical(base));
    cpu_msr(index)->value = base;
}

unsigned long hw_read_fs_base(void)
{
    return read_base(MSR_FS_BASE);
}

unsigned long hw_read_gs_base(void)
{
    return read_base(MSR_GS_BASE);
}

void hw_write_fs_base(unsigned long base)
{
    write_base(MSR_FS_BASE, base);
}

void hw_write_gs_base(unsigned long base)
{
    write_base(MSR_GS_BASE, base);
}
