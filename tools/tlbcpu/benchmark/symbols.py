"""Finds the source of the addresses in a profile of ring 0."""

import re
import subprocess
from collections import Counter
from pathlib import Path

from testbed.host import Failure

Profile = list[tuple[int, str, int]]  # ring 0's address, event and count


def locate(elf: Path, addresses: list[int]) -> dict[int, list[tuple[str, str]]]:
    """For each address its (function, file:line) pairs, from the innermost inlined one outwards."""
    command = ["addr2line", "--addresses", "--functions", "--inlines", "--basenames", f"-e{elf}"]
    text = subprocess.run(
        command, input="\n".join(map(hex, addresses)), stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    places: dict[int, list[tuple[str, str]]] = {}
    for block in f"\n{text}".split("\n0x")[1:]:
        address, *lines = block.strip().split("\n")
        places[int(address, 16)] = [
            (name, line.split()[0]) for name, line in zip(lines[::2], lines[1::2])
        ]
    return places


def calls(elf: Path, function: str, profile: Profile) -> int:
    """How often a function without loops ran, wherever the compiler has inlined it.

    Its busiest instruction runs once in each call.
    """
    runs = {address: count for address, event, count in profile if event == "insn"}
    by_copy = Counter[str]()
    for address, place in locate(elf, sorted(runs)).items():
        (innermost, _), (symbol, _) = place[0], place[-1]
        if innermost == function:
            by_copy[symbol] = max(by_copy[symbol], runs[address])
    return by_copy.total()


def entries(elf: Path, symbol: str, profile: Profile) -> int:
    """How often a function's first instruction ran.  This needs no debugging data."""
    found = re.search(rf"(?m)^(\w+) . {symbol}$", subprocess.check_output(["nm", elf], text=True))
    if not found:
        raise Failure(f"{elf} has no symbol {symbol}")
    start = int(found[1], 16)
    return sum(count for address, event, count in profile if (address, event) == (start, "insn"))
