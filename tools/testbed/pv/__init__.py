"""Runs the PV test guest of tools/tests/pv, and gives a verdict for each of its tests."""

from .catalogue import tests
from .modes import FULL, HASWELL, QUICK, Mode
from .runner import Settings, run, run_each
from .transcript import Result

__all__ = ["FULL", "HASWELL", "QUICK", "Mode", "Result", "Settings", "run", "run_each", "tests"]
