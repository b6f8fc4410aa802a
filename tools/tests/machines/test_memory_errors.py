"""Machine checks and memory errors, injected by QEMU's monitor."""

import re
import socket
import struct
from contextlib import closing

import pytest

from testbed import Config, Guest, host
from testbed.testing import MachineTest
from tests.boot.probing import TIMEOUT, BootTest, finish, probe
from tests.isolation.test_small_guests import address_of
from tests.machines.debugger import Debugger

pytestmark = pytest.mark.long

# A bank's status: the patrol scrubber's find, and a load of poison on each vendor's CPUs.
PATROL, INTEL_LOAD, AMD_LOAD = 0xBD000000000000C0, 0xBD80000000000134, 0xBC00080001010135
# The global status.
RESUMABLE, CULPRIT, LOCAL = 0x5, 0x6, 0x8
WHOLE_FRAME = 0x8C
VECTOR_NMI, SELECTOR_MACHINE_CHECK_CODE = 2, 0xE038


def inject(serial, status, global_status, frame, cpu=0, broadcast=False):
    numbers = f"{cpu} 2 {status:#x} {global_status:#x} {frame << 12:#x} {WHOLE_FRAME:#x}"
    reply = serial.monitor(f"mce {'-b ' if broadcast else ''}{numbers}")
    assert not re.search("Invalid|support|disabled|triple", reply)


class AtOneInstruction(BootTest):
    FREE_FRAME = 0x2000

    def stop_before_dom0(self, options="", extra=(), **machine):
        probe()
        self.dom0_start = address_of("probe", host.BUILD / "tests/boot/like-linux")
        path = self.folder() / "gdb"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            listener.listen()
            extra = [*extra, *Debugger.emulator_options(path)]
            self.serial = self.power_on(f"dom0_mem=32M {options}", extra=extra, **machine)
            self.debugger = self.cleanup.enter_context(closing(Debugger(listener, TIMEOUT)))

    def run_to_the_end(self):
        self.debugger.resume()
        return finish(self.serial)

    def nmi_handlers_instructions(self, gate):
        self.serial.monitor("nmi")
        self.debugger.run_to(gate)
        addresses = []
        while (now := self.debugger.registers())["cs"] % 4 == 0:
            addresses.append(now["rip"])
            self.debugger.step()
        self.debugger.run_to(self.dom0_start)
        return list(dict.fromkeys(addresses))

    @pytest.mark.parametrize("xpti", ["true", "false"])
    def test_second_nmi_waits_wherever_a_machine_check_interrupts_the_first(self, xpti):
        self.stop_before_dom0(f"xpti={xpti} spec-ctrl=verw")
        debugger = self.debugger
        debugger.run_to(address_of("entry_run_guests"))
        gate = debugger.read_word(address_of("entry_vector_stubs") + 8 * VECTOR_NMI)
        debugger.run_to(self.dom0_start)
        before = debugger.registers()
        addresses = self.nmi_handlers_instructions(gate)
        assert len(addresses) > 80

        for address in addresses:
            self.serial.monitor("nmi")
            debugger.run_to(address)
            interrupted = debugger.registers()
            inject(self.serial, PATROL, RESUMABLE | LOCAL, self.FREE_FRAME)
            self.serial.monitor("nmi")
            debugger.run_to(address)
            while debugger.registers()["cs"] == SELECTOR_MACHINE_CHECK_CODE:  # they share code
                debugger.step()
                debugger.run_to(address)
            assert debugger.registers() == interrupted, hex(address)

            debugger.step()
            debugger.run_to(gate)
            assert debugger.read_word(debugger.registers()["rsp"] + 8) & 0xFFFF == before["cs"]
            debugger.run_to(self.dom0_start)
            assert debugger.registers() == before, hex(address)
        log = self.assert_started(self.run_to_the_end()).log
        assert log.count("bank 2: uncorrected") == len(addresses)

    @pytest.mark.parametrize("cpu", [0, 3], ids=["online", "parked"])
    def test_broadcast_is_survived_whichever_cpu_has_the_error(self, cpu):
        self.stop_before_dom0("smt=0", ["-smp", "4,cores=2,threads=2"], cpus=4)
        self.debugger.run_to(self.dom0_start)
        inject(self.serial, PATROL, RESUMABLE, self.FREE_FRAME, cpu, broadcast=True)
        log = self.assert_started(self.run_to_the_end()).log
        assert log.count(f"Frame {self.FREE_FRAME:#x} is retired") == 1

    @pytest.mark.parametrize(
        "cpu, status", [(Config.cpu, INTEL_LOAD), ("EPYC", AMD_LOAD)], ids=["intel", "amd"]
    )
    def test_dom0_that_consumes_an_error_is_crashed(self, cpu, status):
        self.stop_before_dom0(cpu=cpu, cpus=2)
        self.debugger.run_to(self.dom0_start)
        running = int(re.search(r"thread:(\w+)", self.debugger.ask("?"))[1], 16) - 1
        inject(self.serial, status, CULPRIT, self.FREE_FRAME, running)
        log = self.run_to_the_end().log
        assert f"Frame {self.FREE_FRAME:#x} is retired" in log
        assert "Domain 0 crashed: it consumed a hardware error" in log
        assert "probe:" not in log

    def test_hypervisor_that_consumes_an_error_panics(self):
        self.stop_before_dom0()
        self.debugger.run_to(address_of("entry_run_guests"))
        inject(self.serial, INTEL_LOAD, CULPRIT, self.FREE_FRAME)
        self.assert_refused(self.run_to_the_end(), "the hypervisor consumed the error")


class DebianWithBadMemory(MachineTest):
    config = Config(loader="qemu", xen_args="dom0_max_vcpus=1 dom0_vcpus_pin")
    # Memory is given out from the top, so these stay free.
    FREE_FRAMES = 0x1800, 0x1801

    def status(self, frame):
        return re.findall(r"PAGE_(\w+)", self.machine.check(f"xen-hptool mem-status {frame:x}"))

    def wait_for_log(self, text):
        self.machine.check(f"until xl dmesg | grep -q '{text}'; do sleep 1; done", 120)

    def stop_cpu_1_in_a_process(self):
        """Gives the frame of the code that it is running."""
        monitor = self.machine.serial.monitor
        for _ in self.machine.serial.watch(120):
            monitor("stop")
            state = monitor("info registers 1")
            if found := re.search(r"RIP=(0000\w+) .* CPL=3", state):
                monitor("cpu 1")
                return int(re.search(r"gpa: (\w+)", monitor(f"gva2gpa 0x{found[1]}"))[1], 16) >> 12
            monitor("cont")

    def test_a_hptool_takes_a_frame_offline_and_back(self):
        frame = self.FREE_FRAMES[0]
        assert self.status(frame) == ["ONLINED"]
        assert "offlined successfully" in self.machine.check(f"xen-hptool mem-offline {frame:x}")
        assert self.status(frame) == ["OFFLINED"]
        assert "onlined successfully" in self.machine.check(f"xen-hptool mem-online {frame:x}")
        assert self.status(frame) == ["ONLINED"]
        assert self.machine.run("xen-hptool mem-offline fee00").status != 0

    def test_b_scrubbers_find_is_retired_and_reaches_mcelog(self):
        frame = self.FREE_FRAMES[1]
        inject(self.machine.serial, PATROL, RESUMABLE, frame, broadcast=True)
        self.wait_for_log(f"Frame {frame:#x} is retired")
        assert self.status(frame) == ["BROKEND", "OFFLINED"]
        assert self.machine.run(f"xen-hptool mem-online {frame:x}").status != 0
        dump = self.machine.check("dd if=/dev/mcelog bs=8192 count=1 2>/dev/null | od -An -vtx1")
        assert struct.pack("<3Q", PATROL, WHOLE_FRAME, frame << 12) in bytes.fromhex(dump)

    def test_c_guest_is_crashed_when_it_consumes_an_error_and_not_before(self):
        settings = {"vcpus": 1, "cpus": "1", "disk": [], "vif": [], "on_crash": "preserve"}
        guest, serial = Guest(self.machine, **settings).create(), self.machine.serial
        guest.check("(while :; do :; done) >/dev/null 2>&1 &")
        frame = self.stop_cpu_1_in_a_process()
        inject(serial, PATROL, RESUMABLE | LOCAL, frame, cpu=1)
        serial.monitor("cont")
        self.wait_for_log(f"Frame {frame:#x} will be retired when domain 1 frees it")
        assert self.status(frame)[:2] == ["OFFLINE_PENDING", "BROKEND"]
        assert guest.check("echo alive") == "alive\n"

        self.machine.check("true")
        self.stop_cpu_1_in_a_process()
        inject(serial, INTEL_LOAD, CULPRIT, frame, cpu=1, broadcast=True)
        serial.monitor("cont")
        self.wait_for_log("Domain 1 crashed: it consumed a hardware error on CPU 1")
        guest.destroy()
        assert self.machine.domains() == ["Domain-0"]
        assert self.status(frame) == ["BROKEND", "OFFLINED"]
        self.assert_clean_log(self.machine)
