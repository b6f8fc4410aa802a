"""Turns the serial log of the PV test guest into verdicts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

REPORT = re.compile(r"pv: (RUN|PASS|FAIL|SKIP|DONE) ?(.*)")
REMARK = "pv: # "
LOG_TAIL = 40
BOOT = "boot"  # takes the blame when a machine stops outside any test


@dataclass(frozen=True)
class Result:
    name: str
    verdict: str  # PASS, FAIL or SKIP
    details: str = ""  # the reason for a skip, or else the end of the test's part of the log
    stopped: bool = False  # the machine crashed or hung, so it ran nothing more
    ran: bool = True


def results(lines: Iterable[str]) -> Iterator[Result]:
    """The verdicts of one boot, each as soon as it is known."""
    running = BOOT
    log: list[str] = []
    for line in lines:
        match = REPORT.search(line)
        kind, name = match.groups() if match else ("", "")
        if kind == "DONE":
            return
        if kind == "RUN":
            running, log = name, []
        log.append(line)
        if kind == "SKIP":
            reasons = [entry.partition(REMARK)[2] for entry in log if REMARK in entry]
            yield Result(name, kind, "".join(reasons[-1:]))
        elif kind in ("PASS", "FAIL"):
            yield Result(name, kind, "\n".join(log[-LOG_TAIL:]))
        if kind in ("PASS", "FAIL", "SKIP"):
            running = BOOT
    yield Result(running, "FAIL", "\n".join(log[-LOG_TAIL:]), stopped=True)
