"""The rules of docs/architecture.md that the text and the names of the sources show."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from lint.layers import PORT_FOLDER, is_above, layer_of

FILES_PER_FOLDER = 22
MSR_HEADER = "arch/x86/hw/msr.h"
PER_CPU_FILES = {"common/cpu.c", "common/cpu.h"}
HARDWARE = "arch/x86/hw"
TLB_OWNERS = {HARDWARE, "arch/x86/tlb", "arch/x86/entry", "arch/x86/boot"}

COMMENT_OR_LITERAL = re.compile(r"""/\*(?s:.*?)\*/|//.*|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')""")
STRING = re.compile(r'"(?:\\.|[^"\\])*"')
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.*)[>"]')
INLINE_ASSEMBLY = re.compile(r"\b(asm|__asm|__asm__)\b")
MSR_NUMBER = re.compile(r"#\s*define\s+MSR_\w+(\(\w+\))?\s+\(?0x")
PER_CPU_ARRAY = re.compile(r"^\S.*\[MAX_CPUS\]")
TLB_CALL = re.compile(r"\bhw_(write_cr[34]|invlpg|invpcid)\b")
TLB_INSTRUCTION = re.compile(r"(?i),\s*%cr[34]\b|\binv(lpg|pcid)\s")


def code_lines(text: str) -> list[str]:
    """The text without its comments, each line in its old place."""
    code = COMMENT_OR_LITERAL.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return code.split("\n")


def line_faults(path: str, layer: str, line: str) -> Iterator[str]:
    if include := INCLUDE.match(line):
        quote, used = include[1], layer_of(include[2])
        if used and is_above(used, layer) and not path.startswith(PORT_FOLDER):
            yield f"{layer} may not depend on {used}"
        elif not used and quote == '"':
            yield "name a header by its path from xen/"
    code = STRING.sub("", line)
    if layer != HARDWARE and INLINE_ASSEMBLY.search(code):
        yield f"inline assembly belongs in {HARDWARE}"
    if path != MSR_HEADER and MSR_NUMBER.search(code):
        yield f"the numbers of MSRs belong in {MSR_HEADER}"
    if path not in PER_CPU_FILES and PER_CPU_ARRAY.search(code):
        yield "per-CPU data belongs in struct cpu"
    if layer not in TLB_OWNERS:
        is_assembly = path.endswith((".S", ".inc"))
        if TLB_CALL.search(code) or (is_assembly and TLB_INSTRUCTION.search(code)):
            yield "only tlb, entry and boot may write CR3 or CR4 or invalidate the TLB"


def faults(path: str, text: str) -> Iterator[str]:
    """What is wrong with a source file, whose path is relative to xen/."""
    layer = layer_of(path)
    if not layer:
        yield f"xen/{path}: the file is in no layer's folder"
        return
    for number, line in enumerate(code_lines(text), 1):
        for fault in line_faults(path, layer, line):
            yield f"xen/{path}:{number}: {fault}"


def layout_faults(paths: Iterable[str]) -> Iterator[str]:
    """A reader can take in a folder at a glance, and a file's name is enough to find it."""
    files = [PurePosixPath(path) for path in paths]
    for folder, count in Counter(file.parent for file in files).items():
        if count > FILES_PER_FOLDER:
            yield f"xen/{folder} has {count} files; the limit is {FILES_PER_FOLDER}"
    namesakes = defaultdict(list)
    for file in files:
        namesakes[file.name].append(str(file))
    yield from (f"{' and '.join(same)} share a name" for same in namesakes.values() if same[1:])
