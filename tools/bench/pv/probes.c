#include "probes.h"

#include "../../tlbcpu/guest/tlbcpu-probe.h"

static char *append(char *end, const char *word)
{
    size_t length = strlen(word);

    memcpy(end, word, length);
    end[length] = ' ';
    return end + length + 1;
}

char *append_number(char *end, uint64_t number)
{
    if (number >= 10)
        end = append_number(end, number / 10);
    *end = (char)('0' + number % 10);
    return end + 1;
}

void report(const char *kind, const char *name, uint64_t number)
{
    char label[64] = "";

    append_number(append(append(label, kind), name), number);
    tlbcpu_counters(label);
}

void begin_stretch(const char *name)
{
    char label[64] = "";

    append(append(label, "begin"), name);
    tlbcpu_counters(label);
}

void measure(const char *name, void (*operation)(unsigned int number))
{
    for (unsigned int number = 0; number < WARM_UP + ROUNDS; number++) {
        if (number == WARM_UP)
            begin_stretch(name);
        operation(number);
    }
    report("end", name, ROUNDS);
}

void await_events(evtchn_port_t port, unsigned int count)
{
    while (event_count[port] < count)
        block();
}

void set_vcpu_affinity(domid_t id, unsigned int vcpu, uint32_t which, uint8_t cpu_mask)
{
    struct xenctl_bitmap cpu_map = { .bitmap.p = &cpu_mask, .nr_bits = 8 };
    struct xen_domctl op = { .u.vcpuaffinity = { .vcpu = vcpu,
                                                 .flags = which,
                                                 .cpumap_hard = cpu_map,
                                                 .cpumap_soft = cpu_map } };

    MUST(domctl(XEN_DOMCTL_setvcpuaffinity, id, &op));
}

void allow_memory(const struct guest *guest, uint64_t mib)
{
    struct xen_domctl op = { .u.max_mem.max_memkb =
                                 mib * 1024 + DOMU_MAX_PAGES * (PAGE_SIZE / 1024UL) };

    MUST(domctl(XEN_DOMCTL_max_mem, guest->id, &op));
}
