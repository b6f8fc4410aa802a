/*
 * Leaves the host with no two adjacent free frames, as years of ballooning might. dom0 takes all
 * free memory, without telling its kernel, and gives back each frame whose number is odd.
 */
#define __XEN_TOOLS__
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <xen/xen.h>
#include <xen/domctl.h>
#include <xen/memory.h>
#include <xen/sys/privcmd.h>

#define LARGEST_ORDER 9
#define BATCH         256
#define MOST_EXTENTS  (1 << 18)

#define DOMCTL_OF_4_17 0x15
#define DOMCTL_OF_4_22 0x18

static int privcmd;
static xen_pfn_t taken[MOST_EXTENTS], odd[1 << LARGEST_ORDER];
static unsigned char orders[MOST_EXTENTS];

/* Gives the number of extents that were done. */
static int change(unsigned int command, xen_pfn_t *extents, unsigned int count, unsigned int order)
{
    struct xen_memory_reservation request = { { extents }, count, order, 0, DOMID_SELF };
    struct privcmd_hypercall call = { __HYPERVISOR_memory_op, { command, (uintptr_t)&request } };
    int done = ioctl(privcmd, IOCTL_PRIVCMD_HYPERCALL, &call);

    if (done < 0)
        err(1, "memory_op %u", command);
    return done;
}

/* `xl mem-max` refuses a dom0 that has never been ballooned. The request is alike in each version.
 */
static void lift_memory_limit(void)
{
    struct xen_domctl op = { .cmd = XEN_DOMCTL_max_mem, .u.max_mem.max_memkb = UINT32_MAX };
    struct privcmd_hypercall call = { __HYPERVISOR_domctl, { (uintptr_t)&op } };

    for (op.interface_version = DOMCTL_OF_4_17; ioctl(privcmd, IOCTL_PRIVCMD_HYPERCALL, &call);) {
        if (++op.interface_version > DOMCTL_OF_4_22)
            err(1, "cannot lift dom0's memory limit");
    }
}

static void give_back_odd_frames(xen_pfn_t first, unsigned int order)
{
    int count = 0;

    for (xen_pfn_t frame = first | 1; frame < first + (1UL << order); frame += 2)
        odd[count++] = frame;
    if (change(XENMEM_decrease_reservation, odd, count, 0) != count)
        errx(1, "the hypervisor does not take frames back");
}

int main(void)
{
    unsigned int count = 0;

    /* The hypervisor cannot wait for a page of the lists to be brought in. */
    privcmd = open("/dev/xen/privcmd", O_RDWR);
    if (privcmd < 0 || mlockall(MCL_CURRENT))
        err(1, "cannot make hypercalls");
    lift_memory_limit();

    for (int order = LARGEST_ORDER; order >= 0; order--) {
        for (int done = BATCH; done == BATCH;) {
            if (count + BATCH > MOST_EXTENTS)
                errx(1, "the free memory is in more than %d pieces", MOST_EXTENTS);
            done = change(XENMEM_increase_reservation, &taken[count], BATCH, order);
            for (int i = 0; i < done; i++)
                orders[count++] = order;
        }
    }
    for (unsigned int i = 0; i < count; i++)
        give_back_odd_frames(taken[i], orders[i]);
    if (!count || change(XENMEM_increase_reservation, taken, 1, 1))
        errx(1, "adjacent frames are still free, or dom0 may not grow");
    return 0;
}
