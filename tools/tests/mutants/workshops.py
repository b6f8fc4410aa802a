"""Copies of the sources in which a fault is built and shown to its test, one at a time."""

import os
import shutil
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from testbed import host, pv

from .catalogue import PV_MODES, SWITCHER_TESTS, Catcher, Mutant

# A fault may leave a variable or a function unused.
MAKE = ["make", "-s", f"-j{os.cpu_count()}", "WARNINGS=-w"]
HANG_SECONDS = 20
# Any change to the code moves the seed at which a race shows, so the short pass is not enough.
RACE_SETTINGS = {"RACE_EFFORT": "15", "RACE_REPLAYS": "0"}
DEBIAN_PYTHON = "/usr/bin/python3"  # the one that has pytest


def mirror(source: Path, target: Path) -> None:
    """Makes `target` the same as `source`, with the times that make goes by."""
    host.call("rsync", "--archive", "--delete", "--mkpath", "--modify-window=-1",
              f"{source}/", target)


class Workshop(ABC):
    """`work` is set back to `clean` after each fault, so that only the fault is ever compiled."""

    def __init__(self, name: str) -> None:
        self.work = host.BUILD / "mutants" / name
        self.clean = self.work.with_name(f"{name}-clean")
        self.build = self.work / "build"

    @abstractmethod
    def make(self, catchers: Iterable[Catcher]) -> None:
        """Builds what these catchers test."""

    @abstractmethod
    def failure(self, catcher: Catcher) -> str | None:
        """What went wrong, unless the catcher passes on what was last built."""

    def prepare(self, catchers: set[Catcher]) -> None:
        """It reuses the objects of an earlier run."""
        self.clean.mkdir(parents=True, exist_ok=True)
        mirror(self.clean, self.work)
        for folder in ("xen", "tools/tests/host"):
            mirror(host.TOP / folder, self.work / folder)
        shutil.copy2(host.TOP / "Config.mk", self.work)
        self.make(catchers)
        mirror(self.work, self.clean)
        self.require_passes(catchers)

    def require_passes(self, catchers: set[Catcher]) -> None:
        for catcher in catchers:
            if failure := self.failure(catcher):
                raise host.Failure(f"without any fault, there is a failure: {failure}")

    def try_out(self, mutant: Mutant) -> str | None:
        """What caught it, if anything did."""
        try:
            (self.work / "xen" / mutant.file).write_text(mutant.source())
            self.make([mutant.catcher])
            return self.failure(mutant.catcher)
        finally:
            mirror(self.clean, self.work)


class HostWorkshop(Workshop):
    def make(self, catchers: Iterable[Catcher]) -> None:
        programs = " ".join(catcher.name for catcher in catchers)
        folder = self.work / "tools/tests/host"
        host.call(*MAKE, "-C", folder, f"BUILD={self.build}", f"ONLY={programs}")

    def failure(self, catcher: Catcher) -> str | None:
        """The program is stopped at its first failure, with the child that it runs each test in."""
        with subprocess.Popen(
            [self.build / "host" / catcher.name],
            env=os.environ | RACE_SETTINGS,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            errors="replace",
            process_group=0,
        ) as program:
            assert program.stdout
            try:
                failures = (line for line in program.stdout if line.startswith("FAIL "))
                return next((line.split()[1] for line in failures), None)
            finally:
                os.killpg(program.pid, signal.SIGKILL)


class Noticed(Exception):
    """Ends a boot at the first sign of a fault."""


def stop_at_a_panic(line: str) -> None:
    if "(XEN) Panic" in line:
        raise Noticed("a panic")


def stop_at_a_failure(result: pv.Result) -> None:
    if result.verdict == "FAIL":
        raise Noticed(f"a hang or a reset in {result.name}" if result.stopped else result.name)


def symbols(*files: Path) -> dict[str, int]:
    rows = map(str.split, subprocess.check_output(["nm", *files], text=True).splitlines())
    return {row[2]: int(row[0], 16) for row in rows if len(row) == 3}


class ImageWorkshop(Workshop):
    def make(self, catchers: Iterable[Catcher]) -> None:
        """Link-time optimisation would take most of the time.  No assertion may help a test.

        The tests of the machine code need -g1, to find the functions that were inlined.
        """
        host.call(*MAKE, "-C", self.work / "xen", f"BUILD={self.build}", "DEBUG=0",
                  "OPTIMISE_release=-O1 -g1")

    def boot(self, mode_name: str, names: list[str]) -> dict[str, pv.Result]:
        mode = PV_MODES[mode_name]
        if mode.model:
            addresses = symbols(self.build / "xenolith.elf", pv.runner.guest())
            mode = replace(mode, model=mode.model.format_map(addresses))
        settings = pv.Settings(
            timeout=HANG_SECONDS, on_line=stop_at_a_panic, on_result=stop_at_a_failure
        )
        return pv.run(mode, names, self.build / "xenolith.gz", settings)

    def require_passes(self, catchers: set[Catcher]) -> None:
        """One boot serves all the PV tests of a mode."""
        booted = {catcher for catcher in catchers if catcher.kind == "pv"}
        super().require_passes(catchers - booted)
        for mode in sorted({catcher.mode for catcher in booted}):
            try:
                self.boot(mode, [catcher.name for catcher in booted if catcher.mode == mode])
            except Noticed as sign:
                raise host.Failure(f"without any fault, mode {mode} ends with {sign}") from None

    def failure(self, catcher: Catcher) -> str | None:
        if catcher.kind == "switcher":
            return catcher.name if self.machine_code_fails(catcher.name) else None
        try:
            self.boot(catcher.mode, [catcher.name])
        except Noticed as sign:
            return str(sign)
        return None

    def machine_code_fails(self, test: str) -> bool:
        """Without conftest.py, which would build the real sources over the faulty image."""
        command = [DEBIAN_PYTHON, "-m", "pytest", "--noconftest", "-k", test]
        command += map(str, SWITCHER_TESTS)
        environment = os.environ | {"BUILD": str(self.build)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode not in (0, 1):
            raise host.Failure(f"pytest could not run {test}:\n{done.stdout}{done.stderr}")
        return done.returncode == 1
