"""The hypervisor runs wherever it is put, on whatever memory map it is given."""

import struct

from testbed import images
from tests.boot.probing import GIB, KIB, MIB, TIMEOUT, BootTest, finish, hypervisor, probe

RAM, RESERVED, ACPI, UNUSABLE = 1, 2, 3, 5
LOW_RAM = (0, 639 * KIB, RAM)
LOADER, KERNEL = 40 * MIB, 41 * MIB


def loader(image_address, memory_map, kernel_size):
    """A Multiboot 1 program that starts the hypervisor with information of its own making."""
    _, _, _, _, linked_at, _, _, entry = struct.unpack_from("<8I", hypervisor())
    code, information, module, line, entries = (LOADER + 256 * part for part in range(1, 6))
    flags = 1 << 16
    table = b"".join(struct.pack("<IQQI", 20, a, b - a, kind) for a, b, kind in memory_map)
    start = image_address + entry - linked_at
    parts = [
        struct.pack("<IIi5I", 0x1BADB002, flags, -0x1BADB002 - flags, LOADER, LOADER, 0, 0, code),
        # mov $magic, %eax; mov $information, %ebx; mov $start, %ecx; jmp *%ecx
        struct.pack("<BIBIBIH", 0xB8, 0x2BADB002, 0xBB, information, 0xB9, start, 0xE1FF),
        struct.pack("<I12x3I16x2I", 0x4C, line, 1, module, len(table), entries),
        struct.pack("<4I", KERNEL, KERNEL + kernel_size, 0, 0),
        b"hypervisor console=com1 noreboot -- console=hvc0 earlyprintk=xen",
        table,
    ]
    return b"".join(part.ljust(256, b"\0") for part in parts).ljust(8 * KIB, b"\0")


class MemoryMaps(BootTest):
    def power_on_with(self, memory_map, kernel, image_address=2 * MIB, extra=()):
        folder = self.folder()
        (folder / "loader").write_bytes(loader(image_address, memory_map, len(kernel)))
        options = ["-kernel", "loader", *extra]
        for name, data, address in ("image", hypervisor(), image_address), ("k", kernel, KERNEL):
            (folder / name).write_bytes(data)
            options += ["-device", f"loader,file={name},addr={address},force-raw=on"]
        return self.emulate(folder, options)

    def boot_on(self, memory_map, **settings):
        return finish(self.power_on_with(memory_map, probe(), **settings))

    def test_untidy_map_is_sorted_and_its_reserved_ranges_are_left_alone(self):
        given = [
            (100 * MIB + 5, 200 * MIB + 77, RAM),
            (16 * MIB, 32 * MIB + 1, ACPI),
            (MIB, 90 * MIB, RAM),
            LOW_RAM,
            (MIB, 20 * MIB, RESERVED),
            (60 * MIB, 95 * MIB, RAM),
            (95 * MIB, 96 * MIB, RESERVED),
        ]
        expected = [
            LOW_RAM,
            (MIB, 16 * MIB, UNUSABLE),  # the probe runs at 1 MiB
            (16 * MIB, 32 * MIB + 1, ACPI),
            (32 * MIB + 1, 95 * MIB, RAM),
            (95 * MIB, 96 * MIB, RESERVED),
            (100 * MIB + 5, 200 * MIB + 77, RAM),
        ]
        result = self.assert_started(self.boot_on(given, image_address=77 * MIB + 12 * KIB))
        assert result.values("map") == [str(word) for row in expected for word in row]
        assert result["lowest_address"] > 32 * MIB
        assert result["highest_address"] < 200 * MIB

    def test_linux_starts_with_a_reserved_range_where_it_runs(self):
        given = [LOW_RAM, (MIB, 255 * MIB, RAM), (17 * MIB + 5, 18 * MIB, RESERVED)]
        serial = self.power_on_with(given, images.debian().vmlinux.read_bytes())
        serial.expect("memory at 0x1100005, where dom0's kernel runs: it is hidden", TIMEOUT)
        serial.expect(r"Xen: \[mem 0x0+100000-0x0+[89a-f]\w{6}\] usable", TIMEOUT)

    def test_acpi_range_where_the_kernel_runs_is_named(self):
        given = [LOW_RAM, (MIB, 200 * MIB, RAM), (MIB, 2 * MIB, ACPI)]
        assert "memory at 0x100000, where dom0's kernel runs" in self.boot_on(given).log

    def test_ram_just_below_one_tib_is_used(self):
        top = 1003 * GIB
        extra = ["-m", "256M,slots=1,maxmem=1000G", "-object", "memory-backend-ram,id=m,size=128M"]
        extra += ["-device", f"pc-dimm,memdev=m,addr={top}", "-cpu", "qemu64"]
        given = [LOW_RAM, (MIB, 200 * MIB, RAM), (top, top + 128 * MIB, RAM)]
        result = self.assert_started(self.boot_on(given, extra=extra))
        assert result["highest_address"] > top

    def test_memory_below_4_gib_is_the_last_to_go(self):
        result = self.started("dom0_mem=1G", memory=5 * 1024)
        assert result["lowest_address"] >= 4 * GIB

    def test_dom0_with_all_the_memory_still_gets_some_for_32_bit_dma(self):
        result = self.started(line="DMA", board="pc,max-ram-below-4g=1G", memory=1536)
        assert result["highest_address"] > 4 * GIB
        blocks = [int(address) for address in result.values("dma_block")]
        assert len(blocks) == 32
        assert max(blocks) < 4 * GIB

    def test_image_outside_ram_is_refused(self):
        result = self.boot_on([LOW_RAM, (16 * MIB, 200 * MIB, RAM)])
        self.assert_refused(result, "at 0x200000, which the memory map does not call RAM")

    def test_module_outside_ram_is_refused(self):
        result = self.boot_on([LOW_RAM, (MIB, 32 * MIB, RAM)])
        self.assert_refused(result, "Module 1, .* does not lie wholly in the host's 31 MiB")
