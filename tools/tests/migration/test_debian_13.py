"""Debian 13's unmodified tools, those of Xen 4.20, take a guest through its life."""

from dataclasses import replace

import pytest

from testbed.testing import MachineTest
from tests.migration.rig import GUEST_MIB, BusyGuest, last_round, local_migration, small_host


@pytest.mark.long
class Debian13(MachineTest):
    @classmethod
    def configure(cls):
        return replace(small_host(cls.__name__), debian=13)

    @classmethod
    def prepare(cls):
        cls.guest = BusyGuest(cls.machine, maxmem=GUEST_MIB + 32)
        cls.guest.start()

    def test_created_guest_is_listed_by_the_tools_of_4_20(self):
        assert self.machine.check("cat /etc/debian_version").startswith("13.")
        assert self.machine.check("command -v xl") == "/usr/lib/xen-4.20/bin/xl\n"
        assert self.machine.domains() == ["Domain-0", "guest"]
        assert self.guest.check("uname -r").startswith("6.12.")

    def test_live_migration(self):
        self.machine.check(local_migration())
        self.guest.require_intact()
        dirty, pages = last_round(self.machine)
        assert dirty < pages / 10

    def test_resize(self):
        balloon = "/sys/devices/system/xen_memory/xen_memory0/info/current_kb"
        for mib in GUEST_MIB + 16, GUEST_MIB:
            self.machine.check(f"xl mem-set guest {mib}")
            self.guest.check(f"until grep -qx {mib << 10} {balloon}; do sleep 0.3; done")
            assert self.machine.check("xl list guest").splitlines()[1].split()[2] == str(mib)
        self.guest.require_intact()

    def test_save_and_restore(self):
        self.machine.check("xl save guest /var/tmp/image && ! xl domid guest")
        self.machine.check("xl restore /var/tmp/image")
        self.guest.require_intact()
