"""Firmware that answers in registers, touches what it should not, or faults."""

import pytest

from tests.boot.probing import MIB, BootTest

EFI_ERROR = 1 << 63
EFI_UNSUPPORTED, EFI_ABORTED = EFI_ERROR | 3, EFI_ERROR | 21
VMPORT_MAGIC = 0x564D5868
INTEL = 0x8086


class Firmware(BootTest):
    def test_port_io_carries_the_registers_of_dom0_in_and_out(self):
        result = self.started(line="PORTS", extra=["-machine", "vmport=on"])
        assert (result["version_rax"], result["version_rbx"]) == (6, VMPORT_MAGIC)
        assert (result["ram_rax"], result["ram_rbx"]) == (256 * MIB, 0x1177)
        assert result["changed"] == 0
        assert result["cmos"] == 0x112233445566775A

    def survives(self, failure, exception):
        result = self.started(line=f"UEFI{failure}", loader="multiboot2", firmware="uefi")
        assert result["healthy"] == 0
        assert result["careless"] >> 16 == INTEL  # the HPET's vendor
        assert (result["failing"], result["afterwards"]) == (EFI_ABORTED, EFI_UNSUPPORTED)
        assert f"services are now off, because GetTime took exception {exception} " in result.log

    def test_uefi_may_touch_devices_but_not_free_memory(self):
        self.survives(1, exception=14)

    @pytest.mark.long
    def test_uefi_faults_with_every_register_spoilt(self):
        self.survives(2, exception=6)

    @pytest.mark.long
    def test_uefi_overflows_its_stack(self):
        self.survives(3, exception=8)
