"""dom0 as Debian boots it: its own initrd, systemd and hotplug scripts."""

from testbed import Config, Guest
from testbed.testing import MachineTest, suite


@suite("long")
class Systemd(MachineTest):
    config = Config(systemd=True, timeout=1800)

    def test_xen_service_starts_the_daemons(self):
        self.assertEqual(self.machine.check("systemctl is-active xen"), "active\n")
        self.assertEqual(self.machine.check("xenstore-read name"), "Domain-0\n")

    def test_guest_gets_its_devices_from_the_stock_scripts(self):
        guest = Guest(self.machine).create()
        guest.check("ping -c 1 10.0.0.1 && head -c 512 /dev/xvda >/dev/null")
        guest.shutdown()
        self.assertEqual(self.machine.domains(), ["Domain-0"])
        self.assert_clean_log(self.machine)
