"""Two machines on one Ethernet, with ssh between them and a guest's disk on NBD."""

import shlex
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pytest

from testbed import MORE_PACKAGES, Config, Machine
from testbed.guest import DISK_MIB, DOM0_ADDRESS
from tests.migration.rig import BusyGuest, small_host

SECOND_ADDRESS = "10.0.0.3"
ADDRESSES = (DOM0_ADDRESS, SECOND_ADDRESS)

# Both machines have the same host key, which also serves as root's.
KEY = "/etc/ssh/ssh_host_ed25519_key"
SSH = f"""Host *
IdentityFile {KEY}
KexAlgorithms curve25519-sha256
"""
NBD = f"""[generic]
listenaddr = {DOM0_ADDRESS}
[disk]
exportname = /var/lib/xen/shared.img
"""
JOIN = f"""#!/bin/sh -e
modprobe virtio_net
busybox sh -ec "
    ip address flush dev xenbr0
    ip address add $1/24 dev xenbr0
    brctl addif xenbr0 eth0
    ip link set eth0 up
    mkdir -p /run/sshd
    cp {KEY}.pub /root/.ssh/authorized_keys
    sed 's/^/* /' {KEY}.pub >/root/.ssh/known_hosts"
/usr/sbin/sshd -f /dev/null -o ClientAliveInterval=10
"""
SHARE = f"""#!/bin/sh -e
modprobe nbd nbds_max=1
if [ "$1" = {DOM0_ADDRESS} ]; then
    truncate -s {DISK_MIB}M /var/lib/xen/shared.img
    nbd-server -C /testbed/nbd.conf
fi
nbd-client {DOM0_ADDRESS} /dev/nbd0 -name disk -nonetlink
"""
LINK_FILES = {"/testbed/join": JOIN, "/root/.ssh/config": SSH}
NBD_FILES = {"/testbed/share": SHARE, "/testbed/nbd.conf": NBD}
SHARED_DISK = "vdev=xvda,format=raw,backendtype=phy,target=/dev/nbd0"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def networked(config: Config, end: str, number: int) -> Config:
    network = ["-netdev", f"socket,id=link,{end}"]
    network += ["-device", f"virtio-net-pci,netdev=link,romfile=,mac=52:54:00:00:00:0{number}"]
    return replace(
        config, files={**LINK_FILES, **config.files}, qemu_args=[*network, *config.qemu_args]
    )


def with_nbd(config: Config) -> Config:
    return replace(config, packages=MORE_PACKAGES, files={**NBD_FILES, **config.files})


def run_script(machines: tuple[Machine, Machine], name: str) -> None:
    """On each machine in turn, with its address.  The script may leave daemons behind."""
    for machine, address in zip(machines, ADDRESSES):
        machine.check(f"/testbed/{name} {address} </dev/null >/run/log 2>&1 || ! cat /run/log")


@contextmanager
def joined(
    first: Config, second: Config, kind: type[Machine] = Machine
) -> Iterator[tuple[Machine, Machine]]:
    """Boots two machines, whose roots can then reach each other by ssh."""
    link = f"127.0.0.1:{free_port()}"
    with kind(networked(first, f"listen={link}", 1), wait=False) as one:
        one.serial.expect(r"\(XEN\)", first.timeout)  # it is listening by now
        with kind(networked(second, f"connect={link}", 2), wait=False) as other:
            one.wait_for_dom0()
            other.wait_for_dom0()
            for name in KEY, f"{KEY}.pub":  # each installed system has a key of its own
                other.check(f"printf %s {shlex.quote(one.check(f'cat {name}'))} >{name}")
            run_script((one, other), "join")
            yield one, other


class PairTest:
    """A busy guest starts on `first`, which also serves its disk and its connection."""

    first: Machine
    second: Machine
    guest: BusyGuest
    guest_class = BusyGuest
    guest_settings: dict[str, object] = {}

    @classmethod
    def configure(cls, first: Config, second: Config) -> tuple[Config, Config]:
        return first, second

    @pytest.fixture(scope="class", autouse=True)
    def booted_machines(self) -> Iterator[None]:
        cls = type(self)
        first, second = cls.configure(*(small_host(f"{cls.__name__}-{end}") for end in (1, 2)))

        with joined(with_nbd(first), with_nbd(second)) as (cls.first, cls.second):
            run_script((cls.first, cls.second), "share")
            cls.guest = cls.guest_class(cls.first, disk=[SHARED_DISK], **cls.guest_settings)
            cls.guest.start()
            yield

    @classmethod
    def address(cls, machine: Machine) -> str:
        return DOM0_ADDRESS if machine is cls.first else SECOND_ADDRESS

    def other_host(self) -> Machine:
        return self.second if self.guest.machine is self.first else self.first

    def assert_arrives(self) -> None:
        source = self.guest.machine
        self.guest.arrive_at(self.other_host())
        self.guest.require_intact()
        assert "guest" not in source.domains()

    def migrate(self) -> None:
        self.guest.machine.check(f"xl migrate guest {self.address(self.other_host())}")
        self.assert_arrives()
