"""Hosts with several NUMA nodes."""

from collections.abc import Sequence


def numa_options(*layout: tuple[Sequence[int], int]) -> list[str]:
    """For QEMU.  Each node is a pair of its CPUs and its MiB.  Node b is 20 + a + b from node a."""
    options = []
    for node, (cpus, mib) in enumerate(layout):
        words = f"node,nodeid={node}" + "".join(f",cpus={cpu}" for cpu in cpus)
        if mib:
            options += ["-object", f"memory-backend-ram,id=m{node},size={mib}M"]
            words += f",memdev=m{node}"
        options += ["-numa", words]
    for b in range(len(layout)):
        for a in range(b):
            options += ["-numa", f"dist,src={a},dst={b},val={20 + a + b}"]
    return options
