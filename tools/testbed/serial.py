"""A running emulator and its serial line, which is logged to a file as it goes."""

import codecs
import math
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from . import host

# Messages of the hypervisor and of Linux, which can arrive in the middle of anything else.
MESSAGE = re.compile(r"(\(XEN\)|\(d\d+\)|\[ *\d+\.\d+\]) .*\n")
CRASH = re.compile(r"\(XEN\) .*(Panic on CPU|Hardware Dom0 crashed).*|\[[ \d.]+\] Kernel panic.*")
POLL_SECONDS = 0.02
LAST_WORDS_SECONDS = 2
START_SECONDS = 120


class Serial:
    def __init__(self, command: list[str], folder: Path, log: Path, echo: bool = False) -> None:
        self.log = log
        self.echo = echo
        self.text = ""  # all that has arrived, without carriage returns
        self._position = 0  # in the text; what comes before it has been matched
        # A read may end in the middle of a character.
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._errors = folder / "errors"
        self._monitor = folder / "monitor"
        log.parent.mkdir(parents=True, exist_ok=True)
        with open(log, "wb") as output, open(self._errors, "wb") as errors:
            # The kernel ends the emulator if we die, even by SIGKILL.
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=errors,
                bufsize=0,
                process_group=0,
            )
        self._reader = open(log, "rb")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        with self._process, self._reader:
            self.stop()

    @property
    def running(self) -> bool:
        return self.status is None

    @property
    def status(self) -> int | None:
        """The emulator's exit status, once it has one."""
        return self._process.poll()

    def send(self, data: bytes) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # the next wait reports that the machine has stopped
            self._process.stdin.write(data)

    def monitor(self, command: str) -> str:
        """What QEMU's monitor says to a command, once the emulator has started."""
        with socket.socket(socket.AF_UNIX) as connection:
            if all(connection.connect_ex(str(self._monitor)) for _ in self.watch(START_SECONDS)):
                raise self.failure("the emulator's monitor does not answer")
            connection.sendall(f"{command}\n".encode())
            reply = b""
            while reply.count(b"(qemu) ") < 2 and (data := connection.recv(4096)):
                reply += data
        return reply.decode()

    def receive(self) -> bytes:
        """What has arrived since the last call."""
        data = self._reader.read()
        self.text += self._decoder.decode(data).replace("\r", "")
        if self.echo:
            sys.stderr.buffer.write(data)
            sys.stderr.flush()
        return data

    @property
    def errors(self) -> str:
        """What the emulator itself has complained of."""
        return self._errors.read_text()

    def failure(self, reason: str) -> host.Failure:
        self.receive()
        parts = [reason, f"--- the end of {self.log} ---", host.tail(self.text, 60)]
        if not self.running:
            parts.append(self.errors)
        return host.Failure("\n".join(parts).rstrip())

    def watch(self, timeout: float, interval: float = POLL_SECONDS) -> Iterator[None]:
        """Paces a loop that looks for something, until the machine stops or the time is up.

        The last turn comes after the stop, so that the loop sees all that the machine wrote.
        """
        deadline = time.monotonic() + timeout
        while True:
            running = self.running
            self.receive()
            yield
            if not running or time.monotonic() > deadline:
                return
            time.sleep(interval)

    def expect(self, pattern: str, timeout: float, messages: bool = True) -> re.Match[str]:
        """Wait for a pattern in new text, from which the system's messages can be left out.

        The next call sees only what follows the match.  A crash is a failure, unless it matches.
        """
        crash = None
        for _ in self.watch(timeout):
            new = self.text[self._position:]
            if match := re.search(pattern, new if messages else MESSAGE.sub("", new)):
                self._position += match.end() if messages else end_with_messages(new, match.end())
                return match
            if crash:
                break
            # The cause follows the first line of a crash, and may be what the caller waits for.
            if crash := CRASH.search(new):
                time.sleep(LAST_WORDS_SECONDS)
        if crash:
            raise self.failure(f"the system crashed: {crash[0]}")
        if self.running:
            raise self.failure(f"no {pattern!r} on the serial line after {timeout:g} s")
        raise self.failure(f"the machine stopped (status {self.status})")

    def lines(self, timeout: float, progress: str) -> Iterator[str]:
        """Each new line, and then one in brackets that says why no more will come.

        A machine counts as hung once no line has held the text `progress` for `timeout` seconds.
        """
        deadline = time.monotonic() + timeout
        partial = ""
        for _ in self.watch(math.inf):
            *lines, partial = self.text[self._position:].split("\n")
            for line in lines:
                self._position += len(line) + 1
                if progress in line:
                    deadline = time.monotonic() + timeout
                yield line.rstrip()
            if time.monotonic() > deadline:
                yield f"{partial}[no progress for {timeout:g} s]"
                return
        yield from self.errors.splitlines()
        yield f"{partial}[the machine stopped]"

    def wait_for_exit(self, timeout: float) -> str:
        """Wait until the machine is off or has reset, and return all that it printed."""
        try:
            self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise self.failure(f"the machine still runs after {timeout:g} s") from None
        self.receive()
        return self.text


def end_with_messages(text: str, end: int) -> int:
    """Turn an offset in the text without its messages into one in the whole text."""
    for message in MESSAGE.finditer(text):
        if message.start() >= end:
            break
        end += len(message[0])
    return end
