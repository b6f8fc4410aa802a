"""Runs commands through files/serve, which listens on the console of dom0 and of each guest."""

import re
from abc import ABC, abstractmethod
from typing import NamedTuple

from .host import Failure
from .serial import Serial

# A hypervisor may drop input beyond the 128 bytes that it buffers for dom0.
CHUNK = 96
# files/serve puts it after each bracket, so that no output looks like a message of the system.
GUARD = "\x1f"


class Result(NamedTuple):
    status: int
    output: str  # standard output and standard error


def escape(command: str) -> str:
    """For printf's %b.  The terminal echoes it, so it must not look like a reply or a message."""
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b"\\@([" else f"\\0{byte:03o}"
        for byte in command.encode()
    )


class Shell(ABC):
    serial: Serial
    timeout: float

    @abstractmethod
    def take_console(self) -> None:
        """Make the serial line lead to this domain."""

    def _reply(self, pattern: str, timeout: float | None = None) -> re.Match[str]:
        try:
            return self.serial.expect(pattern, timeout or self.timeout, messages=False)
        except Failure:
            # We are out of step with the server, so every later command would wait in vain.
            self.serial.stop()
            raise

    def _send(self, verb: str, command: str) -> None:
        self.take_console()
        text = escape(command)
        while len(text) > CHUNK:
            self.serial.send(f"+{text[:CHUNK]}\n".encode())
            self._reply("@more\n")
            text = text[CHUNK:]
        self.serial.send(f"{verb}{text}\n".encode())
        self._reply("@begin\n")

    def run(self, command: str, timeout: float | None = None) -> Result:
        """Run a command in a new /bin/sh.  A background job must redirect its output."""
        self._send("$", command)
        end = self._reply(r"@status (\d+)@\n", timeout)
        return Result(int(end[1]), end.string[:end.start()].replace(GUARD, ""))

    def check(self, command: str, timeout: float | None = None) -> str:
        """The output of a command that must succeed."""
        status, output = self.run(command, timeout)
        if status:
            raise self.serial.failure(f"{command!r} failed with status {status}")
        return output

    def launch(self, command: str) -> None:
        """Give the console to a command, without waiting.  Its end prints "@ready"."""
        self._send("!", command)
