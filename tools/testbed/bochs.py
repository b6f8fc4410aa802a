"""Bochs, whose CPUs were written apart from QEMU's, and have PCIDs, AVX-512 and real CPUID tables.

Its command behaves as QEMU's does: the serial line is standard input and output, and a reset or a
power-off ends it.  So serial.py runs both.
"""

import functools
import shutil
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from . import archives, boot, emulator, host, images, packages, releases
from .config import Config
from .machine import Machine

PACKAGES = ["bochs", "bochs-term", "bochsbios", "vgabios"]
# Time is counted in instructions, so a run does not depend on the host's load.  A slow clock makes
# each wait cheap, such as that for the UART.
INSTRUCTIONS_PER_SECOND = 50_000_000
SETTINGS = """\
memory: guest={memory}, host={memory}
romimage: file={root}/usr/share/bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file={root}/usr/share/vgabios/vgabios.bin
cpu: model={model}, count={cpus}, ips={ips}, reset_on_triple_fault=0
clock: sync=none, time0=utc
ata1: enabled=1
ata1-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=term, dev=com1
vga: extension=none
display_library: term
speaker: enabled=0
sound: driver=dummy
log: bochs.log
panic: action=fatal
"""
CD_MODULES = "normal multiboot2 gzio serial terminal boot halt"


@functools.cache
def root() -> Path:
    """Where Bochs 3 is, as Debian 13 has it.  Debian 12's Bochs 2.7 gets XSAVEC wrong."""
    if releases.of_host().number >= 13:
        host.install(PACKAGES)
        return Path("/")

    def unpack(folder: Path) -> None:
        with host.scratch() as downloads:
            (downloads / "partial").mkdir()
            host.call(
                *("apt-get", *packages.apt_options(13), f"-oDir::Cache::archives={downloads}"),
                *("-oDebug::NoLocking=true", "install", "--download-only", "--yes"),
                *("--no-install-recommends", *PACKAGES),
            )
            for package in downloads.glob("*.deb"):
                if package.name.startswith(("lib", "zlib", *PACKAGES)):
                    host.call("dpkg-deb", "--extract", package, folder)

    return host.cached("bochs-trixie", "Fetching Debian 13's Bochs and its libraries, once", unpack)


def write_cd(folder: Path, image: bytes, xen_args: str, modules: list[list[str]]) -> None:
    host.install(["grub-common", "grub-pc-bin", "xorriso"])
    tree = folder / "cd"
    (tree / "boot/grub").mkdir(parents=True)
    (tree / "hypervisor").write_bytes(image)
    for name, *_ in modules:
        shutil.copyfile(folder / name, tree / name)
    (tree / "boot/grub/grub.cfg").write_text(boot.grub_script(Config(), xen_args.split(), modules))
    host.call(
        *("grub-mkrescue", "-d", "/usr/lib/grub/i386-pc", "--fonts=", "--locales=", "--themes="),
        *(f"--install-modules={CD_MODULES}", "-o", folder / "boot.iso", tree),
    )


def command(
    folder: Path,
    image: bytes,
    xen_args: str,
    modules: list[list[str]],
    *,
    model: str,
    cpus: int,
    memory: int,
    disks: Sequence[str] = (),
) -> list[str]:
    """Has GRUB boot the image from a CD.  A module is a file in the folder and its arguments.

    `model` is one of `bochs --help cpu`.  Writes never reach the disks, of which there can be two.
    """
    write_cd(folder, image, xen_args, modules)
    settings = SETTINGS.format(
        root=root(), model=model, cpus=cpus, memory=memory, ips=INSTRUCTIONS_PER_SECOND
    )
    for place, disk in zip(("master", "slave"), disks):
        settings += f"ata0-{place}: type=disk, mode=volatile, path={disk}\n"
    (folder / "bochsrc").write_text(settings)
    return [sys.executable, str(host.HERE / "run-bochs"), str(root())]


class BochsMachine(Machine):
    """Debian on Bochs.  The configuration's `cpu` names the model; QEMU's options are unused."""

    def prepare(self, folder: Path) -> list[str]:
        config = self.config
        debian = images.debian(config.packages, config.debian)
        # Bochs wants whole cylinders, of 16 heads and 63 sectors.
        files = archives.dom0_files(debian, config)
        (folder / "files.tar").write_bytes(files + bytes(-len(files) % (16 * 63 * 512)))
        (folder / "root.img").symlink_to(debian.disk)

        # The disks are IDE, but dom0 looks for its files in /dev/vda.
        start = (archives.FILES / "initrd-init").read_text()
        start = start.replace("mount -o move", "ln -s sdb /dev/vda\nmount -o move")
        drivers = ["ata_piix", "sd_mod", "crc32c_generic", "ext4"]
        initrd = folder / "ide-initrd"
        initrd.write_bytes(archives.initrd(debian, "initrd-init", drivers, {"/init": start}))

        config = replace(config, modules=[debian.vmlinux, initrd])
        modules = boot.stage_modules(config, debian, folder)
        xen_args = f"{config.base_xen_args} {releases.choose(config.debian).xen_args}"
        return command(
            folder,
            emulator.read_image(config.hypervisor),
            f"{xen_args} {config.xen_args}",
            modules,
            model=config.cpu,
            cpus=config.cpus,
            memory=config.memory,
            disks=["root.img", "files.tar"],
        )
