"""Boots the hypervisor on stock QEMU, with the probe kernel as dom0 or with other modules."""

import functools
import gzip
import re
import struct
import tempfile
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from testbed import Config, boot, host
from testbed.serial import Serial
from testbed.testing import Case

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PAGE = 4 * KIB
TIMEOUT = 120
MACHINE = Config(qemu="qemu-system-x86_64", loader="qemu", cpus=1, memory=256)

# The end of a boot: the probe's last line, the line after a panic's cause, or the one-line halt.
END = r"probe: done=1\n|Manual reset required|Xenolith needs .*\n"


@functools.cache
def probe(layout: str = "like-linux") -> bytes:
    host.call("make", "-s", "-C", Path(__file__).parent, f"BUILD={host.BUILD}")
    return (host.BUILD / "tests/boot" / layout).read_bytes()


def hypervisor() -> bytes:
    return gzip.decompress(MACHINE.hypervisor.read_bytes())


def bzimage(payload: bytes, unpacked_size: int | None = None) -> bytes:
    """Linux's build appends the unpacked size to every format but gzip, which ends with it."""
    if unpacked_size is not None:
        payload += struct.pack("<I", unpacked_size)
    setup = bytearray(1024)
    struct.pack_into("<BHI", setup, 0x1F1, 1, 0, (len(payload) + 15) // 16)
    struct.pack_into("<H2x4sH", setup, 0x1FE, 0xAA55, b"HdrS", 0x20F)
    struct.pack_into("<II", setup, 0x248, 0, len(payload))
    return bytes(setup) + payload + bytes(-len(payload) % 16)


class Boot:
    """What one boot printed.  Indexing gives a number that the probe reported."""

    def __init__(self, log: str) -> None:
        self.log = log

    def values(self, name: str) -> list[str]:
        return re.findall(rf"probe: {name}=(.*)", self.log)

    def __getitem__(self, name: str) -> int:
        (value,) = self.values(name)
        return int(value)


def finish(serial: Serial) -> Boot:
    if serial.expect(f"{END}|(Panic on CPU)", TIMEOUT)[1]:
        serial.expect(END, TIMEOUT)
    serial.stop()
    return Boot(serial.text)


class BootTest(Case):
    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def emulate(self, folder: Path, options: list[str], **hardware: Any) -> Serial:
        command = boot.hardware(replace(MACHINE, **hardware)) + options
        log = host.BUILD / "logs" / f"{self.name}.log"
        return self.cleanup.enter_context(closing(Serial(command, folder, log, False)))

    def power_on(
        self,
        options: str = "",
        modules: list[bytes] | None = None,
        line: str = "",
        extra: Sequence[str] = (),
        **machine: Any,
    ) -> Serial:
        """`line` is dom0's."""
        folder, config = self.folder(), replace(MACHINE, **machine)
        (folder / "hypervisor").write_bytes(config.hypervisor.read_bytes())
        entries = []
        for number, data in enumerate([probe()] if modules is None else modules):
            (folder / f"module{number}").write_bytes(data)
            entries.append([f"module{number}", *([] if number else line.split())])

        words = f"console=com1 noreboot {options}".split()
        if config.loader == "qemu":
            loading = boot.qemu_loader(folder, words, entries)
        else:
            script = boot.grub_script(config, words, entries)
            names = ["hypervisor", *(entry[0] for entry in entries)]
            loading = boot.grub_loader(config, folder, script, names)
        return self.emulate(folder, [*loading, *extra], **machine)

    def boot(self, *arguments: Any, **settings: Any) -> Boot:
        return finish(self.power_on(*arguments, **settings))

    def assert_started(self, result: Boot) -> Boot:
        assert result.values("done") == ["1"], result.log
        assert result["m2p_mismatches"] == 0
        return result

    def started(self, *arguments: Any, **settings: Any) -> Boot:
        return self.assert_started(self.boot(*arguments, **settings))

    def assert_refused(self, result: Boot, cause: str) -> None:
        assert re.search(cause, result.log)
        assert "probe:" not in result.log
