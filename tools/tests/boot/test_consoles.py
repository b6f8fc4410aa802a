"""Each kind of console shows the boot, and a panic is readable on a machine with only a screen."""

import re
import time

import pytest

from tests.boot.probing import MIB, TIMEOUT, BootTest, probe

REASON = "dom0's kernel is not specified: give it to the boot loader"
# The port stays where the hypervisor does not look for one.
NO_SERIAL_PORT = ["-global", "isa-serial.iobase=0x2e8", "-global", "isa-serial.irq=3"]
CELL_WIDTH, CELL_HEIGHT = 12, 18  # in the 1280 by 800 pixels that QEMU's card offers


def pattern_of(symbols):
    """The same for two sequences if one is the other in a different alphabet."""
    return [symbols.index(symbol) for symbol in symbols]


def rows_of_cells(picture):
    header = re.match(rb"P6\s(\d+)\s(\d+)\s255\s", picture)
    width, height, red = int(header[1]), int(header[2]), picture[header.end()::3]
    lines = [red[y * width:(y + 1) * width] for y in range(height)]
    return [
        [
            tuple(line[left:left + CELL_WIDTH] for line in lines[top:top + CELL_HEIGHT])
            for left in range(0, width, CELL_WIDTH)
        ]
        for top in range(0, height, CELL_HEIGHT)
    ]


class Consoles(BootTest):
    def wait_for_screen(self, command, shows_reason, **machine):
        extra = ["-vga", "std", *NO_SERIAL_PORT]
        serial = self.power_on("console=com1,vga", [], extra=extra, **machine)
        dump, deadline = self.scratch / "screen", time.monotonic() + TIMEOUT
        while not (dump.exists() and shows_reason(dump.read_bytes())):
            assert time.monotonic() < deadline, "the reason is not on the screen"
            time.sleep(1)
            serial.monitor(f'{command} "{dump}"')
        serial.stop()
        assert "(XEN)" not in serial.wait_for_exit(TIMEOUT)

    def test_panic_is_on_a_text_screen(self):
        self.wait_for_screen(
            "pmemsave 0xb8000 4000", lambda text: REASON.encode() in text[::2], loader="multiboot"
        )

    @pytest.mark.parametrize("firmware", ["bios", "uefi"])
    def test_panic_is_on_the_framebuffers_of_vesa_and_uefi(self, firmware):
        line = f"(XEN) {REASON}"

        def shows_reason(picture):
            return pattern_of(line) in [pattern_of(r[: len(line)]) for r in rows_of_cells(picture)]

        self.wait_for_screen("screendump", shows_reason, loader="multiboot2", firmware=firmware)

    @pytest.mark.parametrize(
        "port, options",
        [("0x2f8", "console=com2 com2=115200,8n1"), ("0x3e8", "com1=57600/115200,8n1,0x3e8,0")],
        ids=["com2", "0x3e8"],
    )
    def test_com2_and_a_port_at_another_address(self, port, options):
        extra = ["-global", f"isa-serial.iobase={port}", "-global", "isa-serial.irq=3"]
        self.started(f"dom0_mem=16M {options}", extra=extra)

    @pytest.mark.parametrize("place", ["0xc010,16,0:4.0", "pci", "dev=pci,port=00:04.0"])
    def test_port_on_a_pci_card(self, place):
        """The card writes to a file, and the machine's first port stays silent."""
        output = self.scratch / "card"
        extra = ["-chardev", f"file,id=card,path={output}"]
        extra += ["-device", "pci-serial,addr=4,chardev=card"]
        serial = self.power_on(f"dom0_mem=16M com1=9600,8n1,{place}", extra=extra)
        assert "(XEN)" not in serial.wait_for_exit(TIMEOUT)
        assert "probe: done=1" in output.read_text()

    @pytest.mark.parametrize("irq, polled", [(4, False), (3, True)])
    def test_only_a_wrong_irq_is_given_up(self, irq, polled):
        """Summing the initrd keeps dom0 busy beyond the trial, by the count of its instructions."""
        modules, extra = [probe(), bytes(MIB)], ["-icount", "shift=7"]
        result = self.started(f"dom0_mem=16M com1=115200,8n1,0x3f8,{irq}", modules, extra=extra)
        assert ("com1 is polled" in result.log) == polled


class RentedMachines(BootTest):
    BOARD = "pc,pit=off,hpet=off"

    def test_tsc_is_measured_without_pit_and_hpet(self):
        assert "MHz by the ACPI PM timer" in self.started(board=self.BOARD).log

    def test_dom0_runs_and_switches_off_with_no_console_either(self):
        """A panic would leave the machine on."""
        serial = self.power_on(board=self.BOARD, extra=NO_SERIAL_PORT)
        assert "(XEN)" not in serial.wait_for_exit(TIMEOUT)
