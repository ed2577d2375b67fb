"""Latency distributions as an SVG. It has no background, and colours that show on light pages and dark."""

import math
from collections.abc import Iterator, Mapping
from html import escape

from .traffic import Timings

WIDTH, HEIGHT = 760, 420
LEFT, RIGHT, TOP, BOTTOM = 56, 736, 44, 300
INK = "#768390"
# A colour and a pattern of dashes, so that the curves differ without the colours too.
STYLES = [("#2f81f7", "none"), ("#1a9e6b", "9 4"), ("#d4760a", "2 4"), ("#c257c9", "10 4 2 4")]
SHARES = {0: "0%", 0.5: "50%", 0.9: "90%", 0.99: "99%", 0.999: "99.9%"}
SHORTEST_MS = 0.1
POINTS = 150


def _y(share: float) -> float:
    """Each further nine takes the same height, which gives the tail room."""
    return BOTTOM - (BOTTOM - TOP) * math.log(1 - share) / math.log(1 - max(SHARES))


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _stroke(path: str, style: tuple[str, str]) -> str:
    return (
        f'<path d="{path}" fill="none" stroke="{style[0]}" stroke-dasharray="{style[1]}" stroke-width="2.5"/>'
    )


def _quantiles(samples: list[float]) -> list[tuple[float, float]]:
    ordered = sorted(samples)
    shares = [1 - (1 - max(SHARES)) ** (step / POINTS) for step in range(POINTS + 1)]
    return [(max(ordered[int(share * len(ordered))], SHORTEST_MS), share) for share in shares]


class _TimeAxis:
    """Logarithmic, over whole decades."""

    def __init__(self, times: list[float]) -> None:
        self._low = math.floor(math.log10(min(times)))
        self._high = math.floor(math.log10(max(times))) + 1

    def x(self, milliseconds: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(milliseconds) - self._low) / (self._high - self._low)

    def ticks(self) -> list[float]:
        decades = range(self._low, self._high)
        return [*(step * 10.0**decade for decade in decades for step in (1, 2, 5)), 10.0**self._high]


def _grid(axis: _TimeAxis) -> Iterator[str]:
    lines = [f"M{axis.x(tick):.0f} {TOP}V{BOTTOM}" for tick in axis.ticks()]
    lines += [f"M{LEFT} {_y(share):.0f}H{RIGHT}" for share in SHARES]
    yield f'<path d="{"".join(lines)}" stroke="{INK}" stroke-opacity="0.3"/>'
    yield from (_text(axis.x(tick), BOTTOM + 18, f"{tick:g}", "middle") for tick in axis.ticks())
    yield from (_text(LEFT - 8, _y(share) + 4, label, "end") for share, label in SHARES.items())
    yield _text((LEFT + RIGHT) / 2, BOTTOM + 40, "milliseconds", "middle")


def distributions(curves: Mapping[str, Timings]) -> str:
    title = "Share of events that reach a consumer within a time of their commit, at 1,000 events a second"
    points = {name: _quantiles(timings.samples) for name, timings in curves.items()}
    axis = _TimeAxis([time for curve in points.values() for time, _ in curve])
    parts = [f"<title>{title}</title>", _text(LEFT, 24, title), *_grid(axis)]
    for place, (name, timings) in enumerate(curves.items()):
        path = " ".join(f"{axis.x(time):.1f},{_y(share):.1f}" for time, share in points[name])
        x, y = LEFT + place % 2 * (RIGHT - LEFT) // 2, BOTTOM + 74 + place // 2 * 24
        parts += [
            _stroke(f"M{path}", STYLES[place]),
            _stroke(f"M{x} {y - 4}h32", STYLES[place]),
            _text(x + 40, y, f"{name}: median {timings.median:.1f}, p99 {timings.p99:.1f}"),
        ]
    frame = f'width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
    font = f'font-family="sans-serif" font-size="13" fill="{INK}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {frame} {font}>', *parts, "</svg>\n"]
    )
