"""Writes the table of frame rules that common/symbols.c reads, from the image's DWARF.

Usage: unwind_table.py IMAGE.elf TABLE

The compiler describes every frame for debuggers anyway, so the code pays nothing.  Of that, a
backtrace needs only where the frame ends and where the caller's RBP is.  The table is a count
and then rows in the order of their addresses, each of which holds until the next.
"""

import re
import struct
import subprocess
import sys
from typing import NamedTuple

BASES = {"rsp": 1, "rbp": 2}  # enum frame_base
WORD = 8
ROW = struct.Struct("<IHBB")  # the low half of an address, and a Rule


class Rule(NamedTuple):
    """A struct frame_rule."""

    offset: int
    base: int
    rbp_slot: int


UNKNOWN = Rule(0, 0, 0)
JUST_CALLED = Rule(WORD, BASES["rsp"], 0)


def rule_of(columns: dict[str, str]) -> Rule:
    """A frame that a row cannot describe ends the backtrace, and does not falsify it."""
    end = re.fullmatch(r"(rsp|rbp)\+(\d+)", columns["CFA"])
    rbp = re.fullmatch(r"u|c-(\d+)", columns.get("rbp", "u"))
    if not end or not rbp or columns["ra"] != f"c-{WORD}":
        return UNKNOWN
    rule = Rule(int(end[2]), BASES[end[1]], int(rbp[1] or 0) // WORD)
    return rule if rule.offset <= 0xFFFF and rule.rbp_slot <= 0xFF else UNKNOWN


def rules_by_address(listing: str) -> dict[int, Rule]:
    """Reads `readelf --debug-dump=frames-interp`, which has a paragraph for each function."""
    rules: dict[int, Rule] = {}
    for paragraph in listing.split("\n\n"):
        title, *lines = paragraph.strip().splitlines() or [""]
        function = re.search(r" FDE .* pc=(\w+)\.\.(\w+)", title)
        if not function:
            continue
        start, end = int(function[1], 16), int(function[2], 16)
        rules.setdefault(end, UNKNOWN)
        if start < end:
            rules[start] = JUST_CALLED
        for line in lines[1:]:
            # A register that is kept in another is shown in two words, as in "r3 (rbx)".
            columns = dict(zip(lines[0].split(), re.sub(r" \(\w+\)", "", line).split()))
            if (address := int(columns["LOC"], 16)) < end:
                rules[address] = rule_of(columns)
    return rules


def table_of(rules: dict[int, Rule]) -> bytes:
    rows, latest = [], UNKNOWN
    for address, rule in sorted(rules.items()):
        if rule != latest:
            rows.append(ROW.pack(address & 0xFFFFFFFF, *rule))
        latest = rule
    return struct.pack("<Q", len(rows)) + b"".join(rows)


def main(image: str, output: str) -> None:
    listing = subprocess.check_output(["readelf", "--debug-dump=frames-interp", image], text=True)
    symbols = subprocess.check_output(["nm", image], text=True)
    (size,) = re.findall(r"^(\w+) A unwind_table_size$", symbols, re.MULTILINE)
    table, room = table_of(rules_by_address(listing)), int(size, 16)
    if len(table) > room:
        sys.exit(f"The unwind table needs {len(table)} bytes: raise unwind_table_size")
    with open(output, "wb") as file:
        file.write(table.ljust(room, b"\0"))


if __name__ == "__main__":
    main(*sys.argv[1:])
