/*
 * The physdev_op hypercall. Two of its commands set a vCPU's rights to ports, which a native kernel
 * keeps in the flags and in the TSS. Any guest may use them, because they only choose which of its
 * own code may reach the ports that the domain has. The other commands concern the machine.
 */
#include "arch/x86/platform/platform.h"
#include "arch/x86/pv/guest_state.h"
#include "arch/x86/pv/hypercall/hypercalls.h"
#include "common/port/guest_copy.h"

#include <xen/physdev.h>

#define PORT_COUNT 0x10000

static long set_iopl(struct vcpu *v, gva_t argument)
{
    struct physdev_set_iopl op;

    if (copy_from_guest(&op, argument, sizeof(op)))
        return -XEN_EFAULT;
    if (op.iopl > 3)
        return -XEN_EINVAL;
    v->pv->iopl = op.iopl;
    return 0;
}

/* The address needs no check here: the walker makes one at every use. */
static long set_io_bitmap(struct vcpu *v, gva_t argument)
{
    struct physdev_set_iobitmap op;

    if (copy_from_guest(&op, argument, sizeof(op)))
        return -XEN_EFAULT;
    if (op.nr_ports > PORT_COUNT)
        return -XEN_EINVAL;
    v->pv->io_bitmap = handle_gva(op.bitmap);
    v->pv->io_bitmap_ports = op.nr_ports;
    return 0;
}

long do_physdev_op(struct vcpu *v, unsigned long *args)
{
    unsigned int command = args[0];

    if (command == PHYSDEVOP_set_iopl)
        return set_iopl(v, as_gva(args[1]));
    if (command == PHYSDEVOP_set_iobitmap)
        return set_io_bitmap(v, as_gva(args[1]));
    return platform_physdev_op(v, command, as_gva(args[1]));
}
