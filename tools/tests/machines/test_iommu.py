"""VT-d, AMD-Vi and x2APIC on stock QEMU, whose CPUs here do not say that they are emulated."""

import re

import pytest

from testbed import Config, emulator
from testbed.testing import MachineTest
from tests.admin.guest_software import program
from tests.boot.probing import BootTest

pytestmark = pytest.mark.long

INTEL, AMD = "Haswell-noTSX,-erms,-hypervisor", "EPYC,+x2apic,-hypervisor"
VTD = ["-device", "intel-iommu,intremap=on,eim=on"]
AMD_VI = ["-device", "amd-iommu,intremap=on,xtsup=on"]
# The root table is a page of zeros, so that no device reaches any memory.
LEAVE_VTD_TRANSLATING = [
    "write_dword 0xfed90020 0x3f000000",
    "write_dword 0xfed90018 0x40000000",
    "write_dword 0xfed90018 0x80000000",
]
PIN_DISK = "-drive if=none,id=pin,file=null-co://,format=raw"
PIN_DISK += " -device virtio-blk-pci,drive=pin,vectors=0,addr=0x10"


def second_cpu_with_id_256(cpu):
    model = f"{cpu.split(',')[0]}-x86_64-cpu,socket-id=1,core-id=0,thread-id=0"
    return ["-smp", "1,maxcpus=288,sockets=2,cores=144", "-device", model]


class Modes(BootTest):
    def log(self, options, devices, cpu=INTEL):
        machine = dict(qemu=emulator.qemu_10(), board="q35", cpu=cpu, extra=devices)
        return self.boot(f"dom0_mem=16M {options}", **machine).log

    def test_x2apic_is_left_if_nothing_remaps(self):
        # The firmware hands over in x2APIC mode, since the machine has room for high ids.
        log = self.log("", ["-smp", "2,maxcpus=288,sockets=2,cores=144"])
        assert "CPUs: 2, in xAPIC mode" in log and "Brought up 2 CPUs" in log
        assert "probe: done=1" in log

    def test_an_outer_hypervisor_needs_no_remapping(self):
        assert "in x2APIC mode" in self.log("", [], cpu="Haswell")

    def test_force_refuses_a_unit_that_cannot_remap(self):
        log = self.log("iommu=force", ["-device", "intel-iommu,intremap=off"])
        assert "iommu=force is set, but" in log and "probe:" not in log


class _Remapped:
    """dom0 runs on the second CPU, with one disk on MSI-X and one on a level-triggered pin."""

    mode, has_pins, settings = "x2APIC", True, {"loader": "qemu"}

    @classmethod
    def configure(cls):
        wide = cls.mode == "x2APIC"
        cpus = second_cpu_with_id_256(cls.cpu) if wide else ["-smp", "2"]
        return Config(
            qemu=emulator.qemu_10() if wide else "qemu-system-x86_64",
            board="q35",
            cpu=cls.cpu,
            cpus=1,
            disk_bus="nvme",
            qemu_args=[*cls.devices, *cpus, *(PIN_DISK.split() if cls.has_pins else [])],
            xen_args="dom0_max_vcpus=1 iommu=force",
            linux_args="iomem=relaxed",
            files={"/store": program("store")},
            **cls.settings,
        )

    def test_interrupts_are_remapped_and_follow_dom0(self):
        self.machine.check("xl vcpu-pin 0 0 1")
        pin_disks = ["/dev/$(ls /sys/bus/pci/devices/*:10.0/virtio*/block)"] * self.has_pins
        for disk in "/dev/nvme0n1", *pin_disks:
            self.machine.check(f"dd if={disk} of=/dev/null iflag=direct bs=4k count=100")
        log = self.machine.check("xl debug-keys i; xl dmesg")
        assert f"{self.unit}: 1 unit, interrupts are remapped" in log
        assert f"CPUs: 2, in {self.mode} mode" in log
        assert re.search(r"MSI-X, CPU 1 .* \d{3,} times", log)
        assert not self.has_pins or re.search(r"level, CPU 1 .* \d{3,} times", log)

    def test_dom0_finds_no_iommu(self):
        assert not {"DMAR", "IVRS"} & {*self.machine.check("ls /sys/firmware/acpi/tables").split()}
        self.assert_clean_log(self.machine)


class VtdLeftTranslating(_Remapped, MachineTest):
    cpu, devices, unit = INTEL, VTD, "VT-d"
    settings = {"grub_commands": LEAVE_VTD_TRANSLATING}

    def test_translation_was_on(self):
        assert "was translating DMA" in self.machine.check("xl dmesg")

    def test_a_process_may_store_beside_an_msix_table_and_to_the_ioapic(self):
        self.machine.check("timeout 60 /store /sys/class/nvme/nvme0/device/resource0 0x2ff0")
        self.machine.check("timeout 60 /store /dev/mem 0xfec00000")
        self.assert_clean_log(self.machine)


class AmdVi(_Remapped, MachineTest):
    cpu, devices, unit = AMD, AMD_VI, "AMD-Vi"
    has_pins = False  # with this device, QEMU 10.0.2 sends the IO-APIC's messages nowhere


class VtdWithoutX2apic(_Remapped, MachineTest):
    cpu, unit, mode = INTEL, "VT-d", "xAPIC"
    devices = ["-device", "intel-iommu,intremap=on,eim=off"]


class AmdViWithoutX2apic(_Remapped, MachineTest):
    # With SMAP, QEMU 7.2 faults on an IRET in ring 3.
    cpu, unit, mode = f"{AMD},-smap", "AMD-Vi", "xAPIC"
    devices = ["-device", "amd-iommu,intremap=on"]
