"""The id of a test: what is printed beside its verdict, and what MATCH= looks in."""

from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]


def part_of(item: pytest.Item) -> str:
    """The folder of tools/tests that holds the test."""
    if item.path.is_relative_to(TESTS):
        return item.path.relative_to(TESTS).parts[0]
    return item.path.parent.name


def id_of(item: pytest.Item) -> str:
    """Such as linux/test_make_run.MakeRun.test_bad_settings_are_named[CPUS=two].

    A function that is just called `test` stands for many tests, and its parameters name them.
    That is how linters and tests written in C get ids such as host/test_heap.name_of_the_test.
    """
    assert isinstance(item, pytest.Function)
    name = item.callspec.id if item.originalname == "test" else item.name
    if item.cls:
        name = f"{item.path.stem}.{item.cls.__name__}.{name}"
    elif item.originalname != "test":
        name = f"{item.path.stem}.{name}"
    return f"{part_of(item)}/{name}"
