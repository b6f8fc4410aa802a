"""The emulator's command line.  Every machine's is made here, and serial.py runs it."""

import functools
import gzip
import os
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path

from . import host, images, releases

SERIAL_ON_STDIO = ("-chardev", "stdio,id=serial,signal=off", "-serial", "chardev:serial")
MONITOR = ("-monitor", "unix:monitor,server=on,wait=off")


def program(name: str | Path | None = None) -> str:
    """The named QEMU, or else tlbcpu.  The path is absolute, since a machine runs in its folder."""
    if not name:
        return str(images.emulator())
    if not (path := shutil.which(name)):
        raise host.Failure(f"{name}: no such emulator")
    return os.path.abspath(path)


@functools.cache
def qemu_10() -> str:
    """Stock QEMU 10, for Config(qemu=).  Unlike Debian 12's own it has x2APIC without KVM."""
    host.install(["qemu-system-x86", "debian-archive-keyring"])
    release = releases.of_host()
    if release.number >= 13:
        return program("qemu-system-x86_64")
    fetch = host.HERE / "fetch-qemu"
    folder = host.cached(
        f"qemu-{release.codename}-backports-{host.digest(fetch)}",
        "Fetching QEMU 10 from Debian's backports, once",
        lambda partial: host.call(fetch, release.codename, partial),
    )
    return str(folder / "qemu-system-x86_64")


def options(
    *,
    cpu: str,
    cpus: int = 1,
    accelerator: str = "",
    board: str = "",
    memory: int = 0,
    reboots: bool = False,
    seed: int = 0,
    console: Sequence[str] = SERIAL_ON_STDIO,
    tlb_model: str = "",
) -> list[str]:
    """A machine with no display, no network and no disk.  What is not given is QEMU's choice.

    `memory` is in MiB, and `tlb_model` holds the options of tlbcpu's device.  Benchmark reports
    record these words, in this order.
    """

    def given(option: str, value: str | int) -> list[str]:
        return [option, str(value)] if value else []

    if os.environ.get("TAKE_TURNS", "").strip() == "1":
        accelerator = "tcg,thread=single"
    return [
        *given("-accel", accelerator),
        *given("-machine", board),
        *("-cpu", cpu, "-smp", str(cpus)),
        *given("-m", memory),
        *("-nodefaults", "-nic", "none", "-display", "none"),
        *([] if reboots else ["-no-reboot"]),
        *given("-seed", seed),
        *console,
        *given("-device", tlb_model and f"tlbcpu,{tlb_model}"),
    ]


def read_image(path: Path) -> bytes:
    """A hypervisor as QEMU's own loader wants it, which is not gzipped."""
    try:
        image = path.read_bytes()
        return gzip.decompress(image) if image.startswith(b"\x1f\x8b") else image
    except (OSError, EOFError, zlib.error) as error:
        raise host.Failure(f"cannot read the hypervisor {path}: {error}") from error


def multiboot(folder: Path, image: bytes, arguments: str, modules: Sequence[str]) -> list[str]:
    """Has QEMU's own loader boot the image.  A module is a file in the folder and its arguments."""
    (folder / "hypervisor").write_bytes(image)
    loading = ["-kernel", "hypervisor", "-append", arguments]
    if modules:
        loading += ["-initrd", ",".join(module.replace(",", ",,") for module in modules)]
    return loading
