"""Everything that can be chosen about a machine.  The defaults are those of `make run`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from . import host

# Absolute names in the emulated system, and their contents.  All become executable.
Files = Mapping[str, Path | bytes | str]

# Leaves out work that takes an emulated CPU long and that never involves the hypervisor.
QUICK_LINUX_ARGS = "cryptomgr.notests init_on_alloc=0 audit=0"


def default_hypervisor() -> Path:
    return Path(os.environ.get("HYPERVISOR") or host.BUILD / "xenolith.gz")


@dataclass(frozen=True)
class Config:
    name: str = "machine"  # the serial log is BUILD/logs/NAME.log
    timeout: float = 600  # seconds for the boot, and by default for each command
    echo: bool = False  # copy the serial line to standard error

    # The emulator.
    qemu: str | None = None  # None is tlbcpu, which the next three fields are for
    tlb_mode: Literal["sized", "sticky"] = "sticky"
    tlb_defect: Literal["none", "invpcid", "invlpg", "cr3"] = "none"
    tlb_log: Path | None = None
    qemu_args: Sequence[str] = ()  # further devices and options; they come last

    # The hardware.
    board: str = "pc"  # or q35, with any of QEMU's -machine options
    cpu: str = "Haswell-noTSX,-x2apic,-tsc-deadline,-erms"  # emulated ERMS copies byte by byte
    cpu_flags: Sequence[str] = ()  # such as "invpcid=off"
    cpus: int = 2
    memory: int = 1024  # MiB
    disk_bus: Literal["virtio", "ahci", "nvme"] = "virtio"  # of dom0's root
    reboots: bool = False  # otherwise a reset ends the emulator

    # The boot.
    firmware: Literal["bios", "uefi"] = "bios"
    loader: Literal["multiboot2", "multiboot", "qemu"] = "multiboot2"  # by GRUB, or -kernel
    hypervisor: Path = field(default_factory=default_hypervisor)
    base_xen_args: str = "console=com1 com1=115200 dom0_mem=512M,max:512M xpti=true pcid=true"
    xen_args: str = ""  # follows base_xen_args, and so overrides it
    kernel: Literal["vmlinuz", "vmlinux"] | Path = "vmlinux"  # Debian's, as shipped or unpacked
    base_linux_args: str = f"console=hvc0 earlyprintk=xen panic=-1 {QUICK_LINUX_ARGS}"
    linux_args: str = ""
    modules: Sequence[Path] | None = None  # replaces the kernel and the initrd

    # dom0 and its guests.
    systemd: bool = False  # Debian's own initrd and systemd, in place of two short scripts
    packages: tuple[str, ...] = ()  # more for dom0; each new set takes minutes to install
    files: Files = field(default_factory=dict)
    guest_files: Files = field(default_factory=dict)
    guest_modules: Sequence[str] = ()  # of Debian's kernel, loaded when a guest boots
