"""An administrator installs the packages, runs a guest on Xenolith, upgrades and removes them."""

import re
from dataclasses import replace

import pytest

from testbed import Guest, releases
from testbed.testing import Case
from tests.package import debian_host

APT = "apt-get -qy -o Dpkg::Use-Pty=0"
XEN_VERSION = releases.choose().xen_version
DEBIAN_XEN = f"xen-hypervisor-{XEN_VERSION}-amd64"
XEN_IMAGE = f"xen-{XEN_VERSION}-amd64.gz"
MIRRORED = ["xen-hypervisor-common", DEBIAN_XEN]
USE_DEVICES = "ping -c 1 10.0.0.1 && dd if=/dev/xvda of=/dev/null iflag=direct count=1"


@pytest.mark.package
@pytest.mark.usefixtures("debian_packages")
class InstallAndRemove(Case):
    def boot(self, firmware, later_packages):
        files = {**debian_host.repository(MIRRORED, self.scratch / "debs"), **later_packages}
        config = debian_host.settings(f"package-{firmware}", files)
        config = replace(config, firmware=firmware, reboots=True)
        self.machine = self.cleanup.enter_context(debian_host.DebianHost(config))
        assert self.machine.run("test -d /sys/firmware/efi").status == (firmware == "bios")
        self.assert_native()
        self.machine.check(f"{APT} update")

    def assert_native(self):
        assert self.machine.run("test -e /sys/hypervisor/type").status == 1

    def hypervisors_in_menu(self):
        menu = self.machine.check("grep multiboot /boot/grub/grub.cfg || true")
        return list(dict.fromkeys(re.findall(r"/boot/(\S+\.gz)", menu)))

    def versions_in_menu(self):
        return set(self.machine.check("grep -o 'xen-version=[0-9.]*' /boot/grub/grub.cfg").split())

    def install(self):
        self.machine.check(f"{APT} install /debs/xenolith_*.deb /debs/xenolith-utils_*.deb")
        self.machine.check("test -L /etc/systemd/system/multi-user.target.wants/xenolith-*.service")
        return self.machine.check("basename /boot/xenolith-4.17+*.gz").strip()

    def start_guest_on_xenolith(self):
        self.machine.reboot()
        info = self.machine.info()
        assert re.search("^Xenolith ", info["xen_changeset"])
        assert f"xen-version={XEN_VERSION} {debian_host.XEN_ARGS}" in info["xen_commandline"]
        self.machine.check(
            "modprobe -a xen-blkback xen-netback loop && ip link add xenbr0 up type bridge && "
            "ip address add 10.0.0.1/24 dev xenbr0"
        )
        guest = Guest(self.machine, vcpus=1).create()
        guest.check(USE_DEVICES)
        assert re.search(r"\bguest +1 +on +on ", self.machine.check("/usr/bin/xenolithctl status"))
        return guest

    def upgrade_under(self, guest):
        later = debian_host.LATER_RELEASE
        running = self.machine.info()["xen_changeset"]
        self.machine.check("rm -f /run/reboot-required")
        assert "xenolithctl update" in self.machine.check(f"{APT} install /later/xenolith_*.deb")
        assert self.hypervisors_in_menu() == [f"xenolith-4.17+{later}.gz"]
        assert self.machine.run("test -e /run/reboot-required").status == 1
        assert self.machine.info()["xen_changeset"] == running

        self.machine.check("/usr/bin/xenolithctl update")
        assert self.machine.info()["xen_changeset"] == f"Xenolith {later}"
        guest.check(USE_DEVICES)

    def test_bios_beside_debians_xen(self):
        self.boot("bios", debian_host.later_tools(self.scratch))
        self.machine.check(f"{APT} install {DEBIAN_XEN}")
        image = self.install()
        assert self.hypervisors_in_menu() == [image, XEN_IMAGE]
        self.start_guest_on_xenolith().shutdown()
        self.machine.check("dpkg --install /later-tools.deb")
        assert self.versions_in_menu() == {f"xen-version={debian_host.LATER_XEN}"}
        self.machine.check(f"{APT} purge xenolith xenolith-utils later-tools")
        assert self.hypervisors_in_menu() == [XEN_IMAGE]
        assert self.machine.check("find /boot /etc/systemd -name 'xenolith*'") == ""
        self.machine.reboot()
        assert f"Xen version {XEN_VERSION}" in self.machine.check("xl dmesg")

    def test_uefi_without_debians_xen(self):
        self.boot("uefi", debian_host.later_release(self.scratch / "later"))
        image = self.install()
        assert self.hypervisors_in_menu() == [image]
        guest = self.start_guest_on_xenolith()
        self.upgrade_under(guest)
        guest.shutdown()
        # xen-hypervisor-common stays, and still asks for a default entry that is now gone.
        self.machine.check(f"{APT} remove xenolith xenolith-utils")
        assert self.hypervisors_in_menu() == []
        self.machine.reboot()
        self.assert_native()
