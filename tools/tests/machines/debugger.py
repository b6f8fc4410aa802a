"""A client of QEMU's gdb stub, for tests that need an event at one very instruction."""

import socket
import struct
from pathlib import Path

# The start of the stub's block of registers.  The last three have 32 bits.
REGISTERS = (
    "rax rbx rcx rdx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip rflags cs ss".split()
)
LAYOUT = "<17Q3I"


class Debugger:
    """The machine stands still between calls.  They act on the CPU that last stopped it."""

    def __init__(self, listener: socket.socket, timeout: float) -> None:
        listener.settimeout(timeout)
        self.connection = listener.accept()[0]
        self.connection.settimeout(timeout)

    @staticmethod
    def emulator_options(path: Path) -> list[str]:
        """Make QEMU connect to a socket that is listening, and wait at its first instruction."""
        return ["-chardev", f"socket,id=gdb,path={path}", "-gdb", "chardev:gdb", "-S"]

    def close(self) -> None:
        self.connection.close()

    def send(self, packet: str) -> None:
        self.connection.sendall(f"${packet}#{sum(packet.encode()) % 256:02x}".encode())

    def ask(self, packet: str) -> str:
        self.send(packet)
        reply = b""
        while reply[-3:-2] != b"#":
            if not (data := self.connection.recv(4096)):
                raise ConnectionError("the emulator has ended")
            reply += data
        self.connection.sendall(b"+")
        return reply[reply.index(b"$") + 1:-3].decode()

    def registers(self) -> dict[str, int]:
        return dict(zip(REGISTERS, struct.unpack_from(LAYOUT, bytes.fromhex(self.ask("g")))))

    def read_word(self, address: int) -> int:
        return int.from_bytes(bytes.fromhex(self.ask(f"m{address:x},8")), "little")

    def run_to(self, address: int) -> None:
        self.ask(f"Z1,{address:x},1")
        self.ask("c")
        self.ask(f"z1,{address:x},1")

    def step(self) -> None:
        """No interrupt is taken meanwhile."""
        self.ask("s")

    def resume(self) -> None:
        self.send("c")
