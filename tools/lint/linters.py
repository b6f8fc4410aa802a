"""The linters, and the files that each of them reads.

A command that passed is not run again until something that it reads has changed.
"""

import functools
import hashlib
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lint import structure

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD") or TOP / "build").resolve()
STAMPS = BUILD / "lint"
SETTINGS = [TOP / name for name in (".clang-format", ".clang-tidy", ".flake8", ".mypy.ini")]
SETTINGS += sorted(TOP.glob("tools/**/.clang-*"))
# It is compiled as a part of QEMU, with QEMU's headers and in QEMU's style.
QEMU_PART = Path("tools/tlbcpu/model")
PROOFS = Path("tools/tests/proof")  # C that only Frama-C can read
# Tests need no type annotations.
MODULES = sorted({*TOP.glob("tools/**/*.py")} - {*TOP.glob("tools/**/test_*.py")})

# It is given a path from the top of the tree, and returns what it objects to.
Linter = Callable[[Path], str]


def output(*command: str | Path, folder: Path = TOP) -> str:
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.STDOUT)


def check(command: list[str | Path], inputs: Iterable[Path], folder: Path = TOP) -> str:
    """What the command objects to; nothing if it passes."""
    key = hashlib.sha256(repr(command).encode())
    for path in (*SETTINGS, *inputs):
        key.update((folder / path).read_bytes())
    stamp = STAMPS / key.hexdigest()
    if not stamp.exists():
        try:
            output(*command, folder=folder)
        except subprocess.CalledProcessError as error:
            return str(error.output or error)
        stamp.touch()
    return ""


def language(path: Path) -> str:
    """By its suffix, or by the interpreter that a script names."""
    if path.suffix:
        return path.suffix[1:]
    with open(TOP / path, "rb") as file:
        line = file.readline()
    if not line.startswith(b"#!") or b"/make" in line:
        return ""
    return "py" if b"python" in line else "sh"


@functools.cache
def c_flags(folder: Path) -> tuple[Path, list[str]]:
    """The flags for C in a folder, and where they apply: its own, or else its parent's."""
    if (folder / "compile_flags.txt").exists():
        return folder, (folder / "compile_flags.txt").read_text().split()
    if (folder / "Makefile").exists():
        flags = output("make", "-s", f"BUILD={BUILD}", "print-cflags", folder=folder)
        return folder, shlex.split(flags, posix=False)
    return c_flags(folder.parent)


def clang_tidy(path: Path) -> str:
    try:
        folder, flags = c_flags(TOP / path.parent)
        rule = output("gcc", "-MM", *flags, TOP / path, folder=folder)
    except subprocess.CalledProcessError as error:
        return f"{path}: {error.output}"
    inputs = [Path(word) for word in rule.split()[1:] if word != "\\"]
    return check(["clang-tidy", "--quiet", TOP / path, "--", *flags], inputs, folder)


def clang_format(path: Path) -> str:
    if check(["clang-format-19", "--dry-run", "-Werror", path], [path]):
        return f"{path}: not as clang-format-19 -i would write it"
    return ""


def flake8(path: Path) -> str:
    return check(["flake8", path], [path])


@functools.cache
def mypy_on(*paths: Path) -> str:
    command: list[str | Path] = ["mypy", f"--cache-dir={STAMPS / 'mypy'}", *paths]
    return check(command, [*MODULES, *paths])


def mypy(path: Path) -> str:
    """One run covers every module, since any may import any other.  A script is run apart."""
    return mypy_on(*MODULES) if path.suffix else mypy_on(path)


def shellcheck(path: Path) -> str:
    return check(["shellcheck", path], [path])


def check_structure(path: Path) -> str:
    text = (TOP / path).read_text()
    return "\n".join(structure.faults(str(path.relative_to("xen")), text))


def find_files(names: list[str]) -> list[Path]:
    roots = [Path(name).resolve(strict=True) for name in names]
    roots = roots or [TOP / name for name in ("xen", "tools", ".ci")]
    found = {path for root in roots for path in (root, *root.rglob("*")) if path.is_file()}
    return sorted(path.relative_to(TOP) for path in found if BUILD not in path.parents)


def plan(names: list[str]) -> dict[Linter, list[Path]]:
    """What each linter reads of the named files and folders, or else of the whole project."""
    files = find_files(names)

    def written_in(*languages: str) -> list[Path]:
        return [path for path in files if language(path) in languages and path.parent != QEMU_PART]

    return {
        check_structure: [path for path in written_in("c", "h", "S") if path.parts[0] == "xen"],
        clang_format: written_in("c", "h"),
        clang_tidy: [path for path in written_in("c") if PROOFS not in path.parents],
        flake8: written_in("py"),
        mypy: [path for path in written_in("py") if not path.name.startswith("test_")],
        shellcheck: written_in("sh", "postinst", "postrm"),
    }


def complaints(linter: Linter, paths: list[Path]) -> list[str]:
    STAMPS.mkdir(parents=True, exist_ok=True)
    # mypy's runs share a cache.
    with ThreadPoolExecutor(1 if linter is mypy else os.cpu_count()) as pool:
        return list(dict.fromkeys(filter(None, pool.map(linter, paths))))


def main(names: list[str]) -> int:
    try:
        work = plan(names)
    except (OSError, ValueError) as error:
        sys.exit(f"lint: {error}")
    os.environ.pop("MAKEFLAGS", None)
    passed = True
    for linter, paths in work.items():
        found = complaints(linter, paths)
        if paths:
            print("FAIL" if found else "PASS", f"lint.{linter.__name__} ({len(paths)} files)")
        for complaint in found:
            print(*(f"    {line}" for line in complaint.splitlines()), sep="\n")
        sys.stdout.flush()
        passed &= not found
    return 0 if passed else 1
