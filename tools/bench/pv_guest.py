"""The small PV guests in `pv`, each of which is dom0 and builds the other domains."""

import functools
from pathlib import Path

from testbed import host

XEN_ARGS = "dom0_mem=32M,max:48M dom0_max_vcpus=1"


@functools.cache
def build(name: str) -> Path:
    host.call("make", "-C", Path(__file__).with_name("pv"), f"NAME={name}", f"BUILD={host.BUILD}")
    return host.BUILD / f"bench/{name}-guest/guest"
