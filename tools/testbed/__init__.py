"""Emulated machines that boot a hypervisor and Debian, for `make run` and for the tests."""

from .config import MORE_PACKAGES, Config
from .guest import Guest
from .host import Failure
from .machine import Machine

__all__ = ["MORE_PACKAGES", "Config", "Failure", "Guest", "Machine"]
