"""What the testbed needs from its host: packages, programs and a cache.

A cache entry appears under its name only once it is complete.
"""

import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

HERE = Path(__file__).resolve().parent
TOP = HERE.parent.parent
BUILD = Path(os.environ.get("BUILD") or TOP / "build").resolve()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "xenolith"
PROGRESS_SECONDS = 15


class Failure(Exception):
    """A problem to show to the user without a traceback."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def tail(text: str, lines: int = 40) -> str:
    return "\n".join(text.splitlines()[-lines:])


def unwind_on_signals() -> None:
    """Turn the usual requests to stop into an exception, so that everything is cleaned up."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))


@contextmanager
def step(what: str, quiet_seconds: float = 0) -> Iterator[None]:
    """Announce a step that lasts longer than `quiet_seconds`, and show that it is still going."""
    start = time.monotonic()
    finished = threading.Event()

    def report() -> None:
        if not finished.wait(quiet_seconds):
            say(f"{what} ...")
            while not finished.wait(PROGRESS_SECONDS):
                say(f"    {time.monotonic() - start:.0f} s")

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def call(*command: str | Path, stdout: IO[bytes] | None = None) -> None:
    """Run a program quietly; if it fails, the error holds the end of what it printed."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=stdout or log, stderr=log
        )
        try:
            process.wait()
        finally:
            # Never SIGKILL: mmdebstrap has mounts to undo.
            with suppress(PermissionError):
                process.terminate()
            process.wait()
        if process.returncode:
            log.seek(0)
            raise Failure(f"{command[0]} failed:\n{tail(log.read().decode(errors='replace'))}")


def as_root() -> list[str]:
    """The words to put before a command that needs root."""
    return ["sudo"] if os.geteuid() else []


def install(packages: Iterable[str]) -> None:
    """Install those of the Debian packages that the host lacks."""
    if subprocess.run([TOP / "tools/install-packages", *packages]).returncode:
        raise Failure("could not install the packages that are missing")


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that lasts as long as the `with` block."""
    with tempfile.TemporaryDirectory(prefix="xenolith-") as name:
        yield Path(name)


def digest(*parts: str | Path) -> str:
    """A short name for some words and the contents of some files."""
    contents = [part.read_bytes() if isinstance(part, Path) else part for part in parts]
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]


def cached(name: str, what: str, fill: Callable[[Path], None]) -> Path:
    """A folder in the cache.  If it is missing, `fill` makes its contents first."""
    folder = (CACHE / name).resolve()
    if folder.exists():
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with step(what), open(f"{folder}.lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                fill(partial)
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder
