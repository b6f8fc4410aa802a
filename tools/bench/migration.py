"""`make bench-migration`: one guest's live migration, beside Debian's last Xen that can do it."""

import sys
from concurrent.futures import Executor
from pathlib import Path

from testbed import Guest, Machine
from tlbcpu.benchmark.workloads import guest_root

from . import guest_session, meter
from .dom0 import OURS, WORKLOADS, System
from .guest_session import GUEST_ARGS, GUEST_MIB, PROGRAM, STEADY_LINUX, compiled
from .peers import debian_xen
from .verdicts import Results, compare, run_benchmark, save_profiles

XEN = System("Xen 4.17.5, XPTI", lambda: debian_xen("4.17.5"), OURS.arguments)
LOAD = guest_session.SOURCE.with_name("rewrite.c")
PAGE = 4096
TICKS_PER_MS = 1e6  # the emulated TSC counts instructions, at 1 GHz

COUNTED = "dd bs=1M 2>/run/sent | xl migrate-receive"
# Greets like a receiver, and then takes too little for the first round ever to end.
STALLED = (
    'echo "xl migration receiver ready, send binary domain data."; '
    "head -c 8M >/dev/null; touch /run/stalled; exec sleep infinity"
)


def migrate_under_load(machine: Machine, guest: Guest) -> None:
    guest.check("/rewrite >/dev/null 2>&1 & sleep 1")
    machine.check(f"xl migrate -s '' guest '{COUNTED}'")
    guest.check("sleep 1; killall rewrite; while pidof rewrite; do sleep 0.1; done")
    sent = machine.check("until grep bytes /run/sent; do sleep 1; done").split()[0]
    machine.check(f"traffic mark 'value bytes-sent {sent}'")


def session(machine: Machine) -> None:
    settings = {"vcpus": 1, "extra": GUEST_ARGS, "disk": [], "vif": []}
    guest = guest_session.new_guest(machine, **settings).create()
    migrate_under_load(machine, guest)
    guest_session.run_workloads(machine, guest)

    machine.check(f"xl migrate -s '' guest '{STALLED}' >/dev/null 2>&1 &")
    machine.check("until [ -e /run/stalled ]; do sleep 1; done; traffic mark 'section tracked'")
    guest_session.run_workloads(machine, guest, turn=2)


def measure(system: System) -> meter.Run:
    work = guest_root()

    def boot(folder: Path) -> None:
        traffic, load = compiled(guest_session.SOURCE, folder), compiled(LOAD, folder)
        config = meter.machine(
            system,
            "bench-migration",
            "dom0_mem=512M,max:512M",
            folder,
            debian=12,  # whose tools Xen 4.17.5 serves
            cpus=1,
            memory=768 + 2 * GUEST_MIB,
            timeout=1800,
            linux_args=STEADY_LINUX,
            files={"/usr/local/bin/traffic": traffic},
            guest_files={PROGRAM: traffic, "/rewrite": load, "/work.cpio": work},
        )
        with Machine(config) as machine:
            session(machine)

    inputs: list[str | Path] = [Path(__file__), Path(guest_session.__file__), LOAD, work.name]
    return meter.measure(system, "a live migration", inputs, boot)


def add_migration_table(results: Results, ours: meter.Run, xens: meter.Run) -> None:
    def row(title: str, name: str, unit: float) -> list[str]:
        return [title, *compare(results, ours.values[name] / unit, xens.values[name] / unit)]

    results.add_table(
        ["One migration", "Xenolith", "Xen", "Ratio"],
        [
            row("Downtime, in emulated ms", "longest-pause", TICKS_PER_MS),
            row("Pages sent", "bytes-sent", PAGE),
        ],
    )


def add_tracking_table(results: Results, ours: meter.Run, xens: meter.Run) -> None:
    rows = []
    for name in WORKLOADS:
        tracked = [run.costs[f"tracked/{name}"].cycles for run in (ours, xens)]
        plain = [run.costs[name].cycles for run in (ours, xens)]
        slowdown, xens_slowdown = (during / before for during, before in zip(tracked, plain))
        cell = results.judge(f"{slowdown:.2f}", slowdown <= xens_slowdown)
        rows.append([name, *compare(results, *tracked), cell, f"{xens_slowdown:.2f}"])
    heading = ["Modelled cycles while tracked", "Xenolith", "Xen", "Ratio", "Slowdown", "Xen's"]
    results.add_table(heading, rows)


def fill(results: Results, pool: Executor) -> None:
    ours, xens = pool.map(measure, [OURS, XEN])
    add_migration_table(results, ours, xens)
    add_tracking_table(results, ours, xens)
    results.figures = {OURS.name: ours.figures(), XEN.name: xens.figures()}
    save_profiles("migration", ours.profiles)


if __name__ == "__main__":
    sys.exit(run_benchmark("migration", fill))
