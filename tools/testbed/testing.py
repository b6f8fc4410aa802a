"""What the tests in tools/tests/*/test_*.py share."""

import re
import unittest
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from .config import Config
from .machine import Machine
from .shell import Shell

Test = TypeVar("Test")

# "WARNING: See" is advice about a CPU that lacks new microcode.
KERNEL_COMPLAINT = re.compile(r".*(WARNING(?!: See )|\bBUG\b|\bOops\b|Call Trace:).*")


def suite(name: str) -> Callable[[Test], Test]:
    """Take a long test, or a class of them, out of `make test` and into a named suite."""

    def mark(test: Test) -> Test:
        setattr(test, "suite", name)
        return test

    return mark


class MachineTest(unittest.TestCase):
    """Boots one machine for all the tests of a class."""

    config = Config()
    machine: Machine

    @classmethod
    def setUpClass(cls) -> None:
        cls.machine = cls.enterClassContext(Machine(replace(cls.config, name=cls.__name__)))

    def assert_clean_log(self, domain: Shell) -> None:
        log = domain.check("dmesg")
        self.assertIn("Linux version", log, "the start of the log is lost")
        self.assertEqual([match[0] for match in KERNEL_COMPLAINT.finditer(log)], [])
