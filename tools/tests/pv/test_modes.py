"""Each test of the PV guest, in each mode.  A mode boots once, for all of its chosen tests."""

import os
from collections import defaultdict

import pytest

from testbed import Config, Failure, emulator, host, pv
from testbed.pv.modes import MAIN
from testbed.pv.runner import is_xenolith
from testbed.pv.transcript import BOOT


def modes():
    """Most modes choose settings that Xen lacks."""
    if os.environ.get("HYPERVISOR") and not is_xenolith(emulator.read_image(Config().hypervisor)):
        return [MAIN]
    return dict.fromkeys([*pv.QUICK, *pv.FULL])


CASES = [
    pytest.param(
        mode, name, id=f"{mode.name}.{name}", marks=[] if mode in pv.QUICK else pytest.mark.hostile
    )
    for mode in modes()
    for name in pv.tests(mode)
]


@pytest.fixture(scope="module")
def results(request):
    chosen = defaultdict(list)
    for item in request.session.items:
        if item.module is request.module:
            chosen[item.callspec.params["mode"]].append(item.callspec.params["name"])
    with host.step(f"Running the PV tests in {len(chosen)} modes", quiet_seconds=5):
        by_mode = pv.run_each(chosen)
    yield by_mode
    # A machine that stops after its last test fails no test of its own.
    for mode, by_name in by_mode.items():
        if BOOT in by_name:
            raise Failure(f"{mode.name} stopped outside any test:\n{by_name[BOOT].details}")


@pytest.mark.parametrize("mode, name", CASES)
def test(results, mode, name):
    result = results[mode][name]
    if result.verdict == "SKIP":
        pytest.skip(result.details)
    if result.verdict != "PASS":
        raise Failure(result.details)
