"""A guest that Xen saved on a CPU with speculation controls restores here."""

import struct
from dataclasses import replace

import pytest

from bench.peers import debian_xen
from testbed import Machine
from testbed.testing import Case
from tests.migration import image
from tests.migration.rig import BusyGuest, small_host

# The emulator only announces these, which is enough to change what Xen tells its guests.
MICROCODE_OF_2019 = ["+spec-ctrl", "+stibp", "+ssbd", "+md-clear", "x-force-features=on"]
AMD_IBPB = 1 << 12


@pytest.mark.migration
class Features(Case):
    def test_guest_with_amds_barrier_bit_restores_on_intel(self):
        ours = small_host(self.name)
        disks = image.shared_disk(self.scratch / "image") + image.shared_disk(self.scratch / "data")
        ours = replace(ours, cpu_flags=[*ours.cpu_flags, *MICROCODE_OF_2019], qemu_args=disks)
        with Machine(replace(ours, name=f"{self.name}-xen", hypervisor=debian_xen())) as machine:
            guest = BusyGuest(machine, vif=[], disk=["vdev=xvda,backendtype=phy,target=/dev/vdd"])
            guest.start()
            machine.check(f"xl save guest {image.DEVICE} && sync {image.DEVICE}")

        # The CPU policy comes before the guest's memory.
        with open(self.scratch / "image", "rb") as file:
            after_leaf = file.read(1 << 16).partition(struct.pack("<Ii", 0x80000008, -1))[2]
        _, ebx = struct.unpack_from("<II", after_leaf)
        assert ebx & AMD_IBPB

        with Machine(ours) as machine:
            machine.check(f"xl restore {image.DEVICE}")
            guest.arrive_at(machine)
            guest.require_intact()
