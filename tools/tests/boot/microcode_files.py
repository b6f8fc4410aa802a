"""Microcode for the emulator's `microcode=on`, which reads only the header."""

import struct

HASWELL = 0x306C1  # CPUID's signature of QEMU's Haswell-noTSX


def intel_update(revision: int, signature: int = HASWELL) -> bytes:
    """In Intel's format, with 2,000 bytes of zeros for data."""
    header = [1, revision, 0, signature, 0, 1, 1, 0, 0, 0, 0, 0]
    header[4] = -sum(header) % 2**32
    return struct.pack("<12I", *header) + bytes(2000)
