"""dom0 as Debian boots it, with its own initrd, systemd, hotplug scripts, and libvirt."""

import re

import pytest

from testbed import MORE_PACKAGES, Config, Guest, host, releases
from testbed.guest import DOM0_ADDRESS, LINUX_ARGS
from tests.admin.administration import PING, AdminTest, differs_from_xen

XEN_VERSION = releases.choose().xen_version
DAEMONS = f"/usr/lib/xen-{XEN_VERSION}/bin"
VIRSH = "virsh -c xen:///system"
DOMAIN_XML = f"""<domain type="xen">
  <name>managed</name>
  <memory unit="MiB">160</memory>
  <vcpu>1</vcpu>
  <os>
    <type machine="xenpv">linux</type>
    <kernel>/boot/vmlinux</kernel>
    <initrd>/testbed/guest-initrd</initrd>
    <cmdline>{LINUX_ARGS} NAME=managed ADDRESS=10.0.0.2</cmdline>
  </os>
  <devices>
    <interface type="bridge"><source bridge="xenbr0"/></interface>
    <console type="pty"><target type="xen"/></console>
  </devices>
</domain>
"""
UNITS = (host.TOP / "tools/xenolithctl").glob("*.service")
ISOLATION_FILES = {
    **{f"/etc/systemd/system/{unit.name}": unit for unit in UNITS},
    "/etc/systemd/system/multi-user.target.d/isolation.conf": (
        "[Unit]\nWants=xenolith-isolation.service\n"
    ),
    "/etc/xenolith/isolation.conf": "name:gue* xpti=off\n",
}


class _BootChecks:
    """For an AdminTest whose xen.service starts `xenstored`."""

    xenstored: str

    def test_boot_starts_the_daemons_and_no_unit_fails(self):
        assert self.machine.check("systemctl is-active xen") == "active\n"
        assert self.machine.check("systemctl --failed --no-legend") == ""
        self.machine.check(f"pidof {DAEMONS}/{self.xenstored} && pidof {DAEMONS}/xenconsoled")
        assert self.machine.check("xenstore-read name") == "Domain-0\n"

    def test_whole_run_leaves_the_log_clean(self):
        self.assert_clean_log(self.machine)


@pytest.mark.long
class DebianHost(_BootChecks, AdminTest):
    config = Config(systemd=True, cpus=1, timeout=1200, files=ISOLATION_FILES)
    xenstored = "oxenstored"

    @classmethod
    def prepare(cls):
        cls.guest = Guest(cls.machine, vcpus=1, disk=[]).create()

    def assert_disk_is_served(self, device, source, read_in_dom0):
        self.xl(f"block-attach guest vdev={device},{source}")
        self.wait_until(self.guest, f"[ -b /dev/{device} ]")
        self.assert_disk_works(self.guest, f"/dev/{device}", read_in_dom0)
        self.xl(f"block-detach guest {device}")
        self.wait_until(self.guest, f"! [ -b /dev/{device} ]")

    def test_bridged_network(self):
        self.guest.check(PING)
        assert re.search(r"^vif\d+\.0\n$", self.machine.check("ls /sys/class/net/xenbr0/brif"))

    def test_lvm_disk(self):
        self.machine.check(
            "truncate -s 32M /var/tmp/volume && "
            "vgcreate group $(losetup --find --show /var/tmp/volume) && lvcreate -L 8M -n lv group"
        )
        read = "dd if=/dev/group/lv bs=1M count=1 iflag=direct status=none"
        self.assert_disk_is_served("xvdb", "format=raw,target=/dev/group/lv", read)

    @differs_from_xen
    def test_names_service_gives_the_guest_what_its_name_asks_for(self):
        assert self.machine.check("systemctl is-active xenolith-names") == "active\n"
        self.wait_until(self.guest, "xenolithctl status | grep -q 'XPTI off'")

    def test_qcow2_disk(self):
        """xl starts QEMU only with a guest, so such a disk cannot be the first one attached."""
        image = "/var/tmp/disk.qcow2"
        self.machine.check(f"qemu-img create -f qcow2 {image} 8M")
        read = f"qemu-img convert -U -O raw {image} /var/tmp/copy && cat /var/tmp/copy"
        disk = f"vdev=xvda,format=qcow2,target={image}"
        guest = self.start("qcow2", vcpus=1, disk=[disk], vif=[])
        self.assert_disk_works(guest, "/dev/xvda", read)

    def test_raw_disk(self):
        image = "/var/tmp/disk.img"
        self.machine.check(f"truncate -s 8M {image}")
        self.assert_disk_is_served("xvda", f"format=raw,target={image}", f"cat {image}")

    def test_sys_hypervisor_agrees_with_xl_info(self):
        info = self.machine.info()
        expected = {
            "type": "xen",
            "guest_type": "PV",
            "uuid": "00000000-0000-0000-0000-000000000000",
            "version/major": "4",
            "version/minor": XEN_VERSION.removeprefix("4."),
            "version/extra": info["xen_extra"],
            "compilation/compiler": info["cc_compiler"],
            "compilation/compiled_by": info["cc_compile_by"],
            "compilation/compile_date": info["cc_compile_date"],
            "properties/capabilities": info["xen_caps"],
            "properties/changeset": info["xen_changeset"],
            "properties/pagesize": "1000",
            "properties/virtual_start": "ffff800000000000",
        }
        lines = self.machine.check(f"cd /sys/hypervisor && cat {' '.join(expected)}").splitlines()
        assert dict(zip(expected, map(str.strip, lines))) == expected
        build_id = self.machine.check("od -An -tx1 /sys/hypervisor/properties/buildid")
        assert "".join(build_id.split()) == info["build_id"]
        dom0_feature = 1 << 11
        features = self.machine.check("cat /sys/hypervisor/properties/features")
        assert int(features, 16) & dom0_feature


class ManagedGuest(Guest):
    """Commands run by way of `virsh console`."""

    def _attach(self):
        self.machine.launch(f"{VIRSH} console {self.name}")
        self.machine.attached = self
        self._expect("Escape character.*\n")


@pytest.mark.long
class LibvirtHost(_BootChecks, AdminTest):
    config = Config(
        systemd=True,
        packages=MORE_PACKAGES,
        loader="qemu",
        cpus=1,
        timeout=1200,
        files={"/etc/default/xen": f"XENSTORED={DAEMONS}/xenstored\n", "/managed.xml": DOMAIN_XML},
    )
    xenstored = "xenstored"

    def virsh(self, arguments):
        return self.machine.check(f"{VIRSH} {arguments}")

    def test_routed_network(self):
        address = "10.0.1.2"
        vif = f"script=vif-route,ip={address},gatewaydev=xenbr0"
        guest = self.start("routed", address, vcpus=1, disk=[], vif=[vif])
        guest.check(f"ip route add {DOM0_ADDRESS} dev eth0 && {PING}")
        assert re.search(r" dev vif\d+\.0 ", self.machine.check(f"ip route get {address}"))

    def test_virsh_manages_a_guest(self):
        self.virsh("define /managed.xml")
        self.virsh("start managed")
        assert re.search(r"\d+ +managed +running", self.virsh("list"))
        guest = ManagedGuest(self.machine, "managed")
        self.wait_until(self.machine, f"ping -c 1 {guest.address}")
        guest.check(PING)
        info = dict(re.findall(r"(?m)^(.+?): +(.*)$", self.virsh("dominfo managed")))
        assert (info["CPU(s)"], info["Used memory"]) == ("1", f"{160 << 10} KiB")
        seconds = float(info["CPU time"].removesuffix("s"))
        assert seconds == pytest.approx(self.listed("managed").seconds, abs=5)
        self.virsh("shutdown managed")
        self.wait_for_no_guest()
        self.wait_until(self.machine, f"{VIRSH} domstate managed | grep -q 'shut off'")
        self.virsh("start managed")
        self.virsh("destroy managed")
        self.wait_for_no_guest()
