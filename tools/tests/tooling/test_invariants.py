"""docs/invariants.md names tests that exist, and agrees with what the PV tests say."""

import re
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
PAGE = (TESTS.parents[1] / "docs/invariants.md").read_text()
RULES = PAGE.partition("## What the tests leave open")[0]
ROWS = dict(re.findall(r"^\| ([A-Z]\d+) \|.*\| ([^|]*) \|$", RULES, re.MULTILINE))
DIFFERENCES = PAGE.partition("## Differences from Xen")[2].partition("\n## ")[0]


def declared(folder):
    """Each test's name, with its text and that of the helpers just before it."""
    source = "".join(path.read_text() for path in sorted((TESTS / folder).rglob("*.c")))
    pattern = r"(.*?)^(?:FLUSH_)?TEST\(\s*(\w+)(.*?)(?=^}|^FLUSH_TEST|^$\n^static|\Z)"
    found = re.findall(pattern, source + "\nTEST(end", re.MULTILINE | re.DOTALL)[:-1]
    return {name: text + helpers for helpers, name, text in found}


PV = declared("pv/tests")
PYTHON = "".join(path.read_text() for path in TESTS.glob("*/test_*.py"))
HOST = {*declared("host"), *re.findall(r"def (test_\w+)", PYTHON)}


def rows_claimed(text):
    match = re.search(r'"((?:[A-Z]\d+ ?)+)"', text)
    return match[1].split() if match else []


def names_in(text):
    return re.findall(r"`(\w+)`", text)


class InvariantsPage(unittest.TestCase):
    def test_each_row_names_a_test(self):
        self.assertEqual(list(ROWS), re.findall(r"^\| ([A-Z]\d+) ", RULES, re.MULTILINE))
        for row, cell in ROWS.items():
            with self.subTest(row):
                self.assertTrue(names_in(cell))

    def test_named_tests_exist_and_claim_their_row(self):
        for row, cell in ROWS.items():
            in_guest, on_host = [*re.split("Host:|Python:", cell, maxsplit=1), ""][:2]
            with self.subTest(row):
                for name in names_in(in_guest):
                    self.assertIn(row, rows_claimed(PV.get(name, "")), name)
                self.assertEqual([name for name in names_in(on_host) if name not in HOST], [])

    def test_claimed_rows_exist(self):
        claimed = {row for text in PV.values() for row in rows_claimed(text)}
        self.assertTrue(claimed)
        self.assertEqual(claimed - set(ROWS), set())

    def test_differences_from_xen_are_listed(self):
        differs = re.compile(r'DIFFERS\(|\.xenolith_only =\s*"')
        in_tests = {name for name, text in PV.items() if differs.search(text)}
        listed = set(re.findall(r"\| `(\w+)` \|$", DIFFERENCES, re.MULTILINE))
        self.assertEqual(listed, in_tests)
