"""Debian's Ganeti runs a guest on two hosts, with xen-pvm and xl."""

import re
import shlex

import pytest

from tests.cluster.hosts import CLUSTER, FIRST, GUEST_DISK, SECOND, ClusterTest
from tests.migration.rig import GUEST_MIB, GUEST_WEIGHT

pytestmark = pytest.mark.long


def parameters(**values):
    """Ganeti's form for a list of settings."""
    pairs = (f"{name}={value}".replace(",", r"\,") for name, value in values.items())
    return shlex.quote(",".join(pairs))


class Ganeti(ClusterTest):
    def on_master(self, command):
        """The clocks drift apart, and Ganeti minds that, so first do the work of NTP."""
        machines = (self.first, self.second)
        latest = max(int(machine.check("date +%s")) for machine in machines)
        for machine in machines:
            machine.check(f"date -s @{latest + 1}")
        return self.first.check(command)

    def test_1_cluster_is_created(self):
        settings = self.guest.settings
        hypervisor = parameters(
            xen_cmd="xl",
            kernel_path=settings["kernel"],
            initrd_path=settings["ramdisk"],
            kernel_args=settings["extra"],
            blockdev_prefix="xvd",
            cpu_weight=GUEST_WEIGHT,
        )
        self.on_master(
            f"gnt-cluster init --enabled-hypervisors=xen-pvm -H xen-pvm:{hypervisor} "
            "--enabled-disk-templates=blockdev --master-netdev=xenbr0 -N link=xenbr0 "
            f"--no-ssh-init --no-etc-hosts {CLUSTER}"
        )

    def test_2_node_is_added_and_both_report_their_resources(self):
        self.on_master(f"gnt-node add --no-ssh-key-check {SECOND}")
        listing = self.on_master("gnt-node list --no-headers --units=m -o name,mtotal,mnode,ctotal")
        total = self.first.info()["total_memory"]
        assert listing.split() == [FIRST, total, "768", "1", SECOND, total, "768", "1"]

    def test_3_instance_is_added(self):
        self.on_master(
            f"gnt-instance add -t blockdev --disk 0:adopt={GUEST_DISK} -o noop -n {FIRST} "
            f"-B memory={GUEST_MIB} --no-name-check --no-ip-check guest"
        )
        self.start_work()

    def test_4_instance_migrates_live_with_its_work_and_isolation(self):
        self.on_master(f"gnt-instance migrate -f -n {SECOND} guest")
        self.assert_moved_live_to_second()

    def test_5_instance_fails_over_with_its_disk(self):
        self.mark_disk()
        self.on_master(f"gnt-instance failover -f -n {FIRST} guest")
        assert self.second.domains() == ["Domain-0"]
        self.assert_restarted_on_first()

    def test_6_cluster_verifies_without_a_complaint(self):
        report = self.on_master("gnt-cluster verify")
        assert "Verifying instance status" in report
        assert re.findall(r".*(?:ERROR|WARNING).*", report) == []
