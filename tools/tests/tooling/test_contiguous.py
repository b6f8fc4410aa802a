"""After the boot, no two free frames may be adjacent, so few files may ask for such."""

import re

import pytest

from testbed import host

pytestmark = pytest.mark.no_hypervisor

# object_alloc() asserts its own limit of a page.
ASKS = re.compile(
    r"\b(object_alloc_contiguous|heap_alloc(_run|_unclaimed|_unscrubbed|_attentively)?)"
    r"\((?!0\b|\))"
)
ALLOCATORS_AND_BOOT = ("common/mem/", "arch/x86/boot/")
MAY_ASK = {
    "arch/x86/cpu/microcode/microcode.c": "at boot",
    "arch/x86/platform/firmware/efi_root.c": "at boot",
    "common/console/log_ring.c": "at boot",
    "drivers/iommu/vtd.c": "at boot",
    "drivers/iommu/amd_vi.c": "at boot; later it falls back to one frame",
    "arch/x86/mm/lock/visits.c": "for a guest that asks for an extent",
    "arch/x86/mm/reservation.c": "for a guest that asks for an extent",
}


def test_only_the_boot_and_guests_ask_for_adjacent_frames():
    sources = host.TOP / "xen"
    asking = {
        str(path.relative_to(sources))
        for path in sources.rglob("*.[ch]")
        if ASKS.search(path.read_text())
    }
    assert {name for name in asking if not name.startswith(ALLOCATORS_AND_BOOT)} == set(MAY_ASK)
