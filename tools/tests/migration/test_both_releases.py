"""A guest migrates live from a Debian 12 host to a Debian 13 host, and back."""

import re
from dataclasses import replace

import pytest

from testbed.testing import Case
from tests.migration import image, pair
from tests.migration.rig import RECEIVE, BusyGuest, small_host

# Debian's script takes most of libxl's time-out when two emulators share the host.
HOTPLUG = f"""#!/bin/busybox sh
[ "$1" != add ] || xenstore-write "$XENBUS_PATH/hotplug-status" connected \\
    "$XENBUS_PATH/physical-device" "$(stat -c %t:%T {image.DEVICE})"
"""
DISK = f"vdev=xvda,backendtype=phy,script=block-shared,target={image.DEVICE}"
# Both hosts have XPTI off by default, and a rule that turns it on by the guest's name.
FILES = {
    "/etc/xenolith/isolation.conf": "name:gue* xpti=on\n",
    "/etc/xen/scripts/block-shared": HOTPLUG,
}
# Without ssh, whose cipher takes an emulated CPU minutes.  test_two_hosts.py goes through it.
PORT = 8002
LISTEN = f"""busybox nc -l -p {PORT} -e sh -c '{RECEIVE} 2>/dev/console' >/dev/null 2>&1 &
until busybox netstat -ltn | grep -q :{PORT}; do sleep 0.3; done"""


@pytest.mark.migration
class Debian12And13(Case):
    def host(self, debian):
        disk = image.shared_disk(self.scratch / "disk")
        config = small_host(f"{type(self).__name__}-{debian}")
        return replace(config, debian=debian, xen_args="xpti=false", files=FILES, qemu_args=disk)

    def test_guest_goes_there_and_back_with_the_isolation_of_its_name(self):
        old, new = self.cleanup.enter_context(pair.joined(self.host(12), self.host(13)))
        for machine, tools in (old, "4.17"), (new, "4.20"):
            assert machine.check("command -v xl") == f"/usr/lib/xen-{tools}/bin/xl\n"
            machine.check("xenolithctl apply")
            machine.check("xenolithctl watch >/dev/null 2>/dev/console &")
        guest = BusyGuest(old, disk=[DISK])
        guest.start()

        for source, target, address in (old, new, pair.ADDRESSES[1]), (new, old, pair.ADDRESSES[0]):
            target.check("xl dmesg -c")
            target.check(LISTEN)
            source.check(f"xl migrate -s '' guest 'busybox nc {address} {PORT}'", timeout=1200)
            guest.arrive_at(target)
            guest.require_intact()
            assert "guest" not in source.domains()
            assert "XPTI on" in guest.check("xenolithctl status")
            # The log has the state at the domain's creation, and each change since.
            states = re.findall(r"Isolation of d\d+: XPTI (\w+)", target.check("xl dmesg"))
            assert set(states) == {"on"}
            target.check("pidof xenolithctl")
