"""What a failure leaves behind.  The failures are patched into a copy of the real image."""

import json
import os
import re
import subprocess

import pytest

from testbed import Config, host
from testbed.testing import MachineTest
from tests.boot.probing import KIB, MACHINE, MIB, TIMEOUT, BootTest, finish, hypervisor, probe

pytestmark = pytest.mark.long

ELF = MACHINE.hypervisor.with_suffix(".elf")
SPIN = bytes.fromhex("ebfe")
UNDEFINED = bytes.fromhex("0f0b")
RECURSE = bytes.fromhex("e8fbffffff")
BLOCK_FOR_EVER = bytes.fromhex("b81d000000 bf01000000 0f05 ebf2")  # SCHEDOP_block
PRINT_AND_POWER_OFF = bytes.fromhex(
    "bb00010000"  # 256 times,
    "b812000000 31ff be00040000 488d1500000000 0f05 ffcb 75e7"  # write 1 KiB of its own code
    "6a00 4889e6 bf02000000 b81d000000 0f05"  # SCHEDOP_shutdown
)
RESET_AT_ONCE = bytes.fromhex("b0fe e664 ebfe")

# The probe's last hypercall is the first to reach it.
VICTIM = "domain_shutdown"
FOUND = "The last boot ended without a shutdown"


def disassembly(*options):
    command = ["objdump", "-d", "--no-show-raw-insn", *options, ELF]
    return subprocess.check_output(command, text=True)


def address_of(name):
    symbols = subprocess.check_output(["nm", ELF], text=True)
    return int(re.search(rf"(?m)^(\w+) \w {name}$", symbols)[1], 16)


def dom0_that_runs(code):
    kernel = bytearray(probe())
    command = ["objdump", "-F", "--disassemble=_start", host.BUILD / "tests/boot/like-linux"]
    listing = subprocess.check_output(command, text=True)
    start = int(re.search(r"<_start> \(File Offset: (\w+)", listing)[1], 16)
    kernel[start:start + len(code)] = code
    return [bytes(kernel)]


def traces(log):
    blocks = re.findall(r"Call trace:\n((?:.*\[<.*\n)+)", log)
    return [[(int(a, 16), name) for a, name in re.findall(r"<(\w+)>\] (\w+)", b)] for b in blocks]


class Evidence(BootTest):
    def patched(self, address, code):
        image, offset = bytearray(hypervisor()), address - address_of("image_start")
        image[offset:offset + len(code)] = code
        path = self.folder() / "patched"
        path.write_bytes(image)
        return path

    def report_after(self, code, options=""):
        serial = self.power_on(options, hypervisor=self.patched(address_of(VICTIM), code))
        serial.expect("probe: done=1\n", TIMEOUT)
        return finish(serial).log

    def assert_true_chain(self, trace, first, last):
        """Each return address follows a call, and the chain goes all the way to the entry code."""
        assert [trace[0][1], trace[-1][1]] == [first, last]
        for address, _ in trace[1:]:
            call = disassembly(f"--start-address={address - 5}", f"--stop-address={address}")
            assert re.search(r"\tcall ", call), trace


class Backtraces(Evidence):
    def test_fault_has_the_chain_from_the_hypercall_to_the_faulting_function(self):
        log = self.report_after(UNDEFINED)
        assert "Exception 6 in the hypervisor" in log
        self.assert_true_chain(traces(log)[0], VICTIM, "save_syscall")

    def test_panic_of_the_boot_has_the_chain_from_the_entry_point(self):
        (trace,) = traces(self.boot(modules=[b"no kernel"]).log)
        names = [name for _, name in trace]
        assert "panic" in names and names[-2] == "boot_main"

    def test_stack_overflow_shows_the_recursion(self):
        log = self.report_after(RECURSE)
        assert "Double fault" in log
        assert [name for _, name in traces(log)[0]] == [VICTIM] * 24


class Watchdog(Evidence):
    options = "watchdog watchdog_timeout=2"

    def test_only_cpu_is_stuck(self):
        log = self.report_after(SPIN, self.options)
        assert "Watchdog: CPU 0 has taken no interrupt for 2 s" in log
        assert "CPU 0 is in the hypervisor, for domain 0, vCPU 0" in log
        self.assert_true_chain(traces(log)[0], VICTIM, "save_syscall")

    def test_all_cpus_are_stuck(self):
        image = self.patched(address_of("handle_first_exit"), SPIN)
        log = self.boot(self.options, hypervisor=image, cpus=3, board="q35", cpu="EPYC").log
        assert re.findall(r"CPU (\d) is in the hypervisor", log) == ["1", "2", "0"]
        assert [trace[0][1] for trace in traces(log)] == ["handle_first_exit"] * 3

    def test_second_cpu_is_stuck_while_the_first_is_healthy(self):
        listing = disassembly("--disassemble=secondary_main")
        (call,) = re.findall(r"(\w+):\tcall .*<pv_run>", listing)
        image = self.patched(int(call, 16), SPIN)
        options = f"{self.options} dom0_max_vcpus=1 dom0_vcpus_pin"
        log = self.boot(options, dom0_that_runs(BLOCK_FOR_EVER), hypervisor=image, cpus=2).log
        assert "Watchdog: CPU 1 has taken no interrupt" in log
        assert traces(log)[-1][0][1] == "secondary_main"

    def test_idle_host_is_left_alone_and_other_nmis_still_reach_dom0(self):
        options = f"{self.options} guest_loglvl=all"
        serial = self.power_on(options, dom0_that_runs(BLOCK_FOR_EVER), cpus=2)
        serial.expect("with NMIs from the PIT(?s:.*)Serial input to DOM0", TIMEOUT)
        for _ in serial.watch(8):
            pass
        assert "Panic" not in serial.text and "machine's NMI" not in serial.text
        serial.monitor("nmi")
        serial.expect("gets the machine's NMI", TIMEOUT)


class CrashRecord(Evidence):
    def check_survives(self, code, **machine):
        image = self.patched(address_of(VICTIM), code)
        serial = self.power_on("no-noreboot", hypervisor=image, reboots=True, **machine)
        serial.expect("Serial input to DOM0", TIMEOUT)
        assert FOUND not in serial.text.partition("Serial input to DOM0")[0]
        serial.expect("Panic on CPU|Xenolith .*interface", TIMEOUT)
        serial.expect("Serial input to DOM0", TIMEOUT)
        assert FOUND in serial.text

    def test_survives_a_panic_the_bios_and_grub(self):
        self.check_survives(UNDEFINED, loader="multiboot2")

    def test_survives_a_sudden_reset_uefi_and_grub(self):
        self.check_survives(RESET_AT_ONCE, loader="multiboot2", firmware="uefi", memory=512)


class StalledLine(Evidence):
    def test_dom0_prints_to_the_end_though_nobody_reads_and_the_watchdog_bears_it(self):
        pipe = self.folder() / "line"
        os.mkfifo(f"{pipe}.in")
        os.mkfifo(f"{pipe}.out")
        far_end = os.open(f"{pipe}.out", os.O_RDONLY | os.O_NONBLOCK)
        self.cleanup.callback(os.close, far_end)
        options = "console=com2 com2=115200 watchdog watchdog_timeout=1"
        modules = dom0_that_runs(PRINT_AND_POWER_OFF)
        serial = self.power_on(options, modules, extra=["-serial", f"pipe:{pipe}"])
        serial.wait_for_exit(TIMEOUT)
        assert serial.status == 0

        # A panic would have halted. The pipe is full, and has only part of the text.
        assert 32 * KIB < len(os.read(far_end, MIB)) < 256 * KIB


class LastCrash(MachineTest):
    config = Config(cpus=1, reboots=True, xen_args="watchdog")

    def test_debian_shows_the_panic_of_the_boot_before(self):
        machine = self.machine
        assert "no record of a crash" in machine.check("xenolithctl last-crash")
        assert "machine's NMI" not in machine.check("xl dmesg")

        # An uncorrected error that has corrupted the CPU's context.
        machine.serial.monitor("mce 0 1 0xb200000000000000 4 0 0")
        machine.serial.expect("Panic on CPU", machine.timeout)
        machine.wait_for_dom0()

        record = json.loads(machine.check("xenolithctl --json last-crash"))
        assert record["ending"] == "crash" and record["time"]
        assert re.search("(?s)^.XEN. Xenolith .*Call trace.*Fatal machine check", record["log"])
        assert record["log"].endswith("Reboot in five seconds...\n")
