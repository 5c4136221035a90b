#!/usr/bin/env python3
"""Reads a table of compare.py's from standard input, and prints it as an SVG chart with a panel for each test."""

import sys
from collections import defaultdict
from html import escape

COLOURS = ["#d9480f", "#868e96", "#4c6ef5", "#12b886", "#be4bdb"]
PANEL, LABEL, LONGEST, BAR, GAP, TOP = 400, 70, 280, 11, 8, 56


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def draw_panel(left: int, test: str, rows: list[tuple[str, list[float]]]) -> list[str]:
    scale = LONGEST / max(max(rates) for _, rates in rows)
    parts, y = [text(left + LABEL, TOP - 10, f"{test}, tokens a second", 'font-weight="bold"')], TOP
    for kind, rates in rows:
        parts.append(text(left + LABEL - 6, y + BAR * len(rates) / 2 + 4, kind, 'text-anchor="end"'))
        for rate, colour in zip(rates, COLOURS, strict=False):
            width = rate * scale
            parts.append(
                f'<rect x="{left + LABEL}" y="{y}" width="{width:.1f}" height="{BAR - 1}" fill="{colour}"/>'
            )
            parts.append(text(left + LABEL + width + 4, y + BAR - 2, f"{rate:g}", 'font-size="10"'))
            y += BAR
        y += GAP
    return parts


def main() -> None:
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in sys.stdin if line.startswith("|")]
    if len(table) < 3 or "ratio" not in table[0]:
        sys.exit("the input holds no table of compare.py's")
    names = table[0][2 : table[0].index("ratio")]
    panels = defaultdict(list)
    for kind, test, *figures in table[2:]:
        panels[test].append((kind, [float(figure) for figure in figures[: len(names)]]))
    height = TOP + max(map(len, panels.values())) * (BAR * len(names) + GAP)
    size = f'width="{PANEL * len(panels)}" height="{height}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">')
    print(f'<rect {size} fill="white"/>')
    for index, (name, colour) in enumerate(zip(names, COLOURS, strict=False)):
        print(text(LABEL + 160 * index, 20, f"■ {name}", f'fill="{colour}" font-weight="bold"'))
    for index, (test, rows) in enumerate(panels.items()):
        print("<g>", *draw_panel(PANEL * index, test, rows), "</g>", sep="")
    print("</svg>")


if __name__ == "__main__":
    main()
