"""A small PV guest: Debian's kernel and BusyBox, with a blank disk and a link to dom0."""

import json
import shlex
from typing import Self

from .config import QUICK_LINUX_ARGS
from .machine import Machine
from .shell import Shell

DOM0_ADDRESS = "10.0.0.1"
DISK_MIB = 64
# Quiet, because each line on a guest's console passes through two of dom0's processes.
LINUX_ARGS = f"console=hvc0 quiet panic=-1 {QUICK_LINUX_ARGS}"


class Guest(Shell):
    """Commands run in the guest, by way of `xl console`.

    `settings` add to or replace those in /etc/xen/NAME.cfg, as in `memory=256` or `disk=[]`.
    Guests that run together need different names and addresses.
    """

    def __init__(
        self, machine: Machine, name: str = "guest", address: str = "10.0.0.2", **settings: object
    ) -> None:
        self.machine = machine
        self.serial = machine.serial
        self.timeout = machine.timeout
        self.name = name
        self.address = address
        self.disk = f"/var/lib/xen/{name}.img"  # in dom0; the guest's /dev/xvda
        self.config_file = f"/etc/xen/{name}.cfg"
        # Debian's hotplug scripts start dozens of processes, and rely on udev.
        block = "block" if machine.config.systemd else "block-quick"
        vif = "vif-bridge" if machine.config.systemd else "vif-quick"
        self.settings = {
            "name": name,
            "type": "pv",
            "kernel": "/boot/vmlinux",
            "ramdisk": "/testbed/guest-initrd",
            "extra": f"{LINUX_ARGS} NAME={name} ADDRESS={address}",
            "memory": 160,
            "vcpus": 2,
            "disk": [f"vdev=xvda,format=raw,backendtype=phy,script={block},target={self.disk}"],
            "vif": [f"bridge=xenbr0,script={vif}"],
            **settings,
        }

    def write_config(self) -> None:
        """Write the configuration file and make the disk, for a test's own `xl create`."""
        lines = shlex.join(f"{key} = {json.dumps(value)}" for key, value in self.settings.items())
        self.machine.check(
            f"printf '%s\\n' {lines} >{self.config_file} && truncate -s {DISK_MIB}M {self.disk}"
        )

    def create(self) -> Self:
        """Start the guest, and wait until it takes commands."""
        self.write_config()
        self.machine.check(f"xl create {self.config_file}")
        self.wait_for_boot()
        return self

    def wait_for_boot(self) -> None:
        self._attach()
        self._expect(f"@ready {self.name}\n")

    def take_console(self) -> None:
        if self.machine.attached is not self:
            self._attach()
            # Until `xl console` has made the terminal raw, it could mangle what we send.
            self.serial.send(b"?\n")
            self._expect(f"@here {self.name}\n")

    def _attach(self) -> None:
        self.machine.launch(f"xl console {self.name}")
        self.machine.attached = self

    def _expect(self, reply: str) -> None:
        if self._reply(f"{reply}|(@ready dom0\n)")[1]:
            self.machine.attached = None
            raise self.serial.failure(f"the console of {self.name} has closed")

    def shutdown(self) -> None:
        """Ask the guest to power off, and wait until its domain is gone."""
        self.machine.check(f"xl shutdown -w {self.name}")
        self.machine.check(f"while xl domid {self.name} >/dev/null 2>&1; do sleep 0.5; done")

    def destroy(self) -> None:
        self.machine.check(f"xl destroy {self.name}")
