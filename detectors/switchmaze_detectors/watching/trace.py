"""A detector's statistic over a run, in bounded memory."""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array

MOST_POINTS = 4096


class Trace(NamedTuple):
    """From each equal span of a run, the step that came nearest to an alarm."""

    steps: Array
    statistic: Array
    threshold: Array


class Tracer:
    def __init__(self) -> None:
        self._points: list[tuple[float, float, int, float]] = []
        self._span, self._seen = 1, 0

    def add(self, step: int, statistic: float, threshold: float) -> None:
        nearness = statistic / threshold if threshold else math.inf if statistic else 0.0
        point, points = (nearness, statistic, step, threshold), self._points
        if self._seen % self._span:
            points[-1] = max(points[-1], point)
        else:
            if len(points) == MOST_POINTS:
                points[:] = map(max, points[::2], points[1::2])
                self._span *= 2
            points.append(point)
        self._seen += 1

    def trace(self) -> Trace:
        _, statistic, steps, threshold = np.array(self._points).reshape(-1, 4).T
        return Trace(steps.astype(np.int64), statistic, threshold)
