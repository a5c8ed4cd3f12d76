"""Figures across scenarios, after Agarwal et al. (2021): IQM and probability of improvement."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gym_switchmaze.rules import Array
from switchmaze_bench.results.analysis import PARTS, learners, with_costs, with_skill, with_units
from switchmaze_bench.results.tables import Results
from switchmaze_detectors.scoring.summary import KEYS, RESAMPLES, interval

#: The most weights that a batch of resamples holds.
_BATCH = 2**20

#: The labels of an arm's `PARTS`.
Arm = tuple[str, ...]


def run_scores(results: Results) -> dict[str, pd.DataFrame]:
    """Each run's `score` in detection and in recovery, on scales that scenarios share."""
    tables = with_units(results.tables(), results.settings)
    scores = {}
    if len(results.leaderboard) and len(results.switches):
        by_run = with_skill(results.summary, tables).groupby([*KEYS, "unit", "seed"], sort=False)
        scores["detection"] = by_run["skill"].mean().rename("score").reset_index()
    runs, costs = with_costs(tables, results.settings)
    runs = learners(runs, "seed")
    if len(runs.drop_duplicates(PARTS)) > 1:  # the scale means nothing for a single arm
        by_scenario = runs.groupby("scenario", sort=False)
        scaled = [_scaled(rows[costs[name]]) for name, rows in by_scenario]
        scores["recovery"] = runs.assign(score=pd.concat(scaled)).dropna(subset="score")
    return scores


def _scaled(costs: pd.Series) -> pd.Series:
    """1 for the cheapest run, and 0 for the dearest."""
    return 1 - (costs - costs.min()) / (costs.max() - costs.min() or 1)


def aggregate(scores: pd.DataFrame, versus: dict[Arm, Arm]) -> pd.DataFrame:
    """Each arm's `iqm`, and its probability of `improvement` over the one that it is `versus`.

    Scenarios weigh the same. An arm that lacks one has no figures: it may have lacked the hardest.
    The bootstrap resamples units within each scenario, the same ones for all arms.
    """
    scores = scores.assign(unit=scores.groupby(["scenario", "unit"]).ngroup()).sort_values("score")
    sizes = scores.groupby("scenario")["unit"].nunique().tolist()
    by_arm = {arm: _Sample(rows) for arm, rows in scores.groupby(PARTS)}
    whole = {arm: each for arm, each in by_arm.items() if len(each.strata) == len(sizes)}
    draws: dict[Arm, list[Array]] = {arm: [] for arm in versus if arm in whole}
    for counts in _resamples(sizes, max(len(each.values) for each in by_arm.values())):
        for arm, found in draws.items():
            found.append(whole[arm].figures(whole.get(versus[arm]), counts))
    rows = []
    for arm, other in versus.items():
        row: dict[str, Any] = dict(zip(PARTS, arm, strict=True))
        row |= {"runs": len(by_arm[arm].values) if arm in by_arm else 0, "reference": arm == other}
        figures = np.hstack(draws.get(arm, [np.full((2, 1), np.nan)]))
        for name, values in zip(("iqm", "improvement"), figures, strict=True):
            low, high = interval(values[1:])
            row |= {name: values[0], f"{name}_low": low, f"{name}_high": high}
        rows.append(row)
    return pd.DataFrame(rows)


class _Sample:
    """One arm's scores, in rising order."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.values, self.units = rows["score"].to_numpy(float), rows["unit"].to_numpy()
        self.strata = [at for _, at in sorted(rows.groupby("scenario").indices.items())]

    def weights(self, counts: Array) -> Array:
        """Each run's weight in each resample. A scenario's add up to 1, or to 0 if it drew none."""
        weights = counts[:, self.units].astype(float)
        for at in self.strata:
            weights[:, at] /= np.maximum(weights[:, at].sum(axis=1, keepdims=True), 1)
        return weights

    @np.errstate(invalid="ignore")
    def figures(self, other: "_Sample | None", counts: Array) -> Array:
        ours, wins, pairs = self.weights(counts), *np.zeros((2, len(counts)))
        if other is not None:
            theirs = other.weights(counts)
            for own, at in zip(self.strata, other.strata, strict=True):
                beaten = _weight_below(self.values[own], other.values[at], theirs[:, at])
                wins += (ours[:, own] * beaten).sum(axis=1)
                pairs += ours[:, own].sum(axis=1) * theirs[:, at].sum(axis=1)
        return np.array([_interquartile_mean(self.values, ours), wins / pairs])


def _interquartile_mean(ordered: Array, weights: Array) -> Array:
    """For each row of weights, the mean without the lowest and the highest quarter of the runs."""
    count, cut = len(ordered), len(ordered) // 4
    edges = count * weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True)
    return np.diff(edges.clip(cut, count - cut), prepend=cut) @ ordered / (count - 2 * cut)


def _weight_below(values: Array, ordered: Array, weights: Array) -> Array:
    """The weight of the `ordered` that lie below each of `values`. A tie counts half."""
    totals = np.pad(weights.cumsum(axis=1), ((0, 0), (1, 0)))
    below, up_to = ordered.searchsorted(values), ordered.searchsorted(values, "right")
    return (totals[:, below] + totals[:, up_to]) / 2


def _resamples(sizes: list[int], runs: int) -> Iterator[Array]:
    """How often each unit is drawn: once each, and then in batches of stratified resamples."""
    yield np.ones((1, sum(sizes)))
    rng, batch = np.random.default_rng(0), max(_BATCH // max(runs, sum(sizes)), 1)
    for first in range(0, RESAMPLES if max(sizes) > 1 else 0, batch):
        count = min(batch, RESAMPLES - first)
        yield np.hstack([rng.multinomial(size, np.full(size, 1 / size), count) for size in sizes])
