"""Each TEST() of the C programs in this folder.  Only the programs of chosen tests are built."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from testbed import Failure, host

pytestmark = pytest.mark.no_hypervisor

HERE = Path(__file__).parent
ONLY = os.environ.get("ONLY", "").split()
DECLARED = {
    path.stem: re.findall(r"(?m)^TEST\((\w+)\)", path.read_text())
    for path in sorted(HERE.rglob("test_*.c"))
    if path.stem in ONLY or not ONLY
}
CASES = [
    pytest.param(program, name, id=f"{program}.{name}")
    for program, names in DECLARED.items()
    for name in names
]
assert all(DECLARED.values()), "a test_*.c has no line that starts with TEST("


@pytest.fixture(scope="module")
def programs(request):
    items = [item for item in request.session.items if item.module is request.module]
    names = sorted({item.callspec.params["program"] for item in items})
    settings = [f"-j{os.cpu_count()}", f"BUILD={host.BUILD}", f"ONLY={' '.join(names)}"]
    with host.step("Building the host tests", quiet_seconds=5):
        host.call("make", "-s", "-C", HERE, *settings)
    paths = {name: host.BUILD / "host" / name for name in names}
    for name, path in paths.items():
        built = subprocess.check_output([path, "--list"], text=True).split()
        assert sorted(built) == sorted(DECLARED[name]), "a TEST( must start a line of its test_*.c"
    return paths


@pytest.mark.parametrize("program, name", CASES)
def test(programs, program, name):
    done = subprocess.run(
        [programs[program], name],
        cwd=HERE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if done.returncode or not done.stdout.endswith(f"PASS {name}\n"):
        raise Failure(f"{done.stdout}{program} ended with status {done.returncode}")
