"""GRUB's menu.  One entry checks the machine, and one boots the next system to be measured.

GRUB records the step before it boots it, so a system that crashes or hangs is not tried again.
"""

import shlex

# Each system keeps its defaults for frequency scaling and idle states.
HYPERVISOR_ARGS = "console=com1,vga com1=115200 dom0_mem=1024M dom0_max_vcpus=1-4 spec-ctrl=no"
LINUX_ARGS = (
    "console=tty0 quiet panic=10 nokaslr norandmaps mitigations=off transparent_hugepage=never "
    "cryptomgr.notests"
)
NATIVE_ARGS = "console=ttyS0,115200 nr_cpus=4"
HYPERVISORS = {
    "xenolith": "/xenolith.gz placeholder {common} xpti=true pcid=true",
    "xen": "/xen.gz placeholder {common} xpti=false",
    "xen-xpti": "/xen.gz placeholder {common} xpti=true",
}
SYSTEMS = [*HYPERVISORS, "native"]

# The check keeps every default that an administrator would get.  A panic stays on the screen.
CHECK_ARGS = "console=com1,vga com1=115200 dom0_mem=512M,max:512M dom0_max_vcpus=1-4 noreboot"
CHECK_LINUX_ARGS = "console=tty0 console=hvc0 quiet consoleblank=0 cryptomgr.notests"
MENU_SECONDS = 5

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
    terminal_input --append serial
    terminal_output --append serial
fi
set timeout={seconds}
set default={default}
"""
FIND_PROGRESS = """\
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


def entry(title: str, lines: list[str]) -> str:
    return "\n".join([f'menuentry "{title}" {{', *(f"    {line}" for line in lines), "}\n"])


def check_entry(xen_args: str, pv_filter: str) -> str:
    """Its files are outside the partition, so that it works from a DVD or a virtual CD too."""
    arguments = f"{CHECK_ARGS} {shlex.join(xen_args.split())} $firmware_args"
    return entry(
        "Check this machine",
        [
            f"multiboot2 /check/xenolith.gz placeholder {arguments}",
            f"module2 /check/vmlinuz placeholder {CHECK_LINUX_ARGS} pv_filter={pv_filter}",
            "module2 --nounzip /check/initrd",
        ],
    )


def measure_entry(uuid: str, systems: list[str], xen_args: str, settings: str) -> str:
    """A step that cannot be loaded falls through to the next."""
    lines = FIND_PROGRESS.format(uuid=uuid).splitlines()
    for system, following in zip([*systems, "report"], [*systems[1:], "report", "report"]):
        body = [f"advance {following}", f'echo "bench: booting {system}"']
        body += [*load(system, xen_args, settings), "boot"]
        lines += [f'if [ "$step" = {system} ]; then', *(f"    {line}" for line in body), "fi"]
    return entry("Measure this machine", [*lines, 'stop "Cannot boot Linux."'])


def script(entries: list[str]) -> str:
    """Unless a key is pressed the last entry boots, since a measurement restarts unattended."""
    return PREAMBLE.format(seconds=MENU_SECONDS, default=len(entries) - 1) + "".join(entries)
