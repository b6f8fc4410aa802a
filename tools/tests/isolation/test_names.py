"""Choices by name, with the real xl and xenstore.  The guests stay paused, so this is quick."""

import json

import pytest

from testbed import Config, Guest
from testbed.testing import MachineTest

RULES = "name:db* xpti=on\nname:build xpti=off pcid=on\n"


@pytest.mark.isolation
class Names(MachineTest):
    config = Config(
        loader="qemu",
        cpus=1,
        xen_args="xpti=off pcid=xpti",
        files={"/etc/xenolith/isolation.conf": RULES},
    )

    def create(self, name):
        guest = Guest(self.machine, name, disk=[], vif=[], memory=128)
        guest.write_config()
        self.machine.check(f"xl create -p {guest.config_file}")

    def state(self, name):
        domains = json.loads(self.machine.check("xenolithctl --json status"))["domains"]
        return next((row["xpti"], row["pcid"]) for row in domains if row["name"] == name)

    def wait_for_watcher(self):
        """`check` also fails for the CPU's open weaknesses, which are not at issue here."""
        self.machine.check(
            "while xenolithctl check | grep 'file says'; "
            "do pidof xenolithctl || exit; sleep 1; done"
        )

    def test_guest_starts_with_the_most_and_the_watcher_gives_it_its_own(self):
        self.machine.check("xenolithctl apply")
        self.create("db1")
        assert self.state("db1") == (True, True)
        self.machine.check("xl rename db1 other")
        assert "other (domain 1) has xpti=on" in self.machine.run("xenolithctl check").output

        self.machine.check("xenolithctl watch >/dev/null 2>/dev/console &")
        self.wait_for_watcher()
        assert self.state("other") == (False, False)
        self.machine.check("xl rename other db2--incoming")
        self.wait_for_watcher()
        assert self.state("db2--incoming") == (True, True)
        self.machine.check("xl destroy db2--incoming")

        self.create("build")
        self.wait_for_watcher()
        assert self.state("build") == (False, True)
        assert "XPTI on; PCID on; TLB mode tagged (set for new guests)" in self.machine.check(
            "xl dmesg | grep 'Isolation of d2'"
        )

        self.machine.check("xenolithctl set 0 xpti=on; : >/etc/xenolith/isolation.conf")
        self.machine.check("xenolithctl apply")
        assert self.state("Domain-0") == self.state("build") == (False, False)

        # This dom0 has no /boot, which is all that preflight may find.
        findings = json.loads(self.machine.run("xenolithctl -j preflight").output)["findings"]
        assert {finding["subject"] for finding in findings} <= {"/boot"}
