"""A plug-in of pytest that chooses tests by --suite and --match, and refuses an empty choice."""

import pytest

from tests.runner.ids import id_of, part_of

# A test with one of these markers is left out of `make test`.
LONG_SUITES = "long bench_iso hostile isolation migration package reach soak".split()
# The quick tests of these parts belong to every suite.
COMMON_PARTS = ("lint", "host", "pv")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--suite", default="quick")
    parser.addoption("--match", default="")


def is_in_suite(item: pytest.Item, suite: str) -> bool:
    own = next((mark.name for mark in item.iter_markers() if mark.name in LONG_SUITES), "quick")
    return suite in ("all", own) or (own == "quick" and part_of(item) in COMMON_PARTS)


def complaints(items: list[pytest.Item], suite: str, words: list[str]) -> list[str]:
    if suite not in ("quick", "all", *LONG_SUITES):
        return [f"there is no suite called {suite!r}"]
    found = []
    for word in words:
        matching = [item for item in items if word in id_of(item)]
        if not matching:
            found.append(f"no test has {word!r} in its id; LIST=1 prints the ids")
        elif not any(is_in_suite(item, suite) for item in matching):
            found.append(f"no test in the suite {suite!r} has {word!r} in its id; try test-all")
    return found


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    suite = config.getoption("suite").replace("-", "_")
    words = config.getoption("match").split() or [""]
    if problems := complaints(items, suite, words):
        report = pytest.CollectReport("selection", "failed", "\n".join(problems), [])
        config.hook.pytest_collectreport(report=report)
        items.clear()
    items[:] = [
        item
        for item in items
        if is_in_suite(item, suite) and any(word in id_of(item) for word in words)
    ]
