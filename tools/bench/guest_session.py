"""One boot for `make bench-guests`: stock xl creates the Linux guests that run every load."""

from pathlib import Path
from typing import Any

from testbed import Guest, Machine, host
from testbed.guest import DOM0_ADDRESS, LINUX_ARGS
from tlbcpu.benchmark.workloads import guest_root

from . import meter
from .dom0 import WORKLOADS, System

CPUS = 4
GUEST_MIB = 512
SOURCE = Path(__file__).with_name("traffic") / "traffic.c"
PROGRAM = "/bin/traffic"
# As tlbcpu/bench gives them, so that the workloads do the same here as in dom0.
STEADY_LINUX = "nokaslr norandmaps mitigations=off transparent_hugepage=never"
GUEST_ARGS = f"{LINUX_ARGS} {STEADY_LINUX} NAME=guest ADDRESS=10.0.0.2"

# Linux keeps a disk's grants mapped if both ends agree.  xvda's are kept, and xvdb's are not.
PERSISTENT_GRANTS = "/sys/module/xen_blkback/parameters/feature_persistent"

# A name, a verb of traffic.c, the number of operations, their KiB, and the target.
TRANSFERS = [
    ("disk-write-1M", "write", 100, 1024, "/dev/xvda"),
    ("disk-read-1M", "read", 100, 1024, "/dev/xvda"),
    ("unmapped-write-1M", "write", 100, 1024, "/dev/xvdb"),
    ("unmapped-read-1M", "read", 100, 1024, "/dev/xvdb"),
    ("unmapped-write-4K", "write", 200, 4, "/dev/xvdb"),
    ("unmapped-read-4K", "read", 200, 4, "/dev/xvdb"),
    ("net-send-1M", "send", 100, 1024, DOM0_ADDRESS),
    ("net-receive-1M", "receive", 100, 1024, DOM0_ADDRESS),
    ("net-echo-1K", "echo", 200, 1, DOM0_ADDRESS),
]
SHOOTDOWNS = [("munmap-4K", "munmap", 500, 4, ""), ("munmap-64K", "munmap", 500, 64, "")]
APART = "apart/"  # before the name of a load that ran on several CPUs


def compiled(source: Path, folder: Path) -> Path:
    program = folder / source.stem
    host.call("gcc", "-O2", "-Wall", "-Wextra", "-static", "-pthread", "-o", program, source)
    return program


def marked(name: str, command: str) -> str:
    return f"traffic mark 'begin {name}' && {command} && traffic mark 'end {name} 1'"


def disk(name: str) -> str:
    """Its file is in dom0's memory, so that no emulated device takes part."""
    return f"vdev={name},format=raw,backendtype=phy,script=block-quick,target=/run/{name}"


def new_guest(machine: Machine, **settings: Any) -> Guest:
    """The emulated TSC is not called invariant, so by default Xen would trap each read of it."""
    return Guest(machine, memory=GUEST_MIB, tsc_mode="native", **settings)


def require_scrubbed(machine: Machine) -> None:
    log = machine.check("xl dmesg -c >/dev/null; xl debug-keys Hu; xl dmesg")
    meter.require_scrubbed(machine, log)


def create(machine: Machine) -> Guest:
    """The first creation fills dom0's caches.  `boot` ends in the guest's first process."""
    arguments = f"{GUEST_ARGS} rdinit=/first"
    guest = new_guest(machine, vcpus=1, cpus="0", extra=arguments, disk=[disk("xvda")])
    guest.write_config()
    start = f"xl create -p {guest.config_file}"
    machine.check(f"truncate -s 8M /run/xvda /run/xvdb && {start} && xl destroy guest && sleep 1")
    require_scrubbed(machine)
    machine.check(marked("create", start))
    machine.check("traffic mark 'begin boot' && xl unpause guest")
    meter.await_label(machine, "end boot 1")
    guest.wait_for_boot()
    return guest


def run_loads(guest: Guest, loads: list[tuple[str, str, int, int, str]], prefix: str = "") -> None:
    for name, verb, count, kib, target in loads:
        guest.check(f"traffic {verb} {prefix}{name} {count} {kib} {target}")


def run_workloads(machine: Machine, guest: Guest, turn: int = 1) -> None:
    root, names = f"/work{turn}", " ".join(WORKLOADS)
    guest.check(f"mkdir {root} && cd {root} && cpio -id </work.cpio && echo {names} >workloads")
    guest.check(f"chroot {root} /init >/dev/null 2>&1 &")
    meter.await_label(machine, "done", turn)


def destroy(machine: Machine) -> None:
    """The pause is for work that a hypervisor puts off, such as zeroing the guest's memory."""
    machine.check(marked("destroy", "xl destroy guest && sleep 1"))
    require_scrubbed(machine)
    if machine.domains() != ["Domain-0"]:
        raise machine.serial.failure("the guest is not gone")


def session(machine: Machine) -> None:
    machine.check("traffic serve >/dev/null 2>&1 &")
    guest = create(machine)
    machine.check(f"echo N >{PERSISTENT_GRANTS} && xl block-attach guest {disk('xvdb')}")
    guest.check("until [ -e /dev/xvdb ]; do sleep 0.1; done")
    run_loads(guest, TRANSFERS)
    run_workloads(machine, guest)

    machine.check("xl vcpu-pin guest 0 1")
    run_loads(guest, TRANSFERS, APART)
    destroy(machine)

    pinning = [str(cpu) for cpu in range(CPUS)]
    guest = new_guest(machine, vcpus=CPUS, cpus=pinning, extra=GUEST_ARGS, disk=[], vif=[])
    run_loads(guest.create(), SHOOTDOWNS, APART)


def session_without_loads(machine: Machine) -> None:
    create(machine)
    destroy(machine)


def measure(system: System, loads: bool = True) -> meter.Run:
    work = guest_root()

    def boot(folder: Path) -> None:
        program = compiled(SOURCE, folder)
        first = f"#!/bin/busybox sh\n{PROGRAM} mark 'end boot 1'\nexec /init\n"
        config = meter.machine(
            system,
            "bench-guests",
            "dom0_mem=512M,max:512M dom0_max_vcpus=1 dom0_vcpus_pin",
            folder,
            cpus=CPUS,
            memory=768 + GUEST_MIB,
            timeout=1800,
            linux_args=STEADY_LINUX,
            files={"/usr/local/bin/traffic": program},
            guest_files={PROGRAM: program, "/work.cpio": work, "/first": first},
        )
        with Machine(config) as machine:
            (session if loads else session_without_loads)(machine)

    inputs: list[str | Path] = [Path(__file__), SOURCE, work.name, GUEST_ARGS]
    return meter.measure(system, "a Linux guest" if loads else "a Linux guest's life", inputs, boot)
