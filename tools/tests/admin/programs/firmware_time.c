/* Prints UEFI's date and time, which Linux on x86 never asks for. It must run in dom0. */
#define __XEN_TOOLS__
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include <xen/xen.h>
#include <xen/platform.h>
#include <xen/sys/privcmd.h>

int main(void)
{
    struct xen_platform_op op = { .cmd = XENPF_efi_runtime_call,
                                  .interface_version = XENPF_INTERFACE_VERSION,
                                  .u.efi_runtime_call.function = XEN_EFI_get_time };
    struct privcmd_hypercall call = { __HYPERVISOR_platform_op, { (uintptr_t)&op } };
    const struct xenpf_efi_time *time = &op.u.efi_runtime_call.u.get_time.time;

    if (ioctl(open("/dev/xen/privcmd", O_RDWR), IOCTL_PRIVCMD_HYPERCALL, &call) ||
        op.u.efi_runtime_call.status)
        return 1;
    printf("%04d-%02d-%02dT%02d:%02d:%02dZ\n", time->year, time->month, time->day, time->hour,
           time->min, time->sec);
    return 0;
}
