/* The fakes behind guest_cpu_rig.h. A hypercall's guest pointers are the test's own. */
#include "guest_cpu_rig.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arch/x86/cpu/defences.h"
#include "arch/x86/cpu/features.h"
#include "arch/x86/hw/predictors.h"
#include "arch/x86/mm/mm.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/pv/hypercall/hypercalls.h"
#include "arch/x86/xpti/vcpu_roots.h"
#include "common/console/console.h"
#include "common/cpu.h"
#include "common/lifecycle/lifecycle.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "common/port/guest_frames.h"
#include "common/sched/sched.h"
#include "common/work.h"
#include "lib/options.h"
#include "test.h"

#include <xen/domctl.h>

#define F FEATURE

struct rig rig;
char *direct_map;
unsigned long frame_count = GIB(1) / PAGE_SIZE;

/* The CPU. */

static void add_features(const unsigned int *features, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cpuid_set_feature(&rig.cpuid, features[i], true);
}

#define ADD(...)                                                                                   \
    add_features((const unsigned int[]){ __VA_ARGS__ },                                            \
                 sizeof((const unsigned int[]){ __VA_ARGS__ }) / sizeof(unsigned int))

static void name_cpu(const char *vendor, uint32_t signature)
{
    memcpy(&rig.cpuid.basic[0].b, vendor, 4);
    memcpy(&rig.cpuid.basic[0].d, vendor + 4, 4);
    memcpy(&rig.cpuid.basic[0].c, vendor + 8, 4);
    rig.cpuid.basic[1].a = signature;
}

void rig_make_cpu(enum rig_cpu kind)
{
    struct cpuid_table *cpu = &rig.cpuid;

    name_cpu("GenuineIntel", 0x306c0);
    rig.threads_per_core = 1;
    cpu->basic[0].a = 0x16;
    cpu->basic[1].b = 0x05100800;
    cpu->basic[6].a = 0x77;
    cpu->structured[0].a = 2;
    cpu->extended[0].a = 0x80000008;
    cpu->extended[8].a = 0x3028;
    cpu->xstate[0].a = XSTATE_LEGACY | XSTATE_AVX;
    cpu->xstate[2] = (struct cpuid_leaf){ 256, 576, 0, 0 };
    ADD(F(FPU), F(PSE), F(PGE), F(SSE2), F(SSE3), F(SSSE3), F(LM), F(NX), F(PAGE1GB), F(RDTSCP),
        F(XSAVE), F(XSAVEOPT), F(AVX), F(AVX2), F(FMA), F(FSGSBASE), F(SMEP), F(ITSC), F(RDRAND));

    if (kind == ZEN_2) {
        name_cpu("AuthenticAMD", 0x830f10);
        ADD(F(IBPB), F(IBRS), F(AMD_SSBD), F(DBEXT), F(CLFLUSHOPT));
        return;
    }
    ADD(F(PCID), F(INVPCID));
    if (kind == HASWELL)
        return;
    cpu->platform_info = PLATFORM_INFO_CPUID_FAULTING;
    ADD(F(SMAP), F(HLE), F(RTM), F(CLFLUSHOPT), F(IBRSB), F(STIBP), F(SSBD), F(MD_CLEAR));
    if (kind == SKYLAKE)
        return;
    cpu->xstate[0].a |= XSTATE_AVX512;
    cpu->xstate[5] = (struct cpuid_leaf){ 64, 1088, 0, 0 };
    cpu->xstate[6] = (struct cpuid_leaf){ 512, 1152, 0, 0 };
    cpu->xstate[7] = (struct cpuid_leaf){ 1024, 1664, 0, 0 };
    ADD(F(AVX512F), F(AVX512BW), F(ARCH_CAPS), F(RDCL_NO), F(EIBRS), F(MDS_NO), F(TSX_CTRL));
}

struct cpuid_leaf hw_cpuid(uint32_t leaf, uint32_t subleaf)
{
    const struct cpuid_leaf *found = cpuid_find_leaf(&rig.cpuid, leaf, subleaf);

    return found ? *found : (struct cpuid_leaf){ 0 };
}

static struct fake_msr {
    uint32_t index;
    uint64_t value;
    unsigned int writes;
} msrs[32];

static struct fake_msr *find_msr(uint32_t index)
{
    struct fake_msr *msr = msrs;

    while (msr->index && msr->index != index)
        CHECK(++msr < msrs + ARRAY_SIZE(msrs));
    msr->index = index;
    return msr;
}

uint64_t *rig_msr(uint32_t msr)
{
    return &find_msr(msr)->value;
}

unsigned int rig_msr_writes(uint32_t msr)
{
    return find_msr(msr)->writes;
}

uint64_t hw_read_msr(uint32_t msr)
{
    return *rig_msr(msr);
}

bool hw_try_read_msr(uint32_t msr, uint64_t *value)
{
    *value = *rig_msr(msr);
    return true;
}

void hw_write_msr(uint32_t msr, uint64_t value)
{
    bool has_ibpb = cpuid_has(&rig.cpuid, F(IBRSB)) || cpuid_has(&rig.cpuid, F(IBPB));

    CHECK(has_ibpb || (msr != MSR_PRED_CMD && msr != MSR_SPEC_CTRL));
    *rig_msr(msr) = value;
    find_msr(msr)->writes++;
}

bool hw_try_write_msr(uint32_t msr, uint64_t value)
{
    hw_write_msr(msr, value);
    return true;
}

struct cpu *this_cpu(void)
{
    return &cpus[0];
}

uint64_t pvclock_guest_tsc(UNUSED const struct domain *d)
{
    return 0x1122334455667788;
}

unsigned long hw_read_cr0(void)
{
    return rig.cr0;
}

void hw_write_cr0(unsigned long value)
{
    rig.cr0 = value;
    rig.cr0_writes++;
}

unsigned long hw_read_debug(unsigned int index)
{
    return rig.debug[index];
}

void hw_write_debug(unsigned int index, unsigned long value)
{
    rig.debug[index] = value;
    rig.debug_writes++;
}

void hw_write_xcr0(uint64_t value)
{
    rig.xcr0 = value;
    rig.xcr0_writes++;
}

void hw_xsaveopt(struct fpu_image *image)
{
    CHECK(!(rig.cr0 & CR0_TS) && (uintptr_t)image % 64 == 0);
    *image = rig.fpu;
    image->legacy.mxcsr_mask = 0xffff;
}

bool hw_try_xrstor(const struct fpu_image *image)
{
    bool refuse = rig.refuse_next_fpu_image || (image->in_use & ~rig.xcr0);

    CHECK(!(rig.cr0 & CR0_TS));
    rig.refuse_next_fpu_image = false;
    if (!refuse)
        rig.fpu = *image;
    return !refuse;
}

void hw_xsave(struct fpu_image *image)
{
    hw_xsaveopt(image);
}

void hw_fxsave(struct fpu_image *image)
{
    image->legacy = rig.fpu.legacy;
}

bool hw_try_fxrstor(const struct fpu_image *image)
{
    rig.fpu.legacy = image->legacy;
    return true;
}

void hw_overwrite_fpu_pointers(void)
{
    rig.fpu.legacy.x87.instruction = 0;
}

void hw_refill_return_stack(void)
{
    rig.return_stack_refills++;
}

void hw_flush_caches(void)
{
    rig.cache_flushes++;
}

uint16_t hw_read_selector(enum data_segment segment)
{
    return rig.selectors[segment];
}

unsigned int cpus_threads_per_core(void)
{
    return rig.threads_per_core;
}

/* The rest of the hypervisor. */

bool rig_option(const char *name, const char *value)
{
    extern const struct boot_option first_option[] __asm__("__start_boot_options");
    extern const struct boot_option options_end[] __asm__("__stop_boot_options");

    for (const struct boot_option *option = first_option; option < options_end; option++)
        if (strcmp(option->name, name) == 0)
            return option->parse(value);
    return false;
}

void rig_boot(void)
{
    *rig_msr(MSR_ARCH_CAPABILITIES) = cpuid_arch_capabilities(&rig.cpuid);
    *rig_msr(MSR_PLATFORM_INFO) = rig.cpuid.platform_info | 0x1c00;
    cpu_features_detect();
    defences_init();
    cpu_state_init();
    cpu_state_init_cpu();
}

struct vcpu *rig_make_vcpu(bool privileged)
{
    const struct xen_domctl_createdomain config = { 0 };
    struct domain *d = object_alloc(sizeof(*d));
    struct vcpu *v = object_alloc(sizeof(*v));

    d->controls_domains = d->owns_hardware = privileged;
    d->pv = object_alloc(sizeof(*d->pv));
    d->vcpus = object_alloc(sizeof(void *));
    d->vcpus[d->vcpu_count++] = v;
    v->domain = d;
    v->pv = object_alloc(sizeof(*v->pv));
    v->info = object_alloc(sizeof(*v->info));
    v->pv->entry = &rig.entry;
    v->xpti = object_alloc(sizeof(*v->xpti));
    v->pv->regs.cs = FLAT_RING3_CS64;
    CHECK_EQ(cpu_state_domain_init(d, &config), 0);
    CHECK_EQ(cpu_state_vcpu_init(v), 0);
    return v;
}

void *object_alloc(size_t size)
{
    void *object;

    CHECK_EQ(posix_memalign(&object, 64, size), 0);
    return memset(object, 0, size);
}

void object_free(void *object)
{
    free(object);
}

#define APPEND_TO_LOG(pattern)                                                                     \
    do {                                                                                           \
        char line[256];                                                                            \
        size_t used = strlen(rig.log);                                                             \
        va_list arguments;                                                                         \
        va_start(arguments, pattern);                                                              \
        vsnprintf(line, sizeof(line), pattern, arguments);                                         \
        va_end(arguments);                                                                         \
        snprintf(rig.log + used, sizeof(rig.log) - used, "%s\n", line);                            \
    } while (0)

void printk(const char *pattern, ...)
{
    APPEND_TO_LOG(pattern);
}

void log_at(UNUSED enum log_level level, const char *pattern, ...)
{
    APPEND_TO_LOG(pattern);
}

void log_guest(UNUSED const struct domain *d, const char *pattern, ...)
{
    APPEND_TO_LOG(pattern);
}

void domain_crash(UNUSED struct domain *d, const char *pattern, ...)
{
    APPEND_TO_LOG(pattern);
    rig.crashes++;
}

int copy_from_guest(void *to, gva_t from, size_t size)
{
    if (from < PAGE_SIZE)
        return -XEN_EFAULT;
    memcpy(to, (const void *)from, size);
    return 0;
}

int copy_to_guest(gva_t to, const void *from, size_t size)
{
    if (to < PAGE_SIZE)
        return -XEN_EFAULT;
    memcpy((void *)to, from, size);
    return 0;
}

void *guest_translate(UNUSED struct vcpu *v, UNUSED enum guest_mode mode, gva_t address,
                      unsigned int access, struct guest_fault *fault)
{
    size_t reach = sizeof(rig.memory) - (access == FAULT_WRITE ? PAGE_SIZE : 0);

    rig.translations++;
    *fault = (struct guest_fault){ address, access };
    return address - RIG_MEMORY < reach ? &rig.memory[address - RIG_MEMORY] : NULL;
}

static void *translate_range(struct vcpu *v, gva_t address, size_t size, unsigned int access,
                             struct guest_fault *fault)
{
    void *start = guest_translate(v, rig.entry.tlb.mode, address, access, fault);

    if (start && PAGE_OFFSET(address) + size > PAGE_SIZE &&
        !guest_translate(v, rig.entry.tlb.mode, ALIGN_UP(address, PAGE_SIZE), access, fault))
        return NULL;
    return start;
}

bool guest_read(struct vcpu *v, UNUSED enum guest_mode mode, void *to, gva_t from, size_t size,
                struct guest_fault *fault)
{
    const void *source = translate_range(v, from, size, 0, fault);

    return source && memcpy(to, source, size);
}

bool guest_fetch(struct vcpu *v, enum guest_mode mode, void *to, gva_t from, size_t size,
                 struct guest_fault *fault)
{
    CHECK_EQ(mode, rig.entry.tlb.mode);
    return guest_read(v, mode, to, from, size, fault);
}

bool guest_write(struct vcpu *v, UNUSED enum guest_mode mode, gva_t to, const void *from,
                 size_t size, struct guest_fault *fault)
{
    void *target = translate_range(v, to, size, FAULT_WRITE, fault);

    return target && memcpy(target, from, size);
}

void pv_inject(UNUSED struct vcpu *v, unsigned int vector, UNUSED unsigned int error_code)
{
    CHECK_EQ(rig.exception, NO_EXCEPTION);
    rig.exception = (int)vector;
}

void pv_inject_page_fault(struct vcpu *v, gva_t address, unsigned int error_code)
{
    pv_inject(v, VECTOR_PF, error_code);
    rig.fault_address = address;
}

void pv_retire(struct vcpu *v, unsigned int length)
{
    v->pv->regs.rip += length;
}

unsigned long pv_read_base(UNUSED struct vcpu *v, enum segment_base which)
{
    return rig.bases[which];
}

void pv_write_base(UNUSED struct vcpu *v, enum segment_base which, unsigned long canonical_base)
{
    rig.bases[which] = canonical_base;
}

bool pv_read_descriptor(UNUSED struct vcpu *v, uint16_t selector, uint64_t *descriptor)
{
    if (selector / 8 >= ARRAY_SIZE(rig.gdt))
        return false;
    *descriptor = rig.gdt[selector / 8];
    return true;
}

void pv_update_fast_paths(UNUSED struct vcpu *v)
{
    rig.fast_path_updates++;
}

void tlb_set_guest_cr4(UNUSED struct tlb_vcpu *vcpu, UNUSED unsigned long guest_cr4)
{
}

uint32_t platform_port_read(UNUSED struct domain *d, uint16_t port, UNUSED unsigned int bytes)
{
    rig.last_port = port;
    return 0x81828384 + rig.port_reads++;
}

void platform_port_write(UNUSED struct domain *d, uint16_t port, UNUSED unsigned int bytes,
                         uint32_t value)
{
    rig.last_port = port;
    rig.last_written = value;
    rig.port_writes++;
}

unsigned long pvclock_guest_khz(UNUSED const struct domain *d)
{
    return platform_tsc_khz();
}

unsigned long platform_tsc_khz(void)
{
    return 2000000;
}

void work_spend(unsigned int cycles)
{
    rig.work_left -= (int)cycles;
}

bool work_exhausted(void)
{
    return rig.work_left <= 0;
}

mfn_t mm_root(UNUSED const struct vcpu *vcpu, UNUSED enum guest_mode mode)
{
    return rig.root;
}

int mm_set_root(UNUSED struct vcpu *vcpu, UNUSED enum guest_mode mode, mfn_t l4)
{
    if (!rig.root_result)
        rig.root = l4;
    return rig.root_result;
}

int arch_frame_get(UNUSED struct domain *d, mfn_t mfn, bool writable)
{
    if (mfn != RIG_OWN_MFN || !writable)
        return -XEN_EINVAL;
    rig.frame_references++;
    return 0;
}

void arch_frame_put(UNUSED struct domain *d, mfn_t mfn, bool writable)
{
    rig.frame_references--;
    if (writable)
        rig.dirty_mfn = mfn;
}

void vcpu_block(UNUSED struct vcpu *vcpu)
{
    rig.blocks++;
}

void vcpu_yield(UNUSED struct vcpu *vcpu)
{
    rig.yields++;
}
