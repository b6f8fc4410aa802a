"""`make bench-host` counts a figure beyond its target as a miss."""

import pytest

from bench import host, host_session
from bench.dom0 import OURS
from bench.verdicts import Results

pytestmark = pytest.mark.no_hypervisor

MS = 1_000_000
GOOD = {
    "yielder": {"dom0-wait": 50 * MS, "neighbour-wait": 50 * MS},
    "serial_line": {"dom0-wait": 110 * MS},
    "equal_guests": {f"weight-256-{n}": 250_000 for n in range(8)},
    "weighted_guests": {f"weight-{w}-{n}": 868 * w for n, w in enumerate([256, 512] * 3)},
    "siblings": {"samples": 100, "apart": 100},
    "memory": {"mib": 192, "mib-on-node": 192, "wiped-after": 90 * MS},
}


def misses(changes):
    runs = {
        (system, scene): GOOD[scene.name] | (changes.get(scene.name, {}) if system == OURS else {})
        for system in host.SYSTEMS
        for scene in host_session.SCENES
    }
    results = Results()
    for add_table in (host.add_times_table, host.add_shares_table, host.add_placement_table):
        add_table(results, runs)
    return results.verdicts.count(False)


def test_figures_at_their_targets_pass():
    assert misses({}) == 0


@pytest.mark.parametrize(
    "scene, name, value",
    [
        ("yielder", "dom0-wait", 51 * MS),
        ("yielder", "neighbour-wait", 51 * MS),
        ("serial_line", "dom0-wait", 111 * MS),
        ("equal_guests", "weight-256-7", 224_000),
        ("weighted_guests", "weight-512-1", 490_000),
        ("siblings", "apart", 99),
        ("memory", "mib-on-node", 190),
        ("memory", "wiped-after", 91 * MS),
    ],
)
def test_one_bad_figure_is_one_miss(scene, name, value):
    assert misses({scene: {name: value}}) == 1
