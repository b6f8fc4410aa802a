"""The manual's links lead somewhere, and the tour's files exist."""

import re

import pytest

from testbed import host

pytestmark = pytest.mark.no_hypervisor

PAGES = [host.TOP / "README.md", *sorted(host.TOP.glob("docs/*.md"))]
PAGES += sorted(host.TOP.glob("tools/*/README.md"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_a_heading():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"


def test_tour_names_files_that_exist():
    names = re.findall(r"`(\w+/[\w/.]+)`", (host.TOP / "docs/tour.md").read_text())
    assert len(names) > 20
    bases = [host.TOP, host.TOP / "xen/arch/x86"]
    assert [name for name in names if not any((base / name).exists() for base in bases)] == []
