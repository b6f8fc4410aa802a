"""Boots the workloads once.  `options` are those of the command line of `bench`."""

import argparse
import json
import re
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path

from testbed import emulator, host
from testbed.serial import Serial

from . import workloads
from .records import Json

CPU = "Haswell-noTSX,-x2apic,-tsc-deadline,-rdrand,-hypervisor"
HYPERVISOR_ARGS = "console=com1 com1=115200 dom0_mem=512M"
KERNEL_ARGS = (
    "console=ttyS0 console=hvc0 quiet panic=-1 nokaslr norandmaps mitigations=off "
    "transparent_hugepage=never cryptomgr.notests"
)
CRASH = re.compile(r"Kernel panic.*|Panic on CPU.*|Hardware Dom0 (crashed|halted).*")
# The clock is the instruction count, so that a run repeats exactly.
COUNTED_TIME = ["-icount", "shift=0,sleep=off", "-rtc", "base=2020-01-01,clock=vm"]
POLL_SECONDS = 0.25


def stage_boot(options: argparse.Namespace, kernel: Path, folder: Path) -> list[str]:
    """Put the boot files in `folder`, and return the QEMU options that load them."""
    (folder / "kernel").symlink_to(kernel.resolve())
    with open(shutil.copy(workloads.guest_root(), folder / "root"), "ab") as root:
        root.write(workloads.archive({"/workloads": "\n".join(options.workloads).encode()}))
    if options.native:
        arguments = f"{KERNEL_ARGS} pti={options.pti}"
        return ["-m", "512", "-kernel", "kernel", "-append", arguments, "-initrd", "root"]

    image = emulator.read_image(options.image)
    undefended = [] if options.default_spec_ctrl else ["spec-ctrl=no"]
    arguments = " ".join([HYPERVISOR_ARGS, *undefended, *options.args])
    modules = [f"kernel {KERNEL_ARGS} pti=off", "root"]
    return ["-m", "1024", *emulator.multiboot(folder, image, arguments, modules)]


def machine_options(options: argparse.Namespace) -> list[str]:
    """They leave out the memory, so that they are the same with and without a hypervisor."""
    profile = ",profile=on" if options.profile else ""
    hardware = emulator.options(
        accelerator="tcg",
        cpu=",".join([CPU, *options.cpu_flag]),
        cpus=options.cpus,
        seed=1,
        console=["-serial", "file:console"],
        tlb_model=f"mode={options.mode},defect={options.defect},log=probes{profile}",
    )
    return hardware if options.real_time else hardware + COUNTED_TIME


def contents(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def await_outcome(serial: Serial, probes: Path, timeout: float) -> str:
    """Wait until the guest is done or broken.  Returns "done" or the reason."""
    for _ in serial.watch(timeout, POLL_SECONDS):
        if verdict := re.search(rb'"label":"(done|fail [^"]*)".*\n', contents(probes)):
            return verdict[1].decode()
        if crash := CRASH.search(serial.text):
            time.sleep(1)  # for the rest of the message
            return crash[0].strip()
    if serial.running:
        return f"no result after {timeout:g} s"
    return f"the machine stopped (QEMU's status: {serial.status})"


def boot(options: argparse.Namespace, kernel: Path) -> tuple[str, list[Json], str]:
    """Run the guest once.  Returns the outcome, the probe records and the console."""
    program = emulator.program(options.qemu and options.qemu.resolve())
    with host.scratch() as folder:
        command = [program, *machine_options(options), *stage_boot(options, kernel, folder)]
        with closing(Serial(command, folder, folder / "console")) as serial:
            outcome = await_outcome(serial, folder / "probes", options.timeout)
        sys.stderr.write(serial.errors)
        records = [json.loads(line) for line in contents(folder / "probes").split(b"\n")[:-1]]
        return outcome, records, contents(folder / "console").decode(errors="replace")
