"""A machine that boots from a partitioned Debian disk, through the GRUB that is installed on it."""

import shutil
from pathlib import Path

from testbed import MORE_PACKAGES, Config, Machine, archives, boot, host, images, packages, releases
from testbed.config import QUICK_LINUX_ARGS, Files

FILES = Path(__file__).resolve().parent / "files"
ROOT_START_MIB = 64
PARTITIONS = f"""\
label: gpt
start=1MiB, size=1MiB, type="BIOS boot"
start=2MiB, size={ROOT_START_MIB - 2}MiB, type=uefi
start={ROOT_START_MIB}MiB, type=linux
"""
LINUX_ARGS = f"rw fsck.mode=skip init=/usr/sbin/testbed-unpack panic=-1 {QUICK_LINUX_ARGS}"
XEN_ARGS = "console=com1 com1=115200 dom0_mem=512M,max:512M xpti=true"
GRUB_SETTINGS = f"""\
GRUB_DISTRIBUTOR=Debian
GRUB_TIMEOUT=0
GRUB_TERMINAL=serial
GRUB_SERIAL_COMMAND="serial --speed=115200"
GRUB_CMDLINE_LINUX="console=ttyS0,115200 {LINUX_ARGS}"
GRUB_CMDLINE_LINUX_XEN_REPLACE="console=hvc0 {LINUX_ARGS}"
GRUB_CMDLINE_XEN="{XEN_ARGS}"
"""
SOURCES = ["Config.mk", "Makefile", "README.md", "docs", "tools", "xen"]
LATER_RELEASE = "99.0"
LATER_XEN = "4.22"
LATER_CONTROL = """\
Package: later-tools
Version: 1
Architecture: all
Maintainer: Xenolith maintainers <maintainers@xenolith.invalid>
Description: stands in for an upgrade of the distribution
"""


def settings(name: str, files: Files) -> Config:
    files = {"/testbed/init": FILES / "init", **files}
    return Config(name=name, cpus=1, timeout=900, packages=MORE_PACKAGES, files=files)


def hardware(config: Config, folder: Path, disk: Path, drive_options: str) -> list[str]:
    """The testbed's files are /dev/vda, and the disk is /dev/vdb."""
    (folder / "files.tar").write_bytes(archives.dom0_files(images.debian(config.packages), config))
    (folder / "disk.img").symlink_to(disk)
    return [
        *boot.hardware(config),
        *"-drive if=none,id=files,format=raw,readonly=on,file=files.tar".split(),
        *"-device virtio-blk-pci,drive=files -device VGA".split(),
        *f"-drive if=none,id=disk,format=raw,file=disk.img,{drive_options}".split(),
        *"-device virtio-blk-pci,drive=disk,bootindex=1".split(),
    ]


class Installer(Machine):
    """The emulator loads the kernel, since the disk has no boot loader yet."""

    def __init__(self, disk: Path) -> None:
        files: Files = {"/etc/default/grub": GRUB_SETTINGS, "/install-grub": FILES / "install-grub"}
        super().__init__(settings("install-grub", files))
        self.disk = disk

    def prepare(self, folder: Path) -> list[str]:
        debian = images.debian(self.config.packages)
        return [
            *hardware(self.config, folder, self.disk, "cache=unsafe"),
            *("-kernel", str(debian.vmlinuz), "-initrd", str(debian.initrd)),
            *("-append", f"root=LABEL=dom0 console=ttyS0 {LINUX_ARGS}"),
        ]


def installed_disk() -> Path:
    root = images.debian(MORE_PACKAGES).disk

    def install(folder: Path) -> None:
        disk, table = folder / "disk.img", folder / "partitions"
        table.write_text(PARTITIONS)
        host.install(["fdisk"])
        host.call("truncate", f"--reference={root}", f"--size=+{ROOT_START_MIB + 2}M", disk)
        host.call("sh", "-c", '/sbin/sfdisk "$0" <"$1"', disk, table)
        copy = f"bs=1M seek={ROOT_START_MIB} conv=sparse,notrunc".split()
        host.call("dd", f"if={root}", f"of={disk}", *copy)
        with Installer(disk) as machine:
            machine.check("/install-grub")

    name = f"grub-{host.digest(str(root), PARTITIONS, GRUB_SETTINGS, FILES / 'install-grub')}"
    return host.cached(name, "Installing GRUB on a Debian disk, once", install) / "disk.img"


def later_tools(folder: Path) -> Files:
    """/later-tools.deb, which puts an xl where Debian would put that of a later Xen."""
    tree, package = folder / "tree", folder / "later-tools.deb"
    for name, text in ("DEBIAN/control", LATER_CONTROL), (f"usr/lib/xen-{LATER_XEN}/bin/xl", ""):
        (tree / name).parent.mkdir(parents=True)
        (tree / name).write_text(text)
    host.call("chmod", "-R", "755", tree)
    host.call("dpkg-deb", "--root-owner-group", "--build", tree, package)
    return {f"/{package.name}": package}


def later_release(folder: Path) -> Files:
    """Our packages in /later, built from the same sources as version LATER_RELEASE."""
    folder.mkdir()
    host.call("cp", "-r", *(host.TOP / name for name in SOURCES), folder)
    with open(folder / "Config.mk", "a") as config:
        config.write(f"XENOLITH_VERSION := {LATER_RELEASE}\n")
    host.call("sed", "-i", f"1s/(.*)/({LATER_RELEASE})/", folder / "tools/package/debian/changelog")
    host.call("make", "-C", folder, f"BUILD={folder}/build", "deb")
    return {f"/later/{path.name}": path for path in folder.glob("build/*.deb")}


def repository(debian_packages: list[str], folder: Path) -> Files:
    """An apt source at /debs, which stands in for Debian's mirror, and our packages beside it."""
    folder.mkdir()
    packages.download(folder, *debian_packages, debian=releases.choose().number)
    host.call("sh", "-c", 'cd "$0" && dpkg-scanpackages . >Packages', folder)
    for package in host.BUILD.glob("xenolith*.deb"):
        shutil.copy(package, folder)
    files: Files = {f"/debs/{path.name}": path for path in folder.iterdir()}
    return {**files, "/etc/apt/sources.list": "deb [trusted=yes] file:/debs ./\n"}


class DebianHost(Machine):
    """Writes to the disk outlast a reboot, but not the machine."""

    def prepare(self, folder: Path) -> list[str]:
        command = hardware(self.config, folder, installed_disk(), "snapshot=on")
        return command + (boot.uefi_firmware(folder) if self.config.firmware == "uefi" else [])

    def reboot(self) -> None:
        self.launch("sync && reboot")
        self.serial.expect("Loading Linux", self.timeout)
        self.wait_for_dom0()
