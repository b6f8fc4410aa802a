/*
 * A thread must keep still while its sibling loads microcode, and no guest may run while CPUs
 * differ in their features. So all CPUs meet, the parked ones too, and load in three turns: CPU 0,
 * whose refusal spares the others; the first thread of every other core; and the siblings. The
 * machine's NMIs go to CPU 0, which is thus never a thread that must keep still.
 */
#include "arch/x86/platform/microcode/late_microcode.h"

#include "arch/x86/cpu/features.h"
#include "arch/x86/cpu/microcode/microcode.h"
#include "arch/x86/cpu/topology.h"
#include "arch/x86/platform/microcode/rendezvous.h"
#include "arch/x86/space/long_buffer.h"
#include "common/console/console.h"
#include "common/cpu.h"
#include "common/port/guest_copy.h"
#include "lib/string.h"

#include <xen/platform.h>

#define MAX_FILE_MIB 32

/* Releases after Xen 4.17 added these, so the installed headers may lack them. */
#define COMMAND_GET_REVISION      65
#define COMMAND_UPDATE_WITH_FLAGS 66
#define UPDATE_FORCE              1

struct revision_query {
    uint32_t cpu, signature, platform, revision;
};

struct update_with_flags {
    uint32_t flags, length;
    uint64_t data;
};

enum turn {
    TURN_CPU_0,
    TURN_FIRST_THREADS,
    TURN_SIBLINGS,
    TURNS
};

struct loading {
    struct blob update;
    bool forced;
    bool refused[TURNS]; /* by some CPU, in that turn */
};

static void (*adopt_update)(void);

void late_microcode_init(void (*adopt)(void))
{
    adopt_update = adopt;
}

static enum turn turn_of(unsigned int cpu)
{
    if (cpu == 0)
        return TURN_CPU_0;
    return cpu_is_sibling(cpu) ? TURN_SIBLINGS : TURN_FIRST_THREADS;
}

static void load_here(struct loading *loading, enum turn turn)
{
    /* Intel's siblings have the update from their core by now, whichever way it went. */
    bool forced = loading->forced && (turn != TURN_SIBLINGS || cpu_features.vendor == VENDOR_AMD);

    if (!microcode_apply(loading->update, forced))
        WRITE_ONCE(loading->refused[turn], true);
}

static bool all_took_it(const struct loading *loading)
{
    return !loading->refused[TURN_CPU_0] && !loading->refused[TURN_FIRST_THREADS] &&
           !loading->refused[TURN_SIBLINGS];
}

static void load_in_turns(void *context)
{
    struct loading *loading = context;
    enum turn own_turn = turn_of(this_cpu()->id);

    for (enum turn turn = 0; turn < TURNS; turn++) {
        if (turn == own_turn && !loading->refused[TURN_CPU_0])
            load_here(loading, turn);
        rendezvous_wait_for_all();
    }
    this_cpu()->microcode = microcode_revision();

    /* A feature that only some CPUs have gained must stay unused. */
    if (all_took_it(loading))
        adopt_update();
}

static unsigned int count_cpus_below(uint32_t revision)
{
    unsigned int count = 0;

    for_each_cpu (cpu, &started_cpus)
        count += cpus[cpu].microcode < revision;
    return count;
}

/* Intel's erratum BDF90. It names only the models with the largest caches; this takes them all. */
static const char *hazard_of_late_load(struct blob update)
{
    if (cpu_features.vendor == VENDOR_INTEL && cpu_features.family == 6 &&
        cpu_features.model == 0x4f && cpu_features.stepping == 1 && cpus[0].microcode < 0x0b000021)
        return "this Broadwell can hang unless it is updated at boot, with ucode=";
    return microcode_hazard(update);
}

static int load_update(struct blob update, bool forced)
{
    uint32_t before = cpus[0].microcode, wanted = blob_word(update, UPDATE_REVISION);
    struct loading loading = { .update = update, .forced = forced };
    const char *hazard = hazard_of_late_load(update);

    if (!forced && !count_cpus_below(wanted)) {
        printk("Microcode: revision %#x stays; the file has %#x", before, wanted);
        return -XEN_EEXIST;
    }
    if (!forced && hazard) {
        log_at(LOG_WARNING, "Microcode: revision %#x is not loaded: %s", wanted, hazard);
        return -XEN_ENXIO;
    }

    int error = rendezvous_run(load_in_turns, &loading);

    if (error == -XEN_EBUSY)
        log_at(LOG_WARNING, "Microcode: nothing is loaded, since a CPU did not stop for it");
    if (error)
        return error;
    if (!all_took_it(&loading)) {
        log_at(LOG_ERROR, "Microcode: %s refused revision %#x",
               loading.refused[TURN_CPU_0] ? "CPU 0" : "the CPUs now differ, since some", wanted);
        return -XEN_EIO;
    }
    printk("Microcode: revision %#x, updated from %#x", wanted, before);
    return 0;
}

static int load_from_file(void *file, size_t size, bool forced)
{
    struct blob found = microcode_find_update((struct blob){ file, size });

    if (!found.size) {
        log_at(LOG_WARNING, "Microcode: the file has no intact update for CPU signature %#x",
               cpu_features.reported.basic[1].a);
        return -XEN_ENOENT;
    }

    /* At the start of the buffer it is aligned as the CPU needs. */
    return load_update((struct blob){ memmove(file, found.bytes, found.size), found.size }, forced);
}

static int load_from_dom0(gva_t data, uint32_t length, uint32_t flags)
{
    if (!length || flags & ~UPDATE_FORCE)
        return -XEN_EINVAL;
    if (length > MIB(MAX_FILE_MIB)) {
        log_at(LOG_WARNING, "Microcode: the file is larger than %u MiB", MAX_FILE_MIB);
        return -XEN_E2BIG;
    }

    void *file;
    int error = long_buffer_take(length, &file);

    if (error)
        return error;
    error = copy_from_guest(file, data, length);

    if (!error)
        error = load_from_file(file, length, flags & UPDATE_FORCE);
    long_buffer_release();
    return error;
}

static bool is_started(unsigned int cpu)
{
    return cpu < MAX_CPUS && bitmap_test(started_cpus.bits, cpu);
}

static void get_version(struct xenpf_pcpu_version *version)
{
    struct cpuid_leaf vendor = cpu_features.reported.basic[0];
    const uint32_t name[] = { vendor.b, vendor.d, vendor.c };

    *version = (struct xenpf_pcpu_version){ .xen_cpuid = version->xen_cpuid,
                                            .max_present = cpu_count - 1 };
    if (!is_started(version->xen_cpuid))
        return;
    memcpy(version->vendor_id, name, sizeof(name));
    version->family = cpu_features.family;
    version->model = cpu_features.model;
    version->stepping = cpu_features.stepping;
}

static int get_revision(struct revision_query *query)
{
    if (!is_started(query->cpu))
        return -XEN_ENOENT;
    query->signature = cpu_features.reported.basic[1].a;
    query->platform = microcode_platform();
    query->revision = cpus[query->cpu].microcode;
    return 0;
}

int late_microcode_op(struct xen_platform_op *op, bool *has_output)
{
    const struct update_with_flags *update = (const void *)&op->u;

    switch (op->cmd) {
    case XENPF_microcode_update:
        return load_from_dom0(handle_gva(op->u.microcode.data), op->u.microcode.length, 0);
    case COMMAND_UPDATE_WITH_FLAGS:
        return load_from_dom0(as_gva(update->data), update->length, update->flags);
    case XENPF_get_cpu_version:
        *has_output = true;
        get_version(&op->u.pcpu_version);
        return 0;
    case COMMAND_GET_REVISION:
        *has_output = true;
        return get_revision((void *)&op->u);
    default:
        return -XEN_ENOSYS;
    }
}
