"""The experiment's three sets of random maps: training sets A and B, and the problems."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze import Layout
from gym_switchmaze.generate import random_layout
from gym_switchmaze.runtime import checks

OBSTACLES = (0.2, 0.3)
A_MAPS, B_MAPS = 900, 100
TRAIN_SIZES = (4, 64)
_PROBLEMS, _SET_A, _SET_B = range(3)
_DRAWS_PER_MAP = 100


class TrainingSets(NamedTuple):
    """The maps on which planners train.

    Attributes
    ----------
    a
        For the CNN. They share a shape.
    b
        For the second net.

    Examples
    --------
    >>> [len(each) for each in training_sets(size=8, seed=0)]
    [900, 100]

    References
    ----------
    docs/generalization.md.
    """

    a: list[Layout]
    b: list[Layout]


def random_problems(size: int = 28, count: int = 1000, *, seed: int = 0) -> list[Layout]:
    """Solvable maps with 20-30% obstacles, a random start and a random goal."""
    return list(islice(_stream(size, seed, _PROBLEMS), checks.whole("count", count, 1)))


def training_sets(size: int = 8, *, seed: int = 0, avoid: Iterable[Layout] = ()) -> TrainingSets:
    """900 and 100 maps, none with the walls and goal of another or of a map in `avoid`."""
    size = checks.whole("the training size", size, *TRAIN_SIZES)
    taken = {_identity(layout) for layout in avoid if layout.shape == (size, size)}

    def draw(count: int, purpose: int) -> list[Layout]:
        layouts = []
        for layout in islice(_stream(size, seed, purpose), count * _DRAWS_PER_MAP):
            if _identity(layout) not in taken:
                taken.add(_identity(layout))
                layouts.append(layout)
                if len(layouts) == count:
                    return layouts
        raise ValueError(f"too few {size}x{size} maps differ from the problems; train on larger")

    return TrainingSets(draw(A_MAPS, _SET_A), draw(B_MAPS, _SET_B))


def _stream(size: int, seed: int, purpose: int) -> Iterator[Layout]:
    rng = np.random.default_rng([purpose, checks.seed(seed)])
    while True:
        yield random_layout(size, obstacles=OBSTACLES, seed=rng)


def _identity(layout: Layout) -> tuple[Any, ...]:
    """The nets never see the start, so maps that differ only in it count as one."""
    return layout.goal, layout.walls.tobytes()
