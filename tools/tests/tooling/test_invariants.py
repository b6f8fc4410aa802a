"""docs/invariants.md names files and tests that exist, and has every row that the sources cite."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.no_hypervisor

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parents[1]
XEN = ROOT / "xen"
PAGE = (ROOT / "docs/invariants.md").read_text()
RULES = PAGE.partition("## What the tests leave open")[0]
DIFFERENCES = PAGE.partition("## Differences from Xen")[2].partition("\n## ")[0]
ROW_CELLS = [line.split(" | ") for line in re.findall(r"^\| ([A-Z]\d+ .*) \|$", RULES, re.M)]
FILES_CELL = {cells[0]: cells[2] for cells in ROW_CELLS}
TESTS_CELL = {cells[0]: cells[-1] for cells in ROW_CELLS}


def declared(folder):
    """Each test's name, with its text and that of the helpers just before it."""
    source = "".join(path.read_text() for path in sorted((TESTS / folder).rglob("*.c")))
    pattern = r"(.*?)^(?:FLUSH_)?TEST\(\s*(\w+)(.*?)(?=^}|^FLUSH_TEST|^$\n^static|\Z)"
    found = re.findall(pattern, source + "\nTEST(end", re.MULTILINE | re.DOTALL)[:-1]
    return {name: text + helpers for helpers, name, text in found}


PV = declared("pv/tests")
PYTHON = "".join(path.read_text() for path in TESTS.glob("*/test_*.py"))
KNOWN_TESTS = {
    "PV": PV,
    "Host": declared("host"),
    "Python": re.findall(r"def (test_\w+)", PYTHON),
}


def rows_claimed(text):
    match = re.search(r'"((?:[A-Z]\d+ ?)+)"', text)
    return match[1].split() if match else []


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def named_tests(row):
    """The kind and name of each test in a row. A label such as "Host:" starts another kind."""
    parts = ["PV", *re.split(r"(Host|Python):", TESTS_CELL[row])]
    return [(kind, name) for kind, text in zip(parts[::2], parts[1::2]) for name in quoted(text)]


def rows_cited(path):
    """The words in a file's comments that have a group's letter and a number."""
    letters = "".join({row[0] for row in TESTS_CELL})
    comments = " ".join(re.findall(r"/\*.*?\*/", path.read_text(), re.DOTALL))
    return re.findall(rf"(?<![\w-])[{letters}][1-9]\d?\b", comments)


def test_no_id_is_used_twice_or_for_a_table_level():
    assert [cells[0] for cells in ROW_CELLS] == list(TESTS_CELL)
    assert not [row for row in TESTS_CELL if row.startswith("L")]


def test_each_row_names_a_file_and_a_test():
    assert TESTS_CELL
    assert not [row for row in TESTS_CELL if not quoted(FILES_CELL[row]) or not named_tests(row)]


def test_named_files_exist():
    names = {name for cell in FILES_CELL.values() for name in quoted(cell)}
    names |= {name for name in quoted(PAGE) if re.fullmatch(r"[\w/]+\.(c|h|S|inc)", name)}
    folders = [XEN / "arch/x86", XEN]
    assert not [name for name in names if not any((base / name).is_file() for base in folders)]


def test_named_tests_exist():
    named = [test for row in TESTS_CELL for test in named_tests(row)]
    assert not [(kind, name) for kind, name in named if name not in KNOWN_TESTS[kind]]


def test_named_pv_tests_claim_their_row():
    named = [(row, name) for row in TESTS_CELL for kind, name in named_tests(row) if kind == "PV"]
    assert not [(row, name) for row, name in named if row not in rows_claimed(PV.get(name, ""))]


def test_claimed_rows_exist():
    claimed = {row for text in PV.values() for row in rows_claimed(text)}
    assert claimed
    assert not claimed - set(TESTS_CELL)


def test_rows_cited_in_comments_exist():
    sources = [
        path
        for path in [*XEN.rglob("*"), *TESTS.rglob("*")]
        if path.suffix in (".c", ".h", ".S", ".inc") and XEN / "include" not in path.parents
    ]
    cited = [(path, row) for path in sources for row in rows_cited(path)]
    assert cited
    assert not [f"{path}: {row}" for path, row in cited if row not in TESTS_CELL]


def test_differences_from_xen_are_listed():
    differs = re.compile(r'DIFFERS\(|\.xenolith_only =\s*"')
    in_tests = {name for name, text in PV.items() if differs.search(text)}
    assert set(re.findall(r"\| `(\w+)` \|$", DIFFERENCES, re.MULTILINE)) == in_tests
