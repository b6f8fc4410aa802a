"""The rules for the hypervisor's structure that docs/architecture.md describes."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

# Each layer's folder, and the layers that it may use.  It may also use whatever they may.
LAYERS: dict[str, list[str]] = {
    "lib": [],
    "common": ["lib"],
    "arch/x86/hw": ["lib"],
    "drivers": ["common", "arch/x86/hw"],
    "arch/x86/tlb": ["arch/x86/hw"],
    "arch/x86/entry": ["arch/x86/tlb"],
    "arch/x86/xpti": ["common", "arch/x86/entry"],
    "arch/x86/mm": ["arch/x86/xpti"],
    "arch/x86/platform": ["drivers", "arch/x86/xpti"],
    "arch/x86/pv": ["arch/x86/mm", "arch/x86/platform"],
    "arch/x86/boot": ["arch/x86/pv"],
}
HARDWARE = "arch/x86/hw"
TLB_OWNERS = {HARDWARE, "arch/x86/tlb", "arch/x86/entry", "arch/x86/boot"}

COMMENT_OR_LITERAL = re.compile(r"""/\*(?s:.*?)\*/|//.*|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')""")
STRING = re.compile(r'"(?:\\.|[^"\\])*"')
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.*)[>"]')
INLINE_ASSEMBLY = re.compile(r"\b(asm|__asm|__asm__)\b")
TLB_CALL = re.compile(r"\bhw_(write_cr[34]|invlpg|invpcid)\b")
TLB_INSTRUCTION = re.compile(r"(?i),\s*%cr[34]\b|\binv(lpg|pcid)\s")


def layer_of(path: str) -> str | None:
    parts = PurePosixPath(path).parts
    owners = (layer for layer in LAYERS if path.startswith(f"{layer}/") and ".." not in parts)
    return next(owners, None)


def reach(layer: str) -> set[str]:
    return {layer}.union(*map(reach, LAYERS[layer]))


def code_lines(text: str) -> list[str]:
    """The text without its comments, each line in its old place."""
    code = COMMENT_OR_LITERAL.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return code.split("\n")


def line_faults(layer: str, is_assembly: bool, line: str) -> Iterator[str]:
    if include := INCLUDE.match(line):
        quote, used = include[1], layer_of(include[2])
        if used and used not in reach(layer):
            yield f"{layer} may not depend on {used}"
        elif not used and quote == '"':
            yield "name a header by its path from xen/"
    code = STRING.sub("", line)
    if layer != HARDWARE and INLINE_ASSEMBLY.search(code):
        yield f"inline assembly belongs in {HARDWARE}"
    if layer not in TLB_OWNERS:
        if TLB_CALL.search(code) or (is_assembly and TLB_INSTRUCTION.search(code)):
            yield "only tlb, entry and boot may write CR3 or CR4 or invalidate the TLB"


def faults(path: str, text: str) -> Iterator[str]:
    """What is wrong with a source file, whose path is relative to xen/."""
    layer = layer_of(path)
    if not layer:
        yield f"xen/{path}: the file is in no layer's folder"
        return
    for number, line in enumerate(code_lines(text), 1):
        for fault in line_faults(layer, path.endswith(".S"), line):
            yield f"xen/{path}:{number}: {fault}"
