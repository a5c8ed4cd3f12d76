"""Learning curves: totals that add up over any split of the runs, and from them means with bands.

Episode 0 is the first after the first switch. A run that has ended *holds* its last episode from
then on, or its unfinished one if it is stuck: otherwise a curve would show only the quick runs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gym_switchmaze.rules import Array
from switchmaze_detectors import History
from switchmaze_detectors.scoring.matching import Row
from switchmaze_detectors.scoring.returns import with_stuck
from switchmaze_detectors.scoring.summary import KEYS

#: A curve covers this many episodes either side of the first switch.
CURVE_REACH = 2000
#: Values are summed in two parts, as multiples of these. Such sums are exact, so they do not
#: depend on how the runs were split into tasks.
_COARSE, _FINE = 2.0**-10, 2.0**-40

#: A first episode, and from there a column of totals for each. The first row counts those still
#: playing; the others hold their last value, and begin with the count of those that have begun.
Piece = tuple[int, Array]


def curve_rows(histories: list[History]) -> dict[str, list[Row]]:
    switched = any(each.switches for each in histories)
    first, totals = _sum(piece for each in histories for piece in _run(each, switched))
    row = {"switched": switched, "first_episode": first, "totals": totals.tolist()}
    return {"curves": [row]} if totals.size else {}


def mean_curves(columns: list[list[Any]]) -> pd.DataFrame:
    """From the columns of such rows, with `KEYS` first: means, and 95% t intervals over runs."""
    pieces: Any = defaultdict(lambda: defaultdict(list))
    for *labels, switched, first, totals in zip(*columns, strict=True):
        pieces[tuple(labels)][switched].append((first, np.array(totals)))
    curves = []
    for key, parts in pieces.items():
        first, totals = _sum(parts[True] or parts[False])
        (playing, count), coarse, fine = np.split(totals, [2, 6])
        means, squares = np.split((coarse + fine) / count, 2)
        errors = np.sqrt((squares - means**2).clip(0) / np.maximum(count - 1, 1))
        (steps, returns), (spread, reach) = means, stdtrit(count - 1, 0.975) * errors
        # Lengths are skewed and above 0, so their interval is taken on a logarithmic scale.
        factor = np.exp(spread / steps)
        curve = {
            "episode": first + np.arange(len(count)),
            "runs": playing.astype(int),
            "steps_mean": steps,
            "return_mean": returns,
            "steps_low": steps / factor,
            "steps_high": steps * factor,
            "return_low": returns - reach,
            "return_high": returns + reach,
        }
        curves.append(pd.DataFrame(dict(zip(KEYS, key, strict=True)) | curve))
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame()


def _run(history: History, switched: bool) -> Iterator[Piece]:
    """Copies on one clock share a policy, so they count as one run, with their mean."""
    # One that never reached the others' switch has no episode 0.
    copies = [each for each in history.copies or [history] if each.switches or not switched]
    first, totals = _sum(map(_episodes, copies))
    if totals.size:
        means = totals[2:] / totals[1]
        values = np.vstack([means, means**2])
        coarse = np.rint(values / _COARSE) * _COARSE
        fine = np.rint((values - coarse) / _FINE) * _FINE
        yield first, np.vstack([np.ones_like(means), coarse, fine])


def _episodes(history: History) -> Piece:
    lengths, returns = with_stuck(history)
    zero = history.first_episodes()[0] if history.switches else 0
    near = slice(max(zero - CURVE_REACH, 0), zero + CURVE_REACH)
    ones = np.ones(len(lengths[near]))
    return near.start - zero, np.array([ones, ones, lengths[near], returns[near]])


def _sum(pieces: Iterable[Piece]) -> Piece:
    """One piece at a time, so that memory does not grow with the runs."""
    start, totals = 0, np.zeros(0)
    for first, values in (piece for piece in pieces if piece[1].size):
        if not totals.size:
            start, totals = first, values
            continue
        early, late = max(start - first, 0), max(first + len(values.T) - start - len(totals.T), 0)
        if early or late:
            start, totals = start - early, np.pad(totals, ((0, 0), (early, late)))
            totals[1:, len(totals.T) - late :] = totals[1:, -late - 1, None]
        end = first - start + len(values.T)
        totals[:, first - start : end] += values
        totals[1:, end:] += values[1:, -1:]
    return start, totals
