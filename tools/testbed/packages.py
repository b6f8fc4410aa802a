"""Debian's packages whose files are wanted, unpacked into the cache and never installed.

`debian` is the number of the release that they come from.  Without it they are the host's.
"""

import fcntl
import functools
import re
import subprocess
from pathlib import Path

from . import host, releases

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def sources(release: releases.Release) -> str:
    """A mirror of the host's release, its updates or its security fixes has the others' too."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(CODENAME)"]
    query += ["Origin: Debian", "Identifier: Packages", "Component: main"]
    lines = set()
    for line in subprocess.check_output(query, text=True).splitlines():
        mirror, suite = line.split()
        suite = re.sub(r"^[a-z]+", release.codename, suite)
        lines.add(f"deb [arch=amd64 signed-by={KEYRING}] {mirror} {suite} main\n")
    if not lines:
        raise host.Failure("apt knows no mirror of Debian; run apt-get update")
    return "".join(sorted(lines))


@functools.cache
def apt_options(debian: int | None) -> list[str]:
    """For the host's own release apt's lists serve.  Another gets lists of its own in the cache."""
    options = ["-oAPT::Sandbox::User=root"]
    if debian is None or (release := releases.choose(debian)).codename == releases.host_codename():
        return options
    folder = host.CACHE / f"apt-{release.codename}"
    (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    options += [f"-oDir::Etc::SourceList={folder}/sources.list", "-oDir::Etc::SourceParts=-"]
    options += [f"-oDir::State::Lists={folder}/lists", "-oDir::State::status=/dev/null"]
    options += [f"-oDir::Cache={folder}", "-oDir::Cache::pkgcache=packages.bin"]
    with open(folder / "update.lock", "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (folder / "sources.list").write_text(sources(release))
        # Without a network this only warns, and the old lists stay.
        host.call("apt-get", *options, "-oAcquire::Languages=none", "update")
    return options


def field(package: str, name: str, version: str = "", debian: int | None = None) -> str:
    """Of the latest version that apt has, or of the latest whose number starts with `version`."""
    query = ["apt-cache", *apt_options(debian), "show", package]
    for record in subprocess.run(query, stdout=subprocess.PIPE, text=True).stdout.split("\n\n"):
        fields: dict[str, str] = dict(re.findall(r"(?m)^(\S+): (.*)", record))
        if name in fields and fields["Version"].startswith(version):
            return fields[name]
    raise host.Failure(f"apt does not know {package} {version}; run apt-get update")


def download(folder: Path, *names: str, debian: int | None = None) -> None:
    """Puts the packages' .deb files into the folder."""
    host.call("env", f"--chdir={folder}", "apt-get", *apt_options(debian), "download", *names)


@functools.cache
def unpacked(package: str, version: str = "", debian: int | None = None) -> Path:
    version = field(package, "Version", version, debian)

    def unpack(folder: Path) -> None:
        with host.scratch() as downloads:
            download(downloads, f"{package}={version}", debian=debian)
            host.call("dpkg-deb", "--extract", *downloads.glob("*.deb"), folder)

    return host.cached(f"{package}-{version}", f"Fetching {package} {version}, once", unpack)
