"""The fuzzers, and the two checks of the tests themselves: coverage and mutants."""

import re

import pytest

from testbed import host

pytestmark = [pytest.mark.reach, pytest.mark.no_hypervisor]

FUZZERS = [
    path.stem
    for path in sorted((host.TOP / "tools/tests/host").rglob("test_*.c"))
    if re.search("(?m)^void fuzz_run", path.read_text())
]
# Make would take MATCH and ONLY from the environment, where they are meant for this run.
TARGETS = {
    "coverage": ["coverage", "ONLY="],
    "mutants": ["mutants", "ONLY=", "MATCH="],
    **{f"fuzz.{program}": ["fuzz", f"ONLY={program}", "MATCH="] for program in FUZZERS},
}


@pytest.mark.parametrize("name", TARGETS)
def test(name):
    with host.step(f"Running {name}"):
        host.call("make", "-s", "-C", host.TOP, f"BUILD={host.BUILD}", *TARGETS[name])
