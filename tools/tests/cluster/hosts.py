"""Two hosts of a cluster: names, disks that both see, and one isolation.conf."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Self

import pytest

from testbed import Config, Machine, host, packages
from tests.migration.pair import ADDRESSES, joined, run_script
from tests.migration.rig import BusyGuest, last_round, small_host

# Both engines share one system, since each set of packages costs an installation.
PACKAGES = (
    *("ganeti", "ganeti-os-noop"),
    *("pacemaker", "pacemaker-cli-utils", "resource-agents", "sbd"),
)
FIRST, SECOND, CLUSTER = "first.cluster.test", "second.cluster.test", "master.cluster.test"
HOSTS = f"""127.0.0.1 localhost
{ADDRESSES[0]} {FIRST}
{ADDRESSES[1]} {SECOND}
10.0.0.4 {CLUSTER}
"""

# Both emulators open the same files, as two servers would see the disks of one SAN.
GUEST_DISK, FENCING_DISK = "/dev/disk/by-id/guest", "/dev/disk/by-id/fencing"
DISK_BYTES = 1 << 30  # the least that Ganeti's default policy allows
MARK_SECTOR = 2048  # beyond the page that churn.c writes

# The file asks for the opposite of both boot options.
XEN_ARGS = "dom0_mem=768M,max:768M xpti=false pcid=true"
ISOLATION = "name:gue* xpti=on pcid=off\n"

FAKETIME = "usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1"
IDLE_CLOCK_RATE = 0.25
# With a counted clock, an idle QEMU can sleep on past its timers until something from outside wakes
# it, and a host whose peer is dead has nothing else.  So it keeps trying a missing socket.
ALARM_CLOCK = ("-chardev", "socket,id=alarm,path=absent,reconnect=1")

# What udev and systemd would do.
SET_UP = f"""#!/bin/sh -e
busybox sh -ec "
    hostname $(sed -n "s/^$1 //p" /etc/hosts)
    mount -t tmpfs shm /dev/shm
    mkdir -p /dev/disk/by-id
    ln -s /dev/vdc {GUEST_DISK}
    ln -s /dev/vdd {FENCING_DISK}"
xenolithctl apply
xenolithctl watch &
"""
FILES = {"/testbed/set-up": SET_UP, "/etc/hosts": HOSTS, "/etc/xenolith/isolation.conf": ISOLATION}


class SlowClockMachine(Machine):
    """Both engines have fixed time-outs of a few seconds, which an emulator on a busy host misses.

    While this machine works, its clock follows its instruction count.  While it idles, perhaps
    waiting for the other one, its clock follows the host's, which libfaketime slows down.
    """

    def prepare(self, folder: Path) -> list[str]:
        library = packages.unpacked("libfaketime") / FAKETIME
        slowly = ["env", f"LD_PRELOAD={library}", f"FAKETIME=+0 x{IDLE_CLOCK_RATE}"]
        return [*slowly, *super().prepare(folder), "-icount", "shift=1", *ALARM_CLOCK]


def shared_disks(folder: Path) -> list[str]:
    options = []
    for name in ("guest", "fencing"):
        with open(folder / name, "wb") as disk:
            disk.truncate(DISK_BYTES)
        options += ["-drive", f"if=none,id={name},format=raw,file.locking=off,file={folder / name}"]
        options += ["-device", f"virtio-blk-pci,drive={name}"]
    return options


def cluster_host(name: str, disks: list[str]) -> Config:
    return replace(
        small_host(name),
        timeout=1800,
        debian=12,
        packages=PACKAGES,
        memory=1280,
        xen_args=XEN_ARGS,
        # Programs share the emulator's translated code only at equal addresses.
        linux_args="loglevel=5 norandmaps",
        files=FILES,
        qemu_args=disks,
    )


class ManagedGuest(BusyGuest):
    def create(self) -> Self:
        """The cluster has made the domain."""
        self.wait_for_boot()
        return self


class ClusterTest:
    """The tests of a class are the steps of one story, in the order of their names."""

    first: Machine
    second: Machine
    guest: ManagedGuest

    @classmethod
    def configure(cls, config: Config) -> Config:
        return config

    @pytest.fixture(scope="class", autouse=True)
    def booted_machines(self) -> Iterator[None]:
        cls = type(self)
        with host.scratch() as folder:
            disks = shared_disks(folder)
            first, second = (
                cls.configure(cluster_host(f"{cls.__name__}-{end}", disks)) for end in (1, 2)
            )
            with joined(first, second, SlowClockMachine) as (cls.first, cls.second):
                run_script((cls.first, cls.second), "set-up")
                cls.guest = ManagedGuest(
                    cls.first, vcpus=1, disk=[f"vdev=xvda,format=raw,target={GUEST_DISK}"]
                )
                yield

    def assert_isolated_by_name(self) -> None:
        domains = json.loads(self.guest.machine.check("xenolithctl --json status"))["domains"]
        states = [(domain["name"], domain["xpti"], domain["pcid"]) for domain in domains]
        assert states == [("Domain-0", False, True), ("guest", True, False)]

    def start_work(self) -> None:
        self.guest.start()
        self.assert_isolated_by_name()

    def assert_moved_live_to_second(self) -> None:
        assert self.first.domains() == ["Domain-0"]
        sent_while_stopped, pages = last_round(self.first)
        assert sent_while_stopped < pages / 4
        self.guest.arrive_at(self.second)
        self.guest.require_intact()
        self.assert_isolated_by_name()

    def mark_disk(self) -> None:
        self.guest.check(f"echo {SECOND} | dd of=/dev/xvda seek={MARK_SECTOR} conv=sync,fsync")

    def assert_restarted_on_first(self) -> None:
        """It has booted afresh, and its disk has what it wrote on the other host."""
        self.guest.arrive_at(self.first)
        self.guest.wait_for_boot()
        self.guest.check("[ ! -e /rounds ]")
        mark = self.guest.check(f"dd if=/dev/xvda skip={MARK_SECTOR} count=1 status=none | head -1")
        assert mark == f"{SECOND}\n"
        self.assert_isolated_by_name()
