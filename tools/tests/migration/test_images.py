"""A saved guest outlives its host, and moves between this hypervisor and others."""

from dataclasses import replace

import pytest

from bench.peers import debian_xen
from testbed import Config, Machine, host
from testbed.testing import Case
from tests.migration import image
from tests.migration.rig import BusyGuest, small_host

# The first version whose images every later one must restore.
EARLIER_COMMIT = "09a522757b1f82a1e34538b92466600c8f3c2ab1"
OURS = Config().hypervisor


def earlier_hypervisor():
    def build(folder):
        host.install(["git"])
        archive = folder / "source.tar"
        host.call("git", "-C", host.TOP, "archive", "-o", archive, EARLIER_COMMIT)
        host.call("tar", "-xf", archive, "-C", folder)
        host.call("make", "-C", folder, f"BUILD={folder}/build", "DEBUG=1")

    folder = host.cached(f"commit-{EARLIER_COMMIT}", "Building an earlier commit, once", build)
    return folder / "build/xenolith.gz"


@pytest.mark.migration
class Images(Case):
    @pytest.fixture(autouse=True)
    def shared_disks(self, case):
        disks = image.shared_disk(self.scratch / "image") + image.shared_disk(self.scratch / "data")
        self.config = replace(small_host(self.name), qemu_args=disks)

    def start_guest(self, machine):
        guest = BusyGuest(machine, vif=[], disk=["vdev=xvda,backendtype=phy,target=/dev/vdd"])
        guest.start()
        return guest

    def travel(self, first, *later):
        """The guest starts on the first hypervisor, and each later one restores it."""
        save = f"xl save guest {image.DEVICE} && sync {image.DEVICE}"
        with Machine(replace(self.config, hypervisor=first)) as machine:
            guest = self.start_guest(machine)
            machine.check(save)
        for number, hypervisor in enumerate(later, 1):
            config = replace(self.config, hypervisor=hypervisor, name=f"{self.name}-{number}")
            with Machine(config) as machine:
                machine.check(f"xl restore {image.DEVICE}")
                guest.arrive_at(machine)
                guest.require_intact()
                if number < len(later):
                    machine.check(save)

    def test_from_an_earlier_commit(self):
        self.travel(earlier_hypervisor(), OURS)

    def test_from_xen(self):
        self.travel(debian_xen(), OURS)

    def test_to_xen(self):
        self.travel(OURS, debian_xen())

    def test_xendomains_keeps_a_guest_across_a_reboot(self):
        with Machine(replace(self.config, reboots=True)) as machine:
            guest = self.start_guest(machine)
            machine.check("/etc/init.d/xendomains stop && [ -s /var/lib/xen/save/guest ]")
            machine.launch("mount -o remount,ro / || sync; reboot")
            machine.wait_for_dom0()
            assert machine.domains() == ["Domain-0"]
            machine.check("/etc/init.d/xendomains start")
            guest.require_intact()
