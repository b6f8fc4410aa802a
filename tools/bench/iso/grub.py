"""GRUB's script, which boots the next system each time that the machine starts.

GRUB records the step before it boots it, so a system that crashes or hangs is not tried again.
"""

import shlex

# Frequency scaling and deep idle states are off everywhere, since Xenolith has neither.
HYPERVISOR_ARGS = "console=com1,vga com1=115200 dom0_mem=1024M dom0_max_vcpus=1-4 spec-ctrl=no"
XEN_ARGS = "cpufreq=none cpuidle=false"
LINUX_ARGS = (
    "console=tty0 quiet panic=10 nokaslr norandmaps mitigations=off transparent_hugepage=never "
    "cryptomgr.notests cpufreq.off=1 cpuidle.off=1"
)
NATIVE_ARGS = "console=ttyS0,115200 nr_cpus=4"
HYPERVISORS = {
    "xenolith": "/xenolith.gz placeholder {common} xpti=true pcid=true",
    "xen": f"/xen.gz placeholder {{common}} {XEN_ARGS} xpti=false",
    "xen-xpti": f"/xen.gz placeholder {{common}} {XEN_ARGS} xpti=true",
}
SYSTEMS = [*HYPERVISORS, "native"]

PREAMBLE = """\
function stop {{
    echo "bench: $1"
    while true; do sleep 3600; done
}}
function advance {{
    set step=$1
    if ! save_env --file /progress step; then
        stop "The medium is read-only. Write the image to a USB stick or a disk."
    fi
}}
if [ "$grub_platform" = efi ]; then
    insmod all_video
    set firmware_args="no-real-mode edd=off"
elif serial --speed=115200; then
    terminal_output --append serial
fi
if ! search --no-floppy --fs-uuid --set=root {uuid}; then
    stop "The medium is read-only or incomplete. Write the image to a USB stick or a disk."
fi
load_env --file /progress step
"""


def load(system: str, xen_args: str, settings: str) -> list[str]:
    """Any name but a hypervisor's boots Linux alone.  Process 1 finds the name in $system."""
    linux_args = f"{LINUX_ARGS} {settings} system={system}"
    if system not in HYPERVISORS:
        return [f"linux /vmlinuz {linux_args} {NATIVE_ARGS}", "initrd /initrd"]
    image = HYPERVISORS[system].format(common=HYPERVISOR_ARGS)
    return [
        f"multiboot2 {image} {shlex.join(xen_args.split())} $firmware_args",
        f"module2 /vmlinuz placeholder {linux_args} console=hvc0",
        "module2 --nounzip /initrd",
    ]


def script(uuid: str, systems: list[str], xen_args: str, settings: str) -> str:
    """A step that cannot be loaded falls through to the next."""
    lines = []
    for system, following in zip([*systems, "report"], [*systems[1:], "report", "report"]):
        body = [f"advance {following}", f'echo "bench: booting {system}"']
        body += [*load(system, xen_args, settings), "boot"]
        lines += [f'if [ "$step" = {system} ]; then', *(f"    {line}" for line in body), "fi"]
    return PREAMBLE.format(uuid=uuid) + "\n".join([*lines, 'stop "Cannot boot Linux."\n'])
