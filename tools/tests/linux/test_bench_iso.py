"""The hardware benchmark's image, at a setting that an emulated CPU can finish."""

import re
import subprocess

import pytest

from bench.iso import grub, root
from testbed import Config, boot, emulator, host, images
from testbed.serial import Serial
from testbed.testing import Case

TIMEOUT = 900
USB = ["-device", "qemu-xhci", "-device", "usb-storage,drive=stick,bootindex=0"]
NVME = ["-device", "nvme,drive=stick,serial=stick,bootindex=0"]


@pytest.mark.bench_iso
class BenchImage(Case):
    def build(self, *options):
        small = ["--runs=2", "--goal=/build/release/lib/string.c.o", *options]
        files = [host.BUILD / "xenolith.gz", self.scratch / "stick"]
        host.call("python3", "-m", "bench.iso", "--xen-args=bootscrub=false", *small, *files)

    def boot(self, devices, drive="", qemu="qemu-system-x86_64"):
        hardware = emulator.options(cpu=Config.cpu, board="q35", memory=1400, reboots=True)
        command = [qemu, *hardware, "-vga", "std"]
        command += ["-drive", f"if=none,id=stick,format=raw,file=stick{drive}", *devices]
        log = host.BUILD / "logs" / f"{self.name}.log"
        serial = Serial(command, self.scratch, log, False)
        self.cleanup.callback(serial.close)
        return serial

    def assert_table(self, serial, systems, workloads, deviation=r" \([\d.]+\)"):
        table = serial.expect(r"(?s)Mean \(.*bench: Finished", TIMEOUT)[0]
        assert re.search(r"\n +" + " +".join(systems) + "\n", table)
        for name in [*workloads, "elapsed", "system", "user"]:
            assert re.search(rf"\n{name}, [a-zM ]+( +[\d.]+{deviation}){{{len(systems)}}}\n", table)
        return table

    def test_bios_measures_every_system_and_touches_no_other_disk(self):
        self.build("--workloads=syscall,fault")
        other = self.scratch / "other"
        host.call("/sbin/mke2fs", "-q", "-t", "ext4", "-L", "xenolith-bench", other, "8M")
        before = other.read_bytes()
        serial = self.boot([*USB, "-drive", "if=virtio,format=raw,file=other"])
        serial.expect(r"(?s)booting xenolith.*Xenolith.*Isolation.*xenolith: run 2 of 2", TIMEOUT)
        for system in ("xen", "xen-xpti"):
            serial.expect(rf"(?s)booting {system}\n.*Xen version 4\.17.*{system}: run 2", TIMEOUT)
        native = serial.expect(r"(?s)booting native.*native: run 2 of 2", TIMEOUT)[0]
        assert "(XEN)" not in native
        table = self.assert_table(serial, grub.SYSTEMS, ["syscall", "fault"])
        serial.stop()
        assert other.read_bytes() == before
        saved = re.search(r"syscall, .*", table)[0].encode()
        assert saved in (self.scratch / "stick").read_bytes(), "the table was not saved"

    def test_uefi_runs_every_workload_with_pcids(self):
        self.build("--systems=xenolith", "--runs=1")
        devices = [*NVME, *boot.uefi_firmware(self.scratch), "-device", "tlbcpu,mode=sticky"]
        serial = self.boot(devices, qemu=images.emulator())
        serial.expect("Isolation of dom0: XPTI on; PCID on", TIMEOUT)
        self.assert_table(serial, ["xenolith"], root.WORKLOADS, deviation="")

    def test_read_only_medium_is_named(self):
        self.build()
        cd = ["-device", "ide-cd,drive=stick,bootindex=0"]
        for devices in (USB, cd):
            serial = self.boot(devices, ",readonly=on")
            serial.expect("bench: The medium is read-only", TIMEOUT)
            serial.stop()

    def test_root_builds_the_whole_hypervisor_and_the_job(self):
        (self.scratch / "work.tar").write_bytes(root.work(self.scratch))
        top = self.scratch / "root"
        top.mkdir()
        for archive in (root.toolchain(), self.scratch / "work.tar"):
            host.call("tar", "-xf", archive, "-C", top, "--exclude=./dev/*")
        for folder in ("dev", "tmp"):
            (top / folder).mkdir(exist_ok=True)
        self.cleanup.callback(host.call, *host.as_root(), "rm", "-rf", top)
        make = [*host.as_root(), "chroot", top, "env", "-i", "PATH=/usr/bin:/bin", "make", "-s"]
        host.call(*make, "-C", "/job")
        host.call(*make, "-C", "/src/xen", "BUILD=/build")
        assert (top / "build/xenolith.gz").stat().st_size > 0


class Table:
    def test_gives_mean_and_sample_deviation_and_names_a_missing_system(self):
        command = ["awk", "-v", "names=a,b", "-f", root.HERE / "files/table.awk"]
        samples = "a cpus 4\na fork 20000\na fork 30000\na fork 40000\na user 1\na user 2\n"
        lines = subprocess.check_output(command, input=samples, text=True).splitlines()
        assert [" ".join(line.split()) for line in lines] == [
            "a b",
            "CPUs 4 no result",
            "fork, k ticks 30.0 (10.0) no result",
            "user, s 1.50 (0.71) no result",
        ]
