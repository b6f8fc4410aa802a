"""The limit on IPIs in `make bench-guests`, and the count of calls that it rests on."""

import re
import subprocess

import pytest

from bench import ipis, mm_lock
from testbed import Failure, host

pytestmark = pytest.mark.no_hypervisor

# Operations; Xen's IPIs and the events on Xen; the events on Xenolith, and the most IPIs for them.
RUNS = {
    "linux_sends_more_events": (100, 200, 200, 238, 238),
    "linux_sends_one_event_among_shootdowns": (500, 1500, 0, 1, 1501),
    "linux_sends_fewer_events": (100, 220, 220, 205, 220),
    "a_third_of_the_events_merge": (200, 400, 600, 600, 420),
    "more_events_of_which_some_merge": (100, 528, 805, 813, 563),
}


@pytest.mark.parametrize("run", RUNS)
def test_limit_follows_linuxs_events_and_is_exact(run):
    operations, xens_ipis, events_on_xen, events, most = RUNS[run]
    limit = ipis.allowed(xens_ipis / operations, events / operations, events_on_xen / operations)
    assert ipis.is_within(most / operations, limit)
    assert not ipis.is_within((most + 1) / operations, limit)


@pytest.mark.parametrize("run", RUNS)
def test_a_redundant_ipi_in_each_operation_is_too_many(run):
    operations, xens_ipis, events_on_xen, _, _ = RUNS[run]
    xens, events = xens_ipis / operations, events_on_xen / operations
    assert not ipis.is_within(xens + 1, ipis.allowed(xens, events, events))


def test_the_counted_function_is_called_for_the_hypercall_and_for_a_suspend_alone():
    """No load suspends its guest, so each call that is counted is one of Linux's events."""
    call = re.compile(rf"(?m)^ .*\b{ipis.OUR_SEND}\(.*")
    sources = sorted((host.TOP / "xen").rglob("*.c"))
    hypercall, suspend = [line for path in sources for line in call.findall(path.read_text())]
    assert "send.port" in hypercall and "SHUTDOWN_suspend" in suspend


@pytest.mark.parametrize("function", [ipis.OUR_SEND, mm_lock.DOMAIN_FLUSH])
def test_functions_that_are_counted_by_name_exist(function):
    """After a renaming, their counts would be zero without a word."""
    sources = [path.read_text() for path in (host.TOP / "xen").rglob("*.c")]
    assert sum(bool(re.search(rf"(?m)^\w.* {function}\(", text)) for text in sources) == 1


def profile_of(source, runs, elf):
    """Of 100 operations, in which each named function of the source ran so many times."""
    elf.with_suffix(".c").write_text(f"volatile int sent;\n{source}\n")
    host.call("gcc", "-O2", "-g", "-shared", "-fPIC", "-nostdlib", "-o", elf, elf.with_suffix(".c"))
    rows = []
    for function, count in runs.items():
        listing = subprocess.check_output(["objdump", f"--disassemble={function}", elf], text=True)
        for address in re.findall(r"(?m)^ +(\w+):\t", listing):
            rows += [(int(address, 16), "insn", count), (int(address, 16), "walk", 5000)]
    return {"operations": 100, "rows": rows}


def test_our_events_are_counted_in_every_inlined_copy_and_nowhere_else(tmp_path):
    source = """
        static void port_send(void) { sent++; }
        void first(void) { port_send(); }
        void second(void) { sent = 0; port_send(); }
        void other(void) { sent--; }
    """.replace("port_send", ipis.OUR_SEND)
    elf = tmp_path / "ours.elf"
    profile = profile_of(source, {"first": 200, "second": 38, "other": 1000}, elf)
    assert ipis.our_events(profile, elf) == 2.38


def test_xens_events_are_counted_once_for_each_call(tmp_path):
    source = "void evtchn_send(void) { sent++; } void evtchn_send_other(void) { sent--; }"
    elf = tmp_path / "xen.elf"
    profile = profile_of(source, {"evtchn_send": 200, "evtchn_send_other": 1000}, elf)
    assert ipis.xens_events(profile, elf) == 2


def test_missing_symbols_are_named(tmp_path):
    elf = tmp_path / "other.elf"
    with pytest.raises(Failure, match="other.elf is missing"):
        ipis.our_events({}, elf)
    with pytest.raises(Failure, match="has no symbol evtchn_send"):
        ipis.xens_events(profile_of("", {}, elf), elf)
