"""Debian on stock QEMU 10, on boards like a server's.  Each boot has many features at once."""

import pytest

from testbed import Config, Guest, emulator
from testbed.testing import MachineTest

pytestmark = pytest.mark.long

# Each socket has its node, and the second has a PCI root of its own with a disk behind a port.
BOARD = """
    -smp 2,sockets=2,cores=1,threads=1
    -object memory-backend-ram,id=first,size=512M -numa node,nodeid=0,cpus=0,memdev=first
    -object memory-backend-ram,id=second,size=512M -numa node,nodeid=1,cpus=1,memdev=second
    -device pxb-pcie,id=second-root,bus_nr=128,numa_node=1,bus=pcie.0
    -device pcie-root-port,id=slot-1,bus=second-root,chassis=1
    -blockdev null-co,node-name=far,size=16777216,read-zeroes=on
    -device nvme,drive=far,serial=far,bus=slot-1
"""


class _Server(MachineTest):
    iommu: str
    table: str
    cpu: str

    @classmethod
    def configure(cls):
        return Config(
            qemu=emulator.qemu_10(),
            board="q35",
            cpu=cls.cpu,
            loader="qemu",
            qemu_args=["-device", cls.iommu, *BOARD.split()],
            linux_args="nosoftlockup",  # on a busy host, its 20 seconds can pass in one mapping
            timeout=900,
        )

    def test_both_sockets_and_the_iommu_are_there(self):
        assert self.machine.info()["nr_cpus"] == "2"
        topology = self.machine.check("xl info -n").partition("cpu_topology")[2]
        rows = [line.split() for line in topology.partition("numa_info")[0].splitlines()]
        assert [row[2] for row in rows if row[:1] in (["0:"], ["1:"])] == ["0", "1"]
        assert self.table in self.machine.check("xl dmesg")

    def test_disk_behind_the_second_root_interrupts_by_msi_x(self):
        self.machine.check("modprobe nvme && until [ -e /dev/nvme0n1 ]; do sleep 1; done")
        assert "/pci0000:80/" in self.machine.check("readlink -f /sys/class/nvme/nvme0")
        read = "dd if=/dev/nvme0n1 iflag=direct bs=64k count=16"
        self.machine.check(f"{read} | cmp -n 1M - /dev/zero")
        queues = self.machine.check("grep 'msi-x.*nvme0q[1-9]' /proc/interrupts").splitlines()
        assert sum(int(count) for line in queues for count in line.split()[1:3]) >= 16

    def test_guest_uses_its_disk_and_network(self):
        guest = Guest(self.machine).create()
        guest.check("echo written >/dev/xvda && sync && ping -c 1 -W 60 10.0.0.1")
        assert self.machine.check(f"head -n 1 {guest.disk}") == "written\n"
        self.assert_clean_log(guest)

    def test_log_is_clean_and_the_power_goes_off(self):
        self.assert_clean_log(self.machine)
        self.machine.power_off()


class IntelServer(_Server):
    iommu = "intel-iommu,intremap=on"
    table = "VT-d"
    cpu = "max,vendor=GenuineIntel,-erms,-fsrm"  # emulated, these two copy byte by byte


class AmdServer(_Server):
    iommu = "amd-iommu,intremap=on"
    table = "AMD-Vi"
    cpu = "max"
