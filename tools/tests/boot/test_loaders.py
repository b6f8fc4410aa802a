"""Each loader starts the image, and hands on the command lines, the initrd and the screen."""

import random
import re
import zlib

from tests.boot.probing import MIB, PAGE, BootTest, probe

INITRD = random.Random(1).randbytes(3 * PAGE + 5)
TEXT_MODE, EFI_FRAMEBUFFER = 0x03, 0x70


class Loaders(BootTest):
    def check(self, line, **machine):
        result = self.started("dom0_mem=32M -- c=3", [probe(), INITRD], "a=1,2 b", **machine)
        assert re.search(f"^{line}( no-real-mode edd=off)?$", result.values("line")[0])
        assert result["pages"] == 32 * MIB // PAGE
        assert result["initrd_adler32"] == zlib.adler32(INITRD)
        assert "Unknown option" not in result.log
        return result

    def test_qemu_puts_a_file_name_first(self):
        self.check("a=1,2 b c=3")

    def test_grub_multiboot_by_bios(self):
        result = self.check("placeholder a=1,2 b c=3", loader="multiboot")
        assert result["screen"] == TEXT_MODE

    def test_grub_multiboot2_by_bios_relocates_the_image(self):
        result = self.check("placeholder a=1,2 b c=3", loader="multiboot2")
        assert re.search(r"Loaded at 0x(?!200000 )", result.log)

    def test_grub_multiboot_by_uefi_tells_dom0_where_acpi_is(self):
        line = "acpi_rsdp=0x[0-9a-f]+ placeholder a=1,2 b c=3"
        self.check(line, loader="multiboot", firmware="uefi")

    def test_grub_multiboot2_by_uefi_hands_on_the_framebuffer(self):
        result = self.check(
            "placeholder a=1,2 b c=3", loader="multiboot2", firmware="uefi", extra=["-vga", "std"]
        )
        assert result["screen"] == EFI_FRAMEBUFFER

    def test_every_cpu_starts_and_gets_a_vcpu(self):
        result = self.started("dom0_vcpus_pin", cpus=3)
        assert "Brought up 3 CPUs" in result.log
        assert result["vcpus"] == 3
