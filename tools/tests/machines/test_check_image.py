"""The entry "Check this machine" of the image for real machines."""

import re
import shutil
import subprocess

import pytest

from bench.iso import check
from testbed import Config, boot, emulator, host
from testbed.pv.catalogue import places
from testbed.serial import Serial
from testbed.testing import Case

TIMEOUT = 1800
CD = ["-device", "ide-cd,drive=medium,bootindex=0"]
STICKY_TLB = ["-device", "tlbcpu,mode=sticky"]
USB = ["-device", "qemu-xhci", "-device", "usb-storage,drive=medium,bootindex=0"]


@pytest.mark.long
class CheckImage(Case):
    def last_screen(self, options, devices, cpus, memory, qemu=None):
        files = [host.BUILD / "xenolith.gz", self.scratch / "medium"]
        host.call("python3", "-m", "bench.iso", "--check-only", *options, *files)
        hardware = emulator.options(cpu=Config.cpu, cpus=cpus, board="q35", memory=memory)
        command = [emulator.program(qemu), *hardware, *emulator.MONITOR, "-vga", "std", *devices]
        command += ["-drive", "if=none,id=medium,format=raw,file=medium,readonly=on"]
        self.serial = Serial(command, self.scratch, host.BUILD / "logs" / f"{self.name}.log")
        self.cleanup.callback(self.serial.close)
        screen = self.serial.expect(r"(?s)Check this machine: .*switch off\.\n", TIMEOUT)[0]
        assert len(screen.splitlines()) < 25 and max(map(len, screen.splitlines())) < 80
        assert self.lines_on_the_display() >= len(screen.splitlines())
        return screen

    def lines_on_the_display(self):
        """Counts the bands, a character high, that have a lit pixel.  The picture is kept."""
        picture = host.BUILD / "logs" / f"{self.name}.ppm"
        self.serial.monitor(f'screendump "{picture}"')
        _, size, _, pixels = picture.read_bytes().split(b"\n", 3)
        band = int(size.split()[0]) * 3 * 16
        return sum(any(pixels[start:start + band]) for start in range(0, len(pixels), band))

    def test_bios_and_cd_run_every_pv_test_and_fail_where_linux_has_no_room(self):
        screen = self.last_screen([], [*CD, *STICKY_TLB], cpus=1, memory=640)
        assert screen.startswith("Check this machine: FAIL"), screen
        for fact in ("BIOS, SeaBIOS", " 0 failed", "failed on CPU 0", "no warnings"):
            assert fact in screen
        runnable = [place for place in places().values() if place in ("IN_BOTH", "IN_DOMU")]
        assert int(re.search(r"(\d+) passed", screen)[1]) > 0.9 * len(runnable)

    def test_uefi_and_usb_pass_on_two_cpus_and_leave_the_disk_alone(self):
        disk = ["-drive", "if=none,id=disk,driver=null-co,read-zeroes=on"]
        disk += ["-device", "nvme,drive=disk,serial=disk"]
        devices = [*USB, *disk, *boot.uefi_firmware(self.scratch)]
        options = ["--pv-filter=new_mapping_shows,flushes_reach_the_other"]
        screen = self.last_screen(options, devices, cpus=2, memory=1024, qemu="qemu-system-x86_64")
        assert screen.startswith("Check this machine: PASS"), screen
        for fact in ("UEFI", "Haswell", "Errata", "meltdown", "MHz", "2 passed", "on 2 CPUs"):
            assert fact in screen
        # The firmware itself may read a partition table.
        assert re.search(r"disk: rd_bytes=\d+ wr_bytes=0 ", self.serial.monitor("info blockstats"))


# Gives each guest the console that the test has prepared for its number of finished tests.
XL = r"""#!/bin/sh
case $1 in
create) cp "resume-$(echo "$*" | sed 's/.*resume=\([0-9]*\).*/\1/')" \
    "guest-$(echo "$*" | sed "s/.*name='\([^']*\).*/\1/").log" ;;
dmesg) echo "(XEN) Domain 3 crashed: for the right reason" ;;
esac
"""


class Verdicts(Case):
    def run(self, consoles):
        (self.scratch / "xl").write_text(XL)
        (self.scratch / "xl").chmod(0o755)
        for finished, lines in consoles.items():
            text = "".join(f"pv: {line}\r\n" for line in lines)
            (self.scratch / f"resume-{finished}").write_text(text)
        command = [shutil.which("sh"), check.SCRIPTS / "pv-tests", "2", ""]
        path = {"PATH": f"{self.scratch}:/usr/bin:/bin"}
        return subprocess.check_output(command, cwd=self.scratch, env=path, text=True).splitlines()

    def test_a_crash_passes_only_with_the_announced_reason(self):
        consoles = {
            0: ["RUN a", "PASS a", "RUN b", "SKIP b", "RUN c"],
            3: ["RUN d", "CRASH the right reason"],
            4: ["RUN e", "CRASH another reason"],
            5: ["RUN f", "CRASH the right reason", "FAIL f"],
            6: ["DONE"],
        }
        assert self.run(consoles) == ["PASS a", "SKIP b", "FAIL c", "PASS d", "FAIL e", "FAIL f"]

    def test_a_guest_that_does_not_start_is_a_failure(self):
        assert self.run({}) == ["FAIL the_guest_did_not_start"]
