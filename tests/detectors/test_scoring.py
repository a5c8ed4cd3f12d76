import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gym_switchmaze import Settings, Switch
from switchmaze_detectors import Alarms, History, score
from switchmaze_detectors.scoring.matching import match


def history(alarms, switches, steps, tests=None, **fields):
    alarms = np.array(alarms, int)
    return History(steps, {"d": Alarms(alarms, alarms - 1, tests)}, tuple(switches), **fields)


def switch(step, floor=1, episode=0):
    return Switch(step, episode, 1, 14, floor)


def test_worked_example():
    maze = Settings.of(clock="steps", switch_at=[900, 2000])
    alarms = [100, 300, 301, 900, 904, 950, 1400, 1401, 2600]
    run = history(alarms, [switch(900, 3), switch(2000)], 3000, np.arange(50, 3001, 50), maze=maze)
    ((row, (first, second)),) = match(run, horizon=500)
    assert (first["delay"], first["floor"], first["duplicates"], first["onset_error"]) == (
        4,
        3,
        2,
        0,
    )
    assert "delay" not in second
    # The warm-up is 900 / 3 steps. False: 301, 900, 1401 and 2600, and before it 100 and 300.
    assert (row["false_alarms"], row["quiet_steps"], row["quiet_tests"]) == (4, 1700, 34)
    assert (row["false_alarms_with_warm_up"], row["quiet_steps_with_warm_up"]) == (6, 2000)
    summary = score(run, horizon=500).iloc[0]
    assert summary[["detection_rate", "delay_mean", "delay_median"]].tolist() == [0.5, 4, math.inf]
    assert summary[["false_per_test", "false_per_10k"]].tolist() == pytest.approx(
        [4 / 34, 4 / 0.17]
    )


def test_the_warm_up_is_on_the_maze_clock():
    maze = Settings.of(switch_at=[6])
    ends = np.array([100, 150, 170, 190, 210, 230, 400])
    run = history([150, 151], [switch(230, episode=6)], 400, maze=maze, episode_ends=ends)
    assert [match(run, warm_up=ticks)[0][0]["quiet_steps"] for ticks in (None, 0, 5)] == [
        80,
        230,
        20,
    ]
    assert match(run)[0][0]["false_alarms"] == 1


def test_an_unmet_switch_is_counted_apart():
    switches = [switch(10), switch(20, None), switch(30, None)]
    summary = score(history([12, 25], switches, 40, maze=Settings.of())).iloc[0]
    figures = summary[["switches", "unmet", "detection_rate", "unmet_alarm_rate"]]
    assert figures.tolist() == [3, 2, 1, 0.5]


def test_recovery_worked_example():
    lengths = [20] * 5 + [100, 50] + [20] * 12
    ends = np.cumsum(lengths)
    run = history(
        [101], [switch(100, episode=5)], ends[-1] + 30, maze=Settings.of(), episode_ends=ends
    )
    ((row, (only,)),) = match(run)
    assert row["excess_steps"] == only["excess_steps"] == 86 + 36 + 12 * 6 + 16
    # From the second episode on, ten average 23 steps, within 1.25 times the earlier 20.
    assert (only["episodes_to_recover"], only["delay_episodes"]) == (1, 1)
    assert row["final_episode_steps"] == 21  # the unfinished 30 steps count


def test_plain_lists():
    table = score(alarms={"a": [1004, 400], "b": []}, switches=[1000], steps=2000, warm_up=0)
    assert table["detector"].tolist() == ["a", "b"]
    assert table["delay_median"].tolist() == [4, math.inf]
    assert table["false_per_10k"].tolist() == [10, 0]
    with pytest.raises(ValueError, match="each of alarms must be a whole number from 1 to 5"):
        score(alarms=[6], switches=[1], steps=5)
    with pytest.raises(TypeError, match="all of alarms=, switches= and steps="):
        score(alarms=[6], switches=[1])


def test_intervals_agree_with_scipy():
    delays = np.random.default_rng(0).integers(1, 400, size=200)
    row = score(history([100 + delay], [switch(100)], 600) for delay in delays).iloc[0]
    for name, statistic in (("delay_mean", np.mean), ("delay_median", np.median)):
        theirs = stats.bootstrap((delays,), statistic, method="percentile", rng=0)
        assert row[name] == statistic(delays)
        ours = row[f"{name}_low"], row[f"{name}_high"]
        assert ours == pytest.approx(tuple(theirs.confidence_interval), rel=0.03)
    wilson = stats.binomtest(200, 200).proportion_ci(method="wilson")
    assert (row["detection_rate_low"], row["detection_rate_high"]) == pytest.approx(tuple(wilson))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.sets(st.integers(1, 60)),
    st.sets(st.integers(0, 59), max_size=5),
    st.integers(1, 70),
    st.integers(0, 70),
)
def test_matching_agrees_with_labelling_each_step(alarms, switches, horizon, warm_up):
    def owner(step):
        latest = max((at for at in switches if at < step), default=None)
        return latest if latest is not None and step - latest <= horizon else None

    run = history(sorted(alarms), map(switch, sorted(switches)), 60)
    ((row, rows),) = match(run, horizon, warm_up)
    quiet = {step for step in range(warm_up + 1, 61) if owner(step) is None}
    assert (row["quiet_steps"], row["false_alarms"]) == (len(quiet), len(quiet & alarms))
    for at, each in zip(sorted(switches), rows, strict=True):
        delays = [step - at for step in alarms if owner(step) == at]
        assert each.get("delay") == min(delays, default=None)
        assert each["duplicates"] == max(len(delays) - 1, 0)
