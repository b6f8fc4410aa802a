"""The switcher's defences that no guest can observe in an emulator, checked in its machine code."""

import pytest

from testbed import host
from tests.tooling.test_switcher import Switcher

# A guest may have set AC, or a fast path may have, and each of these leads to C.
WAYS_INTO_C = ["slow_trap", "async_event", "abandon_syscall"]


@pytest.fixture(scope="module")
def switcher():
    return Switcher(host.BUILD / "xenolith.elf")


def test_nothing_refills_the_buffers_between_verw_and_its_exit(switcher):
    names = [each.name for each in switcher.code]
    followers = [names[index + 1] for index, name in enumerate(names) if name == "verw"]
    # POPFQ is the start of the return from a machine check to the NMI handler.
    assert set(followers) == {"iretq", "sysretq", "popf"}


@pytest.mark.parametrize("path", ["fast_iret", "fast_invlpg"])
def test_a_refused_pointer_is_not_followed_speculatively(switcher, path):
    code = [each for each in switcher.code if each.function == path]
    first_access = next(each for each in switcher.guest_accesses() if each.function == path)
    refusal, guard, stac = code[:code.index(first_access)][-3:]
    assert (refusal.name, guard.name, stac.name) == ("jb", "cmovb", "stac")
    assert guard.target == switcher.symbols["null_pointer"]
    assert f"({guard.operands.rpartition(',')[2]})" in first_access.operands


@pytest.mark.parametrize("label", WAYS_INTO_C)
def test_every_way_into_c_turns_smap_back_on(switcher, label):
    first = next(each for each in switcher.code if each.address == switcher.symbols[label])
    assert first.name == "clac"
