"""The proofs that lists/*.toml describe.

Each table of those files is a proof, but for `defaults`, whose keys serve all proofs of its file.
A proof has these keys:

    claim       what it shows, in a sentence
    rules       the rules of docs/invariants.md that it bears on
    tool        "wp" proves contracts; "eva" runs main() on all inputs at once, and allows no alarm
    harness     a C file in this folder, which includes sources of xen/ and adds the contracts
    functions   WP: those whose contracts it proves
    inline      WP: callees that need no contract, since their bodies take the place of the calls
    prover      WP: "z3" or "cvc4"
    steps       WP: the most steps that the prover may spend on a goal
    split       WP: the labels of clauses to prove path by path, as bit masks may need
    tactics     WP: those that may prove lemmas, if not the ones for bit masks
    guards      WP: false to prove the contracts alone, and not the absence of undefined behaviour
    assumes     the functions whose contracts or stand-ins it trusts; docs/proofs.md lists each
    options     more arguments for frama-c
    quick       true if `make test` runs it
    faults      tables of planted faults, each of which must make the proof fail

A fault has these keys:

    fault       what goes wrong
    file        a source file, relative to xen/
    old, new    `old` occurs once in the file, however it is spaced, and `new` replaces it
    function    WP: the function whose proof must fail, if the proof has several
    property    WP: the label of the clause that must fail; Eva: some words of the alarm
"""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from testbed import host
from tests.mutants.catalogue import XEN, however_spaced

HERE = Path(__file__).resolve().parent
MANUAL = host.TOP / "docs/proofs.md"


@dataclass(frozen=True)
class Fault:
    fault: str
    file: str
    old: str
    new: str
    property: str
    function: str = ""

    def source(self) -> str:
        """The file's text with the fault in it."""
        text = (XEN / self.file).read_text()
        faulty, places = re.subn(however_spaced(self.old), lambda _: self.new, text)
        if places != 1:
            raise host.Failure(f"{self.fault}: {self.file} holds its text {places} times")
        return faulty


@dataclass(frozen=True)
class Proof:
    name: str
    claim: str
    tool: str
    harness: str
    faults: list[Fault]
    rules: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    inline: list[str] = field(default_factory=list)
    prover: str = "z3"
    steps: int = 2_000_000
    split: list[str] = field(default_factory=list)
    tactics: list[str] = field(default_factory=lambda: ["wp:bitwised", "wp:bitrange"])
    guards: bool = True
    assumes: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    quick: bool = False

    def annotations(self) -> str:
        """The text of the harness, and of the files of this folder that it includes."""
        return text_with_includes(HERE / self.harness)


def text_with_includes(path: Path) -> str:
    text = path.read_text()
    included = (path.parent / name for name in re.findall(r'#include "(.*)"', text))
    return text + "".join(text_with_includes(file) for file in included if file.is_file())


def listed_proofs(path: Path) -> Iterator[Proof]:
    tables = tomllib.loads(path.read_text())
    defaults = tables.pop("defaults", {})
    for name, keys in tables.items():
        faults = [Fault(**fault) for fault in keys.pop("faults", [])]
        yield Proof(f"{path.stem}.{name}", faults=faults, **(defaults | keys))


PROOFS = [proof for path in sorted(HERE.glob("lists/*.toml")) for proof in listed_proofs(path)]
