"""Curves and the figures across scenarios, against SciPy and worked examples."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gym_switchmaze import Switch
from switchmaze_bench import run
from switchmaze_bench.results.aggregates import aggregate, run_scores
from switchmaze_bench.results.curves import curve_rows, mean_curves
from switchmaze_detectors import History
from switchmaze_detectors.scoring.summary import KEYS

OURS, THEIRS = ("ours", "none", "any"), ("theirs", "none", "any")


def figures(ours, theirs, runs_a_unit=1):
    """Each holds a list of scores for each scenario."""
    rows = [
        (*arm, scenario, run // runs_a_unit, score)
        for arm, scores in ((OURS, ours), (THEIRS, theirs))
        for scenario, runs in enumerate(scores)
        for run, score in enumerate(runs)
    ]
    table = pd.DataFrame(
        rows, columns=["agent", "reaction", "detector", "scenario", "unit", "score"]
    )
    return aggregate(table, {OURS: THEIRS, THEIRS: THEIRS}).iloc[0]


def test_aggregates_and_their_intervals_agree_with_scipy():
    rng = np.random.default_rng(0)
    # Far-apart scenarios and much shared luck: only stratified, paired resamples give these widths.
    luck = rng.normal([[0], [4], [8]], 1, (3, 25))
    ours, theirs = (luck + rng.normal(shift, 0.5, luck.shape) for shift in (0.4, 0))
    ours, theirs = ours.round(1), theirs.round(1)  # with ties

    def oracle(*picks, axis=-1):
        drawn = [(x[at], y[at]) for x, y, at in zip(ours, theirs, picks, strict=True)]
        pooled = np.concatenate([x for x, _ in drawn], axis)
        wins = [stats.mannwhitneyu(x, y, axis=axis).statistic / 25**2 for x, y in drawn]
        return np.array([stats.trim_mean(pooled, 0.25, axis), np.mean(wins, axis=0)])

    row, runs = figures(ours, theirs), [np.arange(25)] * 3
    assert [row.iqm, row.improvement] == pytest.approx(oracle(*runs))
    found = stats.bootstrap(runs, oracle, n_resamples=4000, method="percentile", rng=0)
    for name, low, high in zip(("iqm", "improvement"), *found.confidence_interval, strict=True):
        ends = row[f"{name}_low"], row[f"{name}_high"]
        assert ends == pytest.approx((low, high), abs=0.08 * (high - low))


def test_scenarios_weigh_the_same_and_none_may_be_missing():
    row = figures([[1, 1], [0] * 6], [[0, 0], [1, 1]])
    assert (row.iqm, row.improvement, row.runs) == pytest.approx((0.5, 0.5, 8))
    row = figures([[1, 1], []], [[0, 0], [1, 1]])
    assert row.runs == 2 and np.isnan([row.iqm, row.improvement]).all()
    row = figures([[1], [3]], [[0], [3]])
    assert (row.iqm, row.improvement) == (2, 0.75) and np.isnan(row.iqm_low)


def test_runs_in_one_world_are_resampled_together():
    scores = [[0] * 20 + [1] * 20]
    row = figures(scores, scores, runs_a_unit=20)
    assert (row.iqm_low, row.iqm_high) == pytest.approx((0, 1))


def test_scores_are_skill_and_scaled_cost():
    scenario = {"name": "blocking", "slip": [0, 0.2]}
    parts = {"agents": ["sga", "random"], "detectors": ["oracle", "overdue"]}
    results = run({"runs": 3, "steps": 3000, "scenarios": scenario, **parts}, jobs=1)
    scores = run_scores(results)
    skills = scores["detection"].groupby(KEYS)["score"].mean()
    assert skills.to_dict() == pytest.approx(results.leaderboard.set_index(KEYS)["skill"].to_dict())
    for name, runs in results.runs.query("detector == 'oracle'").groupby("scenario"):
        costs = runs["excess_steps"]
        own = scores["recovery"].loc[scores["recovery"]["scenario"] == name, "score"]
        assert own.tolist() == pytest.approx(np.interp(costs, [costs.min(), costs.max()], [1, 0]))


def curve(*tasks):
    rows = [row for histories in tasks for row in curve_rows(histories)["curves"]]
    columns = [[row[name] for row in rows] for name in ("switched", "first_episode", "totals")]
    return mean_curves([[""] * len(rows)] * len(KEYS) + columns).set_index("episode")


def played(lengths, before, unfinished=0):
    ends = np.cumsum(lengths)
    switches = (Switch(int(ends[before - 1]), before, 1, 14, 1),)
    return History(ends[-1] + unfinished, {}, switches, ends, np.sqrt(lengths))


def test_bands_agree_with_scipy_however_the_runs_are_split():
    lengths = np.random.default_rng(0).integers(10, 60, (7, 5))
    runs = [played(each, 2) for each in lengths]
    whole = curve(runs)
    assert whole.equals(curve(runs[:1], runs[4:], runs[1:4]))
    assert whole.index.tolist() == [-2, -1, 0, 1, 2]
    low, high = stats.ttest_1samp(np.sqrt(lengths), 0).confidence_interval()
    assert pytest.approx(np.array([low, high])) == whole[["return_low", "return_high"]].to_numpy().T
    means = lengths.mean(axis=0)
    logs = stats.t.interval(0.95, 6, np.log(means), stats.sem(lengths) / means)
    assert pytest.approx(np.exp(logs)) == whole[["steps_low", "steps_high"]].to_numpy().T


def test_runs_that_are_stuck_or_have_ended_hold_their_last_episode():
    runs = played([9, 14, 14, 14, 14], 2), played([14, 20], 1), played([14], 1, unfinished=500)
    found = curve(runs[:2], [runs[2], History(900, {})])
    assert found["runs"].to_dict() == {-2: 1, -1: 3, 0: 3, 1: 1, 2: 1}
    assert found["steps_mean"].tolist() == [9, 14, 178, 178, 178]
    assert curve(runs[::-1]).equals(found)


def test_copies_are_one_run_in_which_the_stuck_ones_show():
    copies = [played([14] * 40, 10), played([14] * 11, 10, unfinished=406)]
    found = curve([History(1120, {}, copies[0].switches, copies=copies)])
    assert found.index.tolist() == list(range(-10, 30))
    assert found["steps_mean"].tolist() == [14] * 11 + [(14 + 406) / 2] * 29
    assert found["steps_low"].isna().all()
