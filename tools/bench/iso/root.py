"""The two archives that each boot unpacks into RAM: Debian's toolchain, and the work to time."""

import shutil
from pathlib import Path

from testbed import archives, host
from tlbcpu.benchmark import workloads

HERE = Path(__file__).resolve().parent
WORKLOADS = workloads.MEASURED


def toolchain() -> Path:
    bootstrap = HERE / "bootstrap"

    def unpack(folder: Path) -> None:
        with open(folder / "toolchain.tar", "wb") as tar:
            host.call(*host.as_root(), bootstrap, stdout=tar)

    name = f"toolchain-{host.digest(bootstrap)}"
    return host.cached(name, "Fetching the image's compiler, once", unpack) / "toolchain.tar"


def work(scratch: Path) -> bytes:
    """tlbcpu's programs, built around our probe; its compile job; the hypervisor's sources."""
    files: dict[str, Path | bytes | str] = {}
    guest = shutil.copytree(workloads.GUEST, scratch / "guest")
    shutil.copy(HERE / "tlbcpu-probe.h", guest)
    for name in ("init", "checks"):
        host.call("gcc", "-O2", "-static", "-pthread", "-o", guest / name, guest / f"{name}.c")
        files[f"/{name}"] = guest / name
    for name, text in workloads.job_sources().items():
        files[f"/job/{name}"] = text
    for path in [host.TOP / "Config.mk", *sorted((host.TOP / "xen").rglob("*"))]:
        if path.is_file():
            files[f"/src/{path.relative_to(host.TOP)}"] = path
    return archives.tar(files)
