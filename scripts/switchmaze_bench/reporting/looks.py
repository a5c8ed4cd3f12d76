"""Each arm's colour, marker and dashes, which follow from its place in the experiment."""

import math
from itertools import count, product
from typing import Any

from switchmaze_bench.reporting.plotting import COLOURS
from switchmaze_bench.results.aggregates import Arm
from switchmaze_bench.results.analysis import ANY
from switchmaze_bench.spec.parts import NO_REACTION

#: Their counts share no factor, so 55 patterns in a row differ even in grey.
_MARKERS = "os^DvPX<>*d"
_DASHES = "-", "--", ":", "-.", (0, (6, 1.5, 1, 1.5, 1, 1.5))

#: Matplotlib's keywords for each arm's line.
Looks = dict[Arm, dict[str, Any]]


def looks_of(settings: dict[str, Any]) -> Looks:
    """The points of a detector's grid share a colour, since the trade-off joins them in a line."""
    agents, reactions = (
        [each["label"] for each in settings[key]] for key in ("agents", "reactions")
    )
    grids: dict[str, list[str]] = {}
    for each in settings["detectors"]:
        grids.setdefault(each["family"], []).append(each["label"])
    # The arms that have learning curves come first, and so get the colours furthest apart.
    shared = [(agent, NO_REACTION, [ANY]) for agent in agents if NO_REACTION in reactions]
    others = product(agents, reactions, grids.values())
    lines = shared + sorted(others, key=lambda arm: arm[1] == NO_REACTION)
    # A grid's points step past the other lines' patterns, to both a new marker and new dashes.
    stride = next(n for n in count(len(lines)) if math.gcd(n, len(_MARKERS) * len(_DASHES)) == 1)
    looks: Looks = {
        (agent, reaction, detector): _look(number, number + point * stride)
        for number, (agent, reaction, grid) in enumerate(lines)
        for point, detector in enumerate(grid)
    }
    if len(settings["detectors"]) == 1:  # then the shared curve is that detector's arm
        (only,) = settings["detectors"]
        looks |= {(*arm[:2], only["label"]): looks[*arm[:2], ANY] for arm in shared}
    return looks


def _look(colour: int, pattern: int) -> dict[str, Any]:
    return {
        "color": COLOURS[colour % len(COLOURS)],
        "marker": _MARKERS[pattern % len(_MARKERS)],
        "linestyle": _DASHES[pattern % len(_DASHES)],
    }
