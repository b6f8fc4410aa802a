"""`make bench-host`: stalls, shares, placement and scrubbing on a busy host, beside Xen."""

import sys
from collections.abc import Callable
from concurrent.futures import Executor

from . import host_session, lock_waits, pv_guest
from .dom0 import OURS, XEN_ON, System
from .host_session import (
    EQUAL_GUESTS,
    MEMORY,
    SCENES,
    SERIAL_LINE,
    SIBLINGS,
    WEIGHTED_GUESTS,
    YIELDER,
    Scene,
    Values,
)
from .verdicts import Results, number, run_benchmark

SYSTEMS = [OURS, XEN_ON]

LONGEST_WAIT_MS = 50
SERIAL_WAIT_MS = 110  # a line counts as stalled once it has taken nothing for 100 ms
SHARE_TOLERANCE = 0.1
FRAMES_ON_NODE = 0.99
BATCH_SLOWDOWN = 10
LONGEST_ENTRY = 1_500_000

Runs = dict[tuple[System, Scene], Values]


def both(runs: Runs, scene: Scene, figure: Callable[[Values], float]) -> list[float]:
    return [figure(runs[system, scene]) for system in SYSTEMS]


def milliseconds(runs: Runs, scene: Scene, name: str) -> list[float]:
    return both(runs, scene, lambda values: values[name] / 1e6)


def add_times_table(results: Results, runs: Runs) -> None:
    wiped = milliseconds(runs, MEMORY, "wiped-after")
    rows = [
        ("dom0's longest wait beside a guest that yields", YIELDER, "dom0-wait", LONGEST_WAIT_MS),
        ("A busy neighbour's", YIELDER, "neighbour-wait", LONGEST_WAIT_MS),
        ("dom0's longest write to a line that stops", SERIAL_LINE, "dom0-wait", SERIAL_WAIT_MS),
        (f"Wiping a guest's {runs[OURS, MEMORY]['mib']} MiB", MEMORY, "wiped-after", wiped[1]),
    ]
    cells = []
    for title, scene, name, limit in rows:
        ours, xens = milliseconds(runs, scene, name)
        verdict = results.judge(number(ours), ours <= limit)
        cells.append([title, verdict, number(xens), f"{limit:.0f}"])
    results.add_table(["Emulated ms", "Xenolith", "Xen", "At most"], cells)


def shares_of(values: Values, weight: int) -> list[float]:
    """In CPUs, of each guest with that weight."""
    return [n / 1e6 for name, n in values.items() if name.startswith(f"weight-{weight}-")]


def share_row(results: Results, runs: Runs, title: str, scene: Scene, weight: int) -> list[str]:
    """Each guest wants more than its weight's part of the CPUs, so that part is what is fair."""
    all_weights = sum(int(name.split("-")[1]) for name in runs[OURS, scene])
    fair = scene.cpus * weight / all_weights
    ours, xens = (shares_of(runs[system, scene], weight) for system in SYSTEMS)
    met = all(abs(share / fair - 1) <= SHARE_TOLERANCE for share in ours)
    our_cell, xens_cell = (f"{min(shares):.1%} to {max(shares):.1%}" for shares in (ours, xens))
    return [title, results.judge(our_cell, met), xens_cell, f"{fair:.1%}"]


def add_shares_table(results: Results, runs: Runs) -> None:
    results.add_table(
        ["Each guest's share of a CPU", "Xenolith", "Xen", f"Within {SHARE_TOLERANCE:.0%} of"],
        [
            share_row(results, runs, "Eight equal guests", EQUAL_GUESTS, 256),
            share_row(results, runs, "Three of weight 256", WEIGHTED_GUESTS, 256),
            share_row(results, runs, "Three of weight 512 beside them", WEIGHTED_GUESTS, 512),
        ],
    )


def add_placement_table(results: Results, runs: Runs) -> None:
    apart = both(runs, SIBLINGS, lambda values: values["apart"] / values["samples"])
    on_node = both(runs, MEMORY, lambda values: values["mib-on-node"] / values["mib"])
    results.add_table(
        ["Placement", "Xenolith", "Xen", "At least"],
        [
            [title, results.judge(f"{ours:.0%}", ours >= least), f"{xens:.0%}", f"{least:.0%}"]
            for title, (ours, xens), least in [
                ("Time that three busy guests have a core each", apart, 1),
                ("A guest's frames on its node", on_node, FRAMES_ON_NODE),
            ]
        ],
    )


def add_locks_table(results: Results, waits: lock_waits.Waits) -> None:
    batch_limit = BATCH_SLOWDOWN * waits.idle
    rows = [["64 grant copies to an idle guest", number(waits.idle), ""]]
    rows += [
        [title, results.judge(number(cycles), cycles <= limit), number(limit)]
        for title, cycles, limit in [
            ("To one whose three vCPUs pin and unpin", waits.pinning, batch_limit),
            ("To the worst of five such guests", waits.worst, batch_limit),
            ("The longest entry on any CPU meanwhile", waits.longest_entry, LONGEST_ENTRY),
        ]
    ]
    results.add_table(["Cycles of the work budget", "Xenolith", "At most"], rows)


def fill(results: Results, pool: Executor) -> None:
    pv_guest.build("host")
    pending_waits = pool.submit(lock_waits.measure)
    keys = [(system, scene) for system in SYSTEMS for scene in SCENES]
    runs = dict(zip(keys, pool.map(lambda key: host_session.measure(*key), keys)))
    waits = pending_waits.result()

    add_times_table(results, runs)
    add_shares_table(results, runs)
    add_placement_table(results, runs)
    add_locks_table(results, waits)
    for (system, scene), values in runs.items():
        results.figures.setdefault(system.name, {})[scene.name] = values
    results.figures["lock waits"] = vars(waits)


if __name__ == "__main__":
    sys.exit(run_benchmark("host", fill))
