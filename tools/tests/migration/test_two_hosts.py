"""Live migration between two machines, over ssh."""

import shlex
from dataclasses import replace

import pytest

from testbed import Guest
from tests.migration.pair import SECOND_ADDRESS, PairTest
from tests.migration.rig import GUEST_MIB, BusyGuest, free_mib, xen_with_shadow_paging

VIRSH = "virsh -c xen:///system"
MIGRATE = f"xl migrate -s 'ssh -o ServerAliveInterval=5' guest {SECOND_ADDRESS}"


@pytest.mark.migration
class WithXen(PairTest):
    @classmethod
    def configure(cls, first, second):
        return replace(first, hypervisor=xen_with_shadow_paging(), debian=12), second

    def test_guest_comes_from_xen_and_goes_back(self):
        assert "Using FIFO-based ABI" in self.guest.check("dmesg | grep ABI")
        self.migrate()
        self.migrate()


@pytest.mark.migration
class UnlikeHosts(PairTest):
    """The tests run in the order of their names, and the last one ends the second host."""

    guest_settings = {"cpuid": "host,rdrand=0"}

    @classmethod
    def configure(cls, first, second):
        return first, replace(
            second,
            xen_args="xpti=false pcid=false",
            cpus=2,
            cpu_flags=[*second.cpu_flags, "rdrand=off"],
            qemu_args=["-icount", "shift=2"],  # which makes the TSC run at 1 GHz
        )

    def begin_migration(self):
        self.first.check(f"{MIGRATE} >/run/log 2>&1 & echo $! >/run/sender")
        self.second.check(
            "until [ \"$(xl list | busybox awk '/incoming/ { print $3 }')\" -ge 4 ] 2>/dev/null; "
            "do sleep 1; done"
        )

    def assert_guest_stays(self):
        self.first.check("while [ -e /proc/$(cat /run/sender) ]; do sleep 1; done")
        assert "resuming at sender" in self.first.check("cat /run/log")
        self.guest.require_intact()

    def test_guest_goes_there_and_back(self):
        self.migrate()
        assert "XPTI off, PCID off" in self.guest.check("xenolithctl status")
        assert "RDTSC is emulated" in self.second.check("xl dmesg | grep RDTSC")
        self.migrate()
        assert "XPTI on, PCID on" in self.guest.check("xenolithctl status")

    def test_guest_with_a_feature_that_the_target_lacks_stays(self):
        other = Guest(self.first, "other", memory=GUEST_MIB, vcpus=1, disk=[], vif=[]).create()
        assert self.first.run(f"xl migrate other {SECOND_ADDRESS}").status != 0
        assert "cannot give, in CPUID leaf 0x1\n" in self.second.check("xl dmesg | tail")
        assert self.second.domains() == ["Domain-0"]
        other.check("grep -q rdrand /proc/cpuinfo")
        other.destroy()

    def test_link_is_cut(self):
        free_at_first = free_mib(self.second)
        self.begin_migration()
        self.second.check("ip link set eth0 down")
        self.assert_guest_stays()
        self.second.check("while xl list | grep -q incoming; do sleep 2; done; ip link set eth0 up")
        assert free_mib(self.second) == free_at_first

    def test_target_dies(self):
        self.begin_migration()
        self.second.serial.stop()
        self.assert_guest_stays()


class LibvirtGuest(BusyGuest):
    def create(self):
        description = """<domain type='xen'>
            <name>{name}</name><memory unit='MiB'>{memory}</memory><vcpu>{vcpus}</vcpu>
            <os><type>linux</type><kernel>{kernel}</kernel><initrd>{ramdisk}</initrd>
                <cmdline>{extra}</cmdline></os>
            <devices>
                <disk type='block'><driver name='phy'/><source dev='/dev/nbd0'/>
                    <target dev='xvda'/></disk>
                <interface type='bridge'><source bridge='xenbr0'/><script path='vif-quick'/>
                    </interface>
                <console type='pty'/>
            </devices></domain>""".format(**self.settings)
        self.machine.check(f"echo {shlex.quote(description)} >/run/guest.xml")
        self.machine.check(f"libvirtd -d >/run/log 2>&1; {VIRSH} create /run/guest.xml")
        self.wait_for_boot()
        return self


@pytest.mark.migration
class Libvirt(PairTest):
    guest_class = LibvirtGuest

    def test_virsh_migrates_live(self):
        self.second.check(f"libvirtd -d >/run/log 2>&1; {VIRSH} list")
        target = f"xen+ssh://{SECOND_ADDRESS}/system tcp://{SECOND_ADDRESS}"
        self.first.check(f"{VIRSH} migrate --live guest {target}")
        self.assert_arrives()
        assert "in the last round" in self.first.check("xl dmesg | tail")
