"""Each test of the PV guest, in each mode.  A mode boots once, for all of its chosen tests."""

from collections import defaultdict

import pytest

from testbed import Failure, host, pv
from testbed.pv.transcript import BOOT

CASES = [
    pytest.param(
        mode, name, id=f"{mode.name}.{name}", marks=[] if mode in pv.QUICK else pytest.mark.hostile
    )
    for mode in dict.fromkeys([*pv.QUICK, *pv.FULL])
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
