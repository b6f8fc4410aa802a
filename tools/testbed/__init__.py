"""Emulated machines that boot a hypervisor and Debian, for `make run` and for the tests."""

from .config import Config
from .guest import Guest
from .host import Failure
from .machine import Machine

__all__ = ["Config", "Failure", "Guest", "Machine"]
