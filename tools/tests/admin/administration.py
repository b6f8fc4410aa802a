"""What the tests of the administrator's commands share.

They also run on Debian's Xen (HYPERVISOR=), which shows what the right answers are.
"""

from typing import NamedTuple

import pytest

from testbed import Guest
from testbed.config import default_hypervisor
from testbed.guest import DOM0_ADDRESS
from testbed.shell import Shell
from testbed.testing import MachineTest

ON_XEN = default_hypervisor().name.startswith("xen-")
# For a test of a difference that docs/from-xen.md lists.
differs_from_xen = pytest.mark.skipif(ON_XEN, reason="Xen differs here")

BARE = {"vcpus": 1, "disk": [], "vif": []}
WAIT_SECONDS = 240
PING = f"ping -c 1 -w 60 {DOM0_ADDRESS}"


class Listed(NamedTuple):
    """A line of `xl list`."""

    id: int
    memory: int
    vcpus: int
    state: str
    seconds: float


class AdminTest(MachineTest):
    def xl(self, arguments: str) -> str:
        return self.machine.check(f"xl {arguments}")

    def refusal(self, command: str) -> str:
        """The output of a command of dom0's that must fail."""
        status, output = self.machine.run(command)
        assert status != 0, output
        return output

    def rows(self, arguments: str) -> list[list[str]]:
        """The words of a table that xl prints, without its heading."""
        return [line.split() for line in self.xl(arguments).splitlines()[1:]]

    def listed(self, name: str = "guest") -> Listed:
        _, number, memory, vcpus, state, seconds = self.rows(f"list {name}")[0]
        return Listed(int(number), int(memory), int(vcpus), state.replace("-", ""), float(seconds))

    def wait_until(self, shell: Shell, condition: str) -> None:
        """Running out of time fails the test, and leaves the machine fit for the next."""
        shell.check(
            f"end=$(($(date +%s) + {WAIT_SECONDS})); until {condition}; "
            "do [ $(date +%s) -lt $end ] || exit 1; sleep 1; done"
        )

    def wait_for_memory(self, name: str, size: int) -> None:
        self.wait_until(self.machine, f"xl list {name} | grep -Eq '^[^ ]+ +[0-9]+ +{size} '")

    def wait_for_no_guest(self) -> None:
        """The backends let go of a dead domain's pages in their own time."""
        self.wait_until(self.machine, "[ $(xl list | grep -c .) = 2 ]")

    def start(self, name: str = "guest", address: str = "10.0.0.2", **settings: object) -> Guest:
        """A guest that lasts until the test ends."""
        self.cleanup.callback(self.machine.run, f"xl destroy {name}")
        return Guest(self.machine, name, address, **settings).create()

    def assert_disk_works(self, guest: Guest, device: str, read_in_dom0: str) -> None:
        """What the guest writes reaches the disk's first MiB, and comes back from there."""
        written = guest.check(
            "head -c 1048576 /dev/urandom >/tmp/data && sha256sum </tmp/data && "
            f"dd if=/tmp/data of={device} bs=1M conv=fsync status=none"
        )
        read = f"dd if={device} bs=1M count=1 iflag=direct status=none | sha256sum"
        assert guest.check(read) == written
        assert self.machine.check(f"{read_in_dom0} | head -c 1M | sha256sum") == written
