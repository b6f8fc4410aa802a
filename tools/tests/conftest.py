"""The order of the tests, and the builds that they ask for."""

import os

import pytest

# Failed assertions in the tests' helpers show their values too.
pytest.register_assert_rewrite("testbed.testing", "tests")

from testbed import host  # noqa: E402
from tests.runner.ids import part_of  # noqa: E402

# The quickest come first, and any other folder last.
PARTS = "lint tooling model proof host boot pv isolation linux admin migration".split()
# The settings on make's command line are meant for the product's build alone, and not for a `make`
# that a test starts.
MAKEFLAGS = os.environ.pop("MAKEFLAGS", "")
os.environ["PYTHONPATH"] = str(host.TOP / "tools")


def pytest_pycollect_makeitem(obj: object) -> list[pytest.Item] | None:
    """Classes need no prefix, so pytest would try to make an instance of every helper class."""
    if isinstance(obj, type) and not any(name.startswith("test") for name in dir(obj)):
        return []
    return None


def position(item: pytest.Item) -> tuple[int, str, str, str]:
    """The tests of a class often share a machine, and count on running in their names' order."""
    assert isinstance(item, pytest.Function)
    part = PARTS.index(part_of(item)) if part_of(item) in PARTS else len(PARTS)
    return part, str(item.path), item.cls.__name__ if item.cls else "", item.originalname


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=position)


def make(target: str) -> None:
    command = ["make", "-s", f"-j{os.cpu_count()}", f"-C{host.TOP}", f"BUILD={host.BUILD}", target]
    with host.step(f"Running make {target}", quiet_seconds=5):
        host.call("env", f"MAKEFLAGS={MAKEFLAGS}", *command)


@pytest.fixture(scope="session")
def built_hypervisor() -> None:
    make("hypervisor")


@pytest.fixture(scope="session")
def debian_packages() -> None:
    make("deb")


@pytest.fixture(scope="module", autouse=True)
def hypervisor_unless_declined(request: pytest.FixtureRequest) -> None:
    if not request.node.get_closest_marker("no_hypervisor"):
        request.getfixturevalue("built_hypervisor")
