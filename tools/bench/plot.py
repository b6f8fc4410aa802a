"""Draws the headline comparison as an SVG file."""

from .dom0 import NATIVE, OURS, WORKLOADS, XEN_BEST, XEN_OFF, XEN_ON, Report, System, cycles

COLOURS = {
    XEN_ON: "#c0504d",
    XEN_OFF: "#e0a030",
    XEN_BEST: "#7a9a3c",
    OURS: "#2f6fb0",
    NATIVE: "#9a9a9a",
}
WIDTH, HEIGHT, MARGIN = 1100, 380, 24
BASELINE, TALLEST = 330, 230
BAR = 27


def text(x: float, y: float, words: str, size: int = 13, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-size="{size}" text-anchor="{anchor}">{words}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.0f}" height="{height:.0f}"'
    return f'<rect x="{x:.0f}" y="{y:.0f}" {size} fill="{colour}"/>'


def draw(reports: dict[System, Report]) -> str:
    share = {
        (system, workload): cycles(reports[system], workload) / cycles(reports[XEN_BEST], workload)
        for system in COLOURS
        for workload in WORKLOADS
    }
    scale = TALLEST / max(share.values())
    group = (WIDTH - 2 * MARGIN) / len(WORKLOADS)
    title = "Modelled cycles per operation, as a share of Xen's at its fastest (lower is better)"
    parts = [box(0, 0, WIDTH, HEIGHT, "white"), text(WIDTH / 2, 28, title, 16)]

    for number, (system, colour) in enumerate(COLOURS.items()):
        x = 130.0 + number * 175
        parts += [box(x, 48, 14, 14, colour), text(x + 20, 60, system.name, anchor="start")]
    for column, workload in enumerate(WORKLOADS):
        middle = MARGIN + (column + 0.5) * group
        parts.append(text(middle, BASELINE + 22, workload, 14))
        for number, (system, colour) in enumerate(COLOURS.items()):
            x, height = middle + (number - len(COLOURS) / 2) * BAR, round(
                share[system, workload] * scale
            )
            parts.append(box(x, BASELINE - height, BAR - 2, height, colour))
            parts.append(
                text(x + BAR / 2 - 1, BASELINE - height - 4, f"{share[system, workload]:.2f}", 11)
            )

    size = f'width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([opening, *parts, "</svg>\n"])
