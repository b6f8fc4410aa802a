/* What the toolstack may ask about the machine. */
#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/irq/irq.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/platform/platform.h"
#include "common/cpu.h"
#include "common/domain/domain.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"

#include <xen/sysctl.h>

#define MAX_PCI_QUERIES 256 /* in one call; libxc asks again for the rest */

static unsigned long count_claimed_pages(void)
{
    unsigned long pages = 0;
    unsigned int next_id = 0;
    struct domain *d;

    while ((d = domain_get_from(next_id))) {
        pages += READ_ONCE(d->claimed_pages);
        next_id = d->id + 1;
        domain_put(d);
    }
    return pages;
}

static struct cpuid_leaf leaf_or_zero(uint32_t leaf, uint32_t subleaf)
{
    bool exists = leaf <= hw_cpuid(leaf & 0x80000000, 0).a;

    return exists ? hw_cpuid(leaf, subleaf) : (struct cpuid_leaf){ 0 };
}

static void get_physinfo(struct xen_sysctl_physinfo *info)
{
    *info = (struct xen_sysctl_physinfo){
        .threads_per_core = cpus_threads_per_core(),
        .cores_per_socket = cpus_cores_per_socket(),
        .max_cpu_id = cpu_count - 1,
        .nr_nodes = nodes.count,
        .max_node_id = nodes.count - 1,
        .cpu_khz = platform_tsc_khz(),
        .capabilities = XEN_SYSCTL_PHYSCAP_pv | XEN_SYSCTL_PHYSCAP_gnttab_v1,
        .total_pages = heap_total_frames(),
        .free_pages = heap_free_frames(),
        .outstanding_pages = count_claimed_pages(),
        .max_mfn = frame_count - 1,

        /* The first words of a featureset. */
        .hw_cap = { leaf_or_zero(1, 0).d, leaf_or_zero(1, 0).c, leaf_or_zero(0x80000001, 0).d,
                    leaf_or_zero(0x80000001, 0).c, leaf_or_zero(0xd, 1).a, leaf_or_zero(7, 0).b,
                    leaf_or_zero(7, 0).c, leaf_or_zero(0x80000007, 0).d },
    };
    for_each_online_cpu (cpu)
        info->nr_cpus++;
}

static int get_cpu_topology(struct xen_sysctl_cputopoinfo *request)
{
    gva_t array = handle_gva(request->cputopo);

    request->num_cpus = gva_is_null(array) ? cpu_count : MIN(request->num_cpus, cpu_count);
    for (unsigned int cpu = 0; !gva_is_null(array) && cpu < request->num_cpus; cpu++) {
        struct xen_sysctl_cputopo entry = { XEN_INVALID_CORE_ID, XEN_INVALID_SOCKET_ID,
                                            XEN_INVALID_NODE_ID };

        if (bitmap_test(online_cpus.bits, cpu))
            entry = (struct xen_sysctl_cputopo){ cpu_place(cpu).core, cpu_place(cpu).socket,
                                                 cpus[cpu].node };
        if (copy_to_guest(gva_add(array, cpu * sizeof(entry)), &entry, sizeof(entry)))
            return -XEN_EFAULT;
    }
    return 0;
}

static int give_node_memory(gva_t array, unsigned int node)
{
    struct xen_sysctl_meminfo memory = { .memsize = heap_node_total_frames(node) << PAGE_SHIFT,
                                         .memfree = heap_free_frames_on(BIT(node)) << PAGE_SHIFT };

    return copy_to_guest(gva_add(array, node * sizeof(memory)), &memory, sizeof(memory));
}

static int give_distances(gva_t matrix, unsigned int from, unsigned int count)
{
    uint32_t row[MAX_NODES];
    size_t size = count * sizeof(row[0]);

    for (unsigned int to = 0; to < count; to++) {
        uint32_t distance = nodes.distances[from][to];

        row[to] = distance == UNREACHABLE_DISTANCE ? XEN_INVALID_NODE_DIST : distance;
    }
    return copy_to_guest(gva_add(matrix, from * size), row, size);
}

static int get_numa_info(struct xen_sysctl_numainfo *request)
{
    gva_t array = handle_gva(request->meminfo), matrix = handle_gva(request->distance);
    bool only_counts = gva_is_null(array) && gva_is_null(matrix);

    request->num_nodes = only_counts ? nodes.count : MIN(request->num_nodes, nodes.count);
    for (unsigned int node = 0; node < request->num_nodes; node++) {
        if ((!gva_is_null(array) && give_node_memory(array, node)) ||
            (!gva_is_null(matrix) && give_distances(matrix, node, request->num_nodes)))
            return -XEN_EFAULT;
    }
    return 0;
}

static int get_pci_topology(struct xen_sysctl_pcitopoinfo *request)
{
    request->num_devs = MIN(request->num_devs, MAX_PCI_QUERIES);
    for (unsigned int i = 0; i < request->num_devs; i++) {
        struct physdev_pci_device name;

        if (copy_from_guest(&name, gva_add(handle_gva(request->devs), i * sizeof(name)),
                            sizeof(name)))
            return -XEN_EFAULT;

        spin_lock(&irq_lock);
        bool present = msi_device_is_present(msi_find_device(name.seg, name.bus << 8 | name.devfn));
        spin_unlock(&irq_lock);

        /* Only AML says which of several nodes a device is near. */
        uint32_t known = nodes.count == 1 ? 0 : XEN_INVALID_NODE_ID;
        uint32_t node = present ? known : XEN_INVALID_DEV;

        if (copy_to_guest(gva_add(handle_gva(request->nodes), i * sizeof(node)), &node,
                          sizeof(node)))
            return -XEN_EFAULT;
    }
    return 0;
}

int platform_sysctl(struct xen_sysctl *op)
{
    switch (op->cmd) {
    case XEN_SYSCTL_physinfo:
        get_physinfo(&op->u.physinfo);
        return 0;
    case XEN_SYSCTL_cputopoinfo:
        return get_cpu_topology(&op->u.cputopoinfo);
    case XEN_SYSCTL_numainfo:
        return get_numa_info(&op->u.numainfo);
    case XEN_SYSCTL_pcitopoinfo:
        return get_pci_topology(&op->u.pcitopoinfo);
    case XEN_SYSCTL_cpu_hotplug:
        return cpu_hotplug(op->u.cpu_hotplug.op, op->u.cpu_hotplug.cpu);
    default:
        return -XEN_ENOSYS;
    }
}
