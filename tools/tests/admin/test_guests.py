"""Programs that ask the most of a PV guest: 32-bit ones, a debugger, stress-ng and selftests."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from bench.peers import debian_xen
from testbed import MORE_PACKAGES, Guest, Machine
from testbed.testing import MachineTest
from tests.admin.guest_software import ONE_CPU, program, selftests

SELFTEST_SECONDS = 1800  # syscall_numbering traces some 100,000 system calls
# Not madvise, which trips a warning of Linux 6.1 about its own batched PTE writes under PV.
STRESSORS = {
    "memory": "brk cache fault malloc memcpy mincore mmap mmapfork mprotect mremap shm"
    " stack tlb-shootdown vm vm-rw",
    "process": "clone daemon exit-group fork futex kill pipe pthread ptrace switch vfork wait"
    " yield",
    "signal": "sigabrt sigchld sigfd sigfpe signal signest sigpending sigq sigrt sigsegv"
    " sigsuspend sigtrap",
    "cpu": "atomic branch context cpu fp-error longjmp matrix qsort str vecmath",
}
STRESS_OPTIONS = "--verify --timeout 2 --vm-bytes 16M --mmap-bytes 16M --mremap-bytes 16M"


class DebianGuest(Guest):
    """It mounts dom0's own system read-only, and can run its programs."""

    def __init__(self, machine):
        root = machine.check("sync; findfs LABEL=dom0").strip()
        disk = f"vdev=xvda,access=ro,backendtype=phy,script=block-quick,target={root}"
        super().__init__(machine, memory=320, vif=[], disk=[disk])

    def create(self):
        super().create()
        self.check(
            "mkdir /debian /dev/shm && mount -r -t ext4 /dev/xvda /debian"
            " && for name in proc sys dev tmp; do mount -o bind /$name /debian/$name; done"
        )
        return self

    def in_debian(self, command, timeout=None):
        return self.run(f"chroot /debian /usr/bin/env -C /tmp {command}", timeout)

    def failed_selftests(self, names):
        """Each one's status, and the checks that it says have failed."""
        failures = {}
        for name in names:
            command = f"/programs/{name} >/tmp/output 2>&1"
            if status := self.in_debian(command, SELFTEST_SECONDS).status:
                failures[name] = status, self.run("grep FAIL /tmp/output").output
        return failures


def files():
    paths = [program("calls32", "-m32"), program("vectors"), program("debuggee", "-g", "-O0")]
    unwinder = "/usr/lib32/libgcc_s.so.1"
    return {unwinder: Path(unwinder)} | {f"/programs/{p.name}": p for p in [*paths, *selftests()]}


@pytest.mark.long
class Programs(MachineTest):
    config = replace(ONE_CPU, packages=MORE_PACKAGES, guest_modules=["crc32c_generic", "ext4"])

    @classmethod
    def configure(cls):
        return replace(cls.config, files=files())

    @classmethod
    def prepare(cls):
        cls.guest = DebianGuest(cls.machine).create()

    def test_32_bit_program_calls_by_int80_and_sysenter(self):
        assert self.guest.in_debian("/programs/calls32") == (0, "int80 sysenter\n")

    def test_avx_registers_survive_switches_of_process_and_domain(self):
        self.machine.check("{ /programs/vectors; echo $?; } >/run/vectors 2>&1 &")
        assert self.guest.in_debian("/programs/vectors") == (0, "")
        wait = "until [ -s /run/vectors ]; do sleep 1; done; cat /run/vectors"
        assert self.machine.check(wait) == "0\n"

    def test_debugger_steps_breaks_and_watches(self):
        steps = {
            "break first": "Breakpoint 1 at",
            "run": "Breakpoint 1, first",
            "stepi": r"\n7\t",
            "watch written": "Hardware watchpoint 2",
            "continue": "Old value = 41\nNew value = 42",
            # Temporary, since QEMU reports a single step onto a watchpoint as two nested traps.
            "thbreak second": "Hardware assisted breakpoint 3",
            "cont": "Temporary breakpoint 3, second",
            "awatch only_read": "Hardware access",
            "c": "Value = 7",
            "c 1": "exited normally",
        }
        script = " ".join(f"-ex '{command}'" for command in steps)
        output = self.guest.in_debian(f"gdb -nx -batch {script} /programs/debuggee").output
        assert re.search("(?s)" + ".*".join(steps.values()), output)

    @pytest.mark.parametrize("stressor", " ".join(STRESSORS.values()).split())
    def test_stress_ng_verifies_its_work(self, stressor):
        status, output = self.guest.in_debian(f"stress-ng {STRESS_OPTIONS} --{stressor} 1")
        assert status == 0, output
        assert " successful run completed" in output

    def test_zz_log_is_clean(self):
        self.assert_clean_log(self.guest)
        self.assert_clean_log(self.machine)

    def test_zzz_selftests_fail_only_as_they_do_on_xen(self):
        """Some need a real CPU or ring 0, and one makes any PV kernel oops, so they come last."""
        names = [path.name for path in selftests()]
        assert len(names) > 40
        failures = self.guest.failed_selftests(names)
        print(f"    {len(names) - len(failures)} of {len(names)} pass; not {', '.join(failures)}")
        self.machine.serial.stop()
        with Machine(replace(self.config, name="ProgramsOnXen", hypervisor=debian_xen())) as xen:
            assert failures == DebianGuest(xen).create().failed_selftests(failures)
