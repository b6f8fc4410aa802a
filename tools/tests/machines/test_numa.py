"""Debian's tools on a host with four nodes, of which one has no memory and one no CPUs."""

import re

import pytest

from testbed import MORE_PACKAGES, Config, Guest
from testbed.numa import numa_options
from testbed.testing import MachineTest
from tests.boot.probing import BootTest

pytestmark = pytest.mark.long

GUEST_MIB = 96
VIRSH = "virsh -q -c xen:///system"
DOMAIN_XML = f"""<domain type="xen">
  <name>managed</name><memory unit="MiB">{GUEST_MIB}</memory><vcpu>1</vcpu>
  <os><type>linux</type><kernel>/boot/vmlinux</kernel></os>
</domain>"""


class TwoNodes(BootTest):
    def start(self, options):
        return self.started(options, cpus=2, extra=numa_options(([0], 128), ([1], 128))).log

    def test_dom0_is_sized_to_its_node(self):
        log = self.start("dom0_nodes=1")
        assert "Node 1 (proximity domain 1): 1 CPU" in log
        assert 64 < int(re.search(r"dom0 has (\d+) MiB and 1 vCPU;", log)[1]) < 128

    def test_numa_off_leaves_one_node(self):
        log = self.start("numa=off dom0_nodes=1")
        assert "Node 1" not in log and "proximity domain 1, which is not a node" in log
        assert int(re.search(r"dom0 has (\d+) MiB and 2 vCPUs", log)[1]) > 128


class FourNodes(MachineTest):
    config = Config(
        loader="qemu",
        cpus=3,
        memory=1024,
        scattered=False,  # the tests count each node's free memory
        packages=MORE_PACKAGES,
        timeout=1200,
        qemu_args=numa_options(([0], 576), ([1], 320), ([2], 0), ([], 128)),
        xen_args="dom0_nodes=0",
        files={"/managed.xml": DOMAIN_XML},
    )

    def nodes(self):
        """The size, the free MiB and the distances of each."""
        table = self.machine.check("xl info -n").partition("numa_info")[2]
        rows = re.findall(r"(?m)^ +\d+: +(\d+) +(\d+) +([\d,]+)$", table)
        return [(int(size), int(free), distances) for size, free, distances in rows]

    def guest(self, **settings):
        return Guest(self.machine, memory=GUEST_MIB, vcpus=1, disk=[], vif=[], **settings)

    def placed(self, **settings):
        """Builds a guest.  Gives the one node that pays for it, and its hard and soft affinity."""
        guest, before = self.guest(**settings), self.nodes()
        guest.write_config()
        self.machine.check(f"xl create -p {guest.config_file}")
        taken = [old[1] - new[1] for old, new in zip(before, self.nodes())]
        affinity = self.machine.check("xl vcpu-list guest").split()[-3:]
        guest.destroy()
        assert max(taken) >= GUEST_MIB and sum(taken) - max(taken) <= 1
        return taken.index(max(taken)), " ".join(affinity)

    def test_a_info_shows_the_topology_and_dom0_is_on_its_node(self):
        topology = self.machine.check("xl info -n").partition("numa_info")[0]
        assert re.findall(r"(?m)^ +\d+: +\d+ +\d+ +(\d+)$", topology) == ["0", "1", "2"]
        sizes, free, distances = zip(*self.nodes())
        assert sizes[1:3] == (320, 0) and free[0] < 64 and free[1] > 310
        assert distances == ("10,21,22,23", "21,10,23,24", "22,23,10,25", "23,24,25,10")
        assert self.machine.check("xl vcpu-list 0").split()[-3:] == ["0", "/", "0"]

    def test_b_automatic_placement_finds_the_node_with_room(self):
        assert self.placed() == (1, "all / 1")

    def test_c_soft_affinity_places_memory(self):
        assert self.placed(cpus_soft="node:1") == (1, "all / 1")

    def test_d_guest_runs_on_its_node_and_is_scrubbed_afterwards(self):
        free = self.nodes()[1][1]
        guest = self.guest(cpus="node:1").create()
        guest.check("true")
        assert self.machine.check("xl list -n guest").split()[-1] == "1"
        assert free - self.nodes()[1][1] >= GUEST_MIB
        guest.destroy()
        clean = "xl dmesg -c >/dev/null; xl debug-keys u; xl dmesg | grep -c ' 0 KiB to scrub'"
        self.machine.check(f'until [ "$({clean})" = 4 ]; do sleep 0.5; done')

    def test_e_libvirt_sees_the_nodes_and_places_a_guest(self):
        cells = self.machine.check(f"libvirtd -d >/run/log 2>&1; {VIRSH} freecell --all")
        before = [free for _, free, _ in self.nodes()]
        seen = [int(kib) >> 10 for kib in re.findall(r"(?m)^ *\d+: +(\d+) KiB", cells)]
        assert seen[1] == pytest.approx(before[1], abs=1)
        self.machine.check(f"{VIRSH} create --paused /managed.xml")
        taken = [old - free for old, (_, free, _) in zip(before, self.nodes())]
        self.machine.check(f"{VIRSH} destroy managed")
        assert taken[1] >= GUEST_MIB and sum(taken) - taken[1] <= 1

    def test_f_numa_split_makes_a_pool_of_each_node_with_cpus(self):
        self.machine.check("xl cpupool-numa-split")
        pools = re.findall(r"(?m)^(Pool\S+) +(\S+)$", self.machine.check("xl cpupool-list -c"))
        assert pools == [(f"Pool-node{node}", str(node)) for node in range(3)]
        assert self.placed(pool="Pool-node1")[0] == 1
