"""A disk that holds a saved guest.  Several machines can share it, and a test can edit it."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DEVICE = "/dev/vdc"  # in dom0
PAGE = 4096
STREAM_START = b"\xff" * 8 + b"XENF"
STREAM_HEADERS = 40

# Types of record.
END, PAGES, VCPU_BASIC, VCPU_XSAVE, TSC_INFO, CPUID_POLICY = 0, 1, 4, 6, 8, 17
FIRST_TYPE_WITHOUT_DATA = 13


def shared_disk(path: Path) -> list[str]:
    """Makes a blank disk, and gives the emulator's options for it."""
    with open(path, "wb") as file:
        file.truncate(256 << 20)
    drive = f"if=none,id={path.name},format=raw,cache=unsafe,file.locking=off,file={path}"
    return ["-drive", drive, "-device", f"virtio-blk-pci,drive={path.name}"]


class Image:
    def __init__(self, folder: Path) -> None:
        self.qemu_args = shared_disk(folder / "image")
        with open(folder / "image", "r+b") as file:
            self.data = mmap.mmap(file.fileno(), 0)

    def records(self, wanted: int) -> Iterator[int]:
        """The offset of the body of each record of this type."""
        offset, kind = self.data.find(STREAM_START) + STREAM_HEADERS, None
        while kind != END:
            kind, length = struct.unpack_from("<II", self.data, offset)
            if kind == wanted:
                yield offset + 8
            offset += 8 + length + -length % 8

    def record(self, wanted: int) -> int:
        return next(self.records(wanted))

    def pages(self) -> Iterator[tuple[int, int, int]]:
        """Each page's number, its level as a page table or 0, and its offset."""
        for body in self.records(PAGES):
            (count,) = struct.unpack_from("<I", self.data, body)
            offset = body + 8 + 8 * count
            for entry in struct.unpack_from(f"<{count}Q", self.data, body + 8):
                if entry >> 60 < FIRST_TYPE_WITHOUT_DATA:
                    yield entry % (1 << 52), entry >> 60 & 7, offset
                    offset += PAGE

    def read(self, offset: int, size: int = 8) -> int:
        return int.from_bytes(self.data[offset:offset + size], "little")

    @contextmanager
    def changed(self, offset: int, value: int, size: int = 8) -> Iterator[None]:
        place = slice(offset, offset + size)
        old, self.data[place] = self.data[place], value.to_bytes(size, "little")
        try:
            yield
        finally:
            self.data[place] = old
