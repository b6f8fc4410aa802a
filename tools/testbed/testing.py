"""What the tests in tools/tests/*/test_*.py share."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from . import host
from .config import Config
from .machine import Machine
from .shell import Shell

# "WARNING: See" and "WARNING: Spectre" are advice about a CPU that lacks new microcode.
KERNEL_COMPLAINT = re.compile(r".*(WARNING(?!: See |: Spectre )|\bBUG\b|\bOops\b|Call Trace:).*")
WHOLE_WARNING = re.compile(r"WARNING: CPU: (?s:.*?)---\[ end trace")


def is_about_early_random_numbers(warning: str) -> bool:
    """For two minutes after its boot, Linux reads the uptime when it makes random numbers.  If its
    allocator wants some during a suspend, it warns that the clock is stopped.  No harm is done."""
    return "ktime_get_seconds" in warning.splitlines()[0] and "crng_" in warning


def kernel_complaints(log: str) -> str:
    """Linux's log from its first complaint on, or nothing if it has none."""
    for warning in filter(is_about_early_random_numbers, WHOLE_WARNING.findall(log)):
        log = log.replace(warning, "")
    first = KERNEL_COMPLAINT.search(log)
    return "".join(log.partition(first[0])[1:]) if first else ""


class Case:
    """For tests whose helpers start things that must end with the test."""

    name: str  # of the running test, fit for its log file
    cleanup: ExitStack  # unwinds when the test ends
    scratch: Path  # unlike pytest's tmp_path it is removed at once, since it may hold whole disks

    @pytest.fixture(autouse=True)
    def case(self, request: pytest.FixtureRequest) -> Iterator[None]:
        self.name = re.sub(r"\W+", "-", f"{type(self).__name__} {request.node.name}").strip("-")
        with host.scratch() as self.scratch, ExitStack() as self.cleanup:
            yield


class MachineTest(Case):
    """Boots one machine for all the tests of a class."""

    config = Config()
    machine_type = Machine
    machine: Machine

    @classmethod
    def configure(cls) -> Config:
        """Whatever takes work to make goes here, so that it is made only for a test that runs."""
        return cls.config

    @classmethod
    def prepare(cls) -> None:
        """Runs once, between the boot and the first test."""

    @pytest.fixture(scope="class", autouse=True)
    def booted_machine(self) -> Iterator[None]:
        cls = type(self)
        cls.config = replace(cls.configure(), name=cls.__name__)
        with cls.machine_type(cls.config) as cls.machine:
            cls.machine.quieten()
            cls.prepare()
            yield

    def assert_clean_log(self, domain: Shell) -> None:
        log = domain.check("dmesg")
        assert "Linux version" in log, "the start of the log is lost"
        assert kernel_complaints(log) == ""
