import math
import tracemalloc
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gym_switchmaze import Settings, Switch, random_layout
from gym_switchmaze.maze.best_policy import expected_steps
from gym_switchmaze.maze.geometry import MOVES
from switchmaze_agents import SGA, QLearning, RandomAgent, train, train_many
from switchmaze_detectors import Alarms, Auto, History, StepAngle, plot, score
from switchmaze_detectors.scoring import matching
from switchmaze_detectors.scoring.terms import Terms


def history(alarms, switches, steps, tests=None, **fields):
    alarms = np.array(alarms, int)
    return History(steps, {"d": Alarms(alarms, alarms - 1, tests)}, tuple(switches), **fields)


def match(run, *terms, **named):
    return matching.match(run, Terms(*terms, **named))


def switch(step, floor=1, episode=0):
    return Switch(step, episode, 1, 14, floor)


def test_worked_example():
    maze = Settings.of(clock="steps", switch_at=[900, 2000])
    alarms = [100, 300, 301, 900, 904, 950, 1400, 1401, 2600]
    run = history(alarms, [switch(900, 3), switch(2000)], 3000, np.arange(50, 3001, 50), maze=maze)
    ((row, (first, second)),) = match(run, horizon=500)
    assert [first[name] for name in ("delay", "floor", "duplicates", "onset_error")] == [4, 3, 1, 0]
    assert "delay" not in second
    # The warm-up is 900 / 3 steps, and the grace ends at 1,204. False: 301, 900, 1400, 1401 and
    # 2600, and before them 100 and 300. Quiet: 301-900, 1205-2000 and 2501-3000.
    assert (row["false_alarms"], row["quiet_steps"], row["quiet_tests"]) == (5, 1896, 38)
    assert (row["false_alarms_with_warm_up"], row["quiet_steps_with_warm_up"]) == (7, 2196)
    summary = score(run, horizon=500).iloc[0]
    assert summary[["detection_rate", "delay_mean", "delay_median"]].tolist() == [0.5, 4, math.inf]
    rates = summary[["false_per_test", "false_per_10k"]].tolist()
    assert rates == pytest.approx([5 / 38, 5 / 0.1896])


def test_a_stuck_alarm_is_false_after_the_grace():
    run = {"alarms": range(1001, 2001), "switches": [1000], "steps": 2000, "warm_up": 0}
    table = score(**run)
    assert (table.duplicates_per_hit[0], table.false_per_10k[0]) == (300, 699 / 0.1699)
    assert score(**run, grace=math.inf).false_per_10k[0] == 0


@pytest.mark.parametrize("runs", [1, 5])
def test_no_false_alarm_still_has_an_upper_bound(runs):
    row = score([history([], [], 10_000 // runs)] * runs).iloc[0]
    assert (row.false_per_10k, row.false_per_10k_low) == (0, 0)
    assert row.false_per_10k_high == pytest.approx(-math.log(0.025))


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


def episodes(lengths, before, unfinished=0, **fields):
    ends = np.cumsum(lengths)
    switches = [switch(ends[before - 1], episode=before)]
    return history(
        [], switches, ends[-1] + unfinished, maze=Settings.of(), episode_ends=ends, **fields
    )


def test_recovery_worked_example():
    ((row, (only,)),) = match(episodes([28] * 10 + [200, 100] + [20] * 12, 10, unfinished=30))
    assert row["excess_steps"] == only["excess_steps"] == 186 + 86 + 12 * 6 + 16
    # From the second episode on, ten average 28 steps, which is twice the shortest path.
    assert (only["learned"], only["episodes_to_recover"]) == (True, 1)
    assert row["final_episode_steps"] == 21  # the unfinished 30 steps count


def test_a_run_that_had_not_learned_has_no_recovery():
    runs = [episodes([length] * 10 + [20] * 10, 10) for length in (29, 28)]
    assert [score(run).episodes_to_recover_median.fillna(-1)[0] for run in runs] == [-1, 0]
    assert score(runs).learned_rate[0] == 0.5


def test_cutting_episodes_short_gains_nothing():
    row = score(episodes([14] * 10 + [3] * 10, 10, episode_terminated=np.arange(20) < 10)).iloc[0]
    assert (row.excess_steps, row.episodes_to_recover_median) == (0, np.inf)


SPACES = gym.spaces.Box(0, 1, (8,)), gym.spaces.Discrete(4)


def test_the_random_agent_never_learned():
    runs = train_many(
        Settings.of(switch_at=[40]), RandomAgent(*SPACES), seeds=range(20), episodes=80
    )
    row = score(runs).iloc[0]
    assert row.learned_rate == 0 and np.isnan(row.episodes_to_recover_median)


def test_a_run_that_never_reaches_the_switch_has_no_excess():
    never, there = train_many(
        Settings.of(switch_at=[5]), SGA(*SPACES), seeds=[0, 0], steps=[50, 9000]
    )
    assert np.isnan(score(never).excess_steps[0])
    row = score([never, there]).iloc[0]
    assert (row.runs, row.runs_reached, row.excess_steps) == (2, 1, score(there).excess_steps[0])


def best_policy(layout, slip):
    """By value iteration, cell by cell: the values, and the action in each cell."""
    cells = [tuple(cell) for cell in np.argwhere(layout.distances >= 0).tolist()]
    values = dict.fromkeys(cells, 0.0)

    def options(row, column):
        return [
            values.get((row + down, column + right), values[row, column]) for down, right in MOVES
        ]

    for _ in range(600):
        for cell in set(cells) - {layout.goal}:
            values[cell] = 1 + (1 - slip) * min(options(*cell)) + slip * sum(options(*cell)) / 4
    return values, [
        np.argmin(options(*cell)) if cell in values else 0 for cell in np.ndindex(layout.shape)
    ]


@pytest.mark.parametrize("slip", [0.1, 0.3, 0.7])
@pytest.mark.parametrize("seed", range(3))
def test_expected_steps_agree_with_value_iteration(seed, slip):
    layout = random_layout(6, seed=seed)
    assert expected_steps(layout, slip) == pytest.approx(best_policy(layout, slip)[0][layout.start])


@pytest.mark.parametrize("slip", [0, 0.1, 0.3])
def test_the_best_policy_has_no_excess(slip):
    env = gym.make(
        "SwitchMaze-v0",
        scenario="blocking",
        clock="episodes",
        switch_at=[20],
        slip=slip,
        observation="position",
    )
    maze = env.unwrapped
    policies = [best_policy(layout, slip)[1] for layout in maze.settings.layouts]

    class Best:
        def act(self, obs):
            return policies[maze.phase][obs]

        def learn(self, transition): ...

    row = score(train(env, Best(), episodes=2020, seed=0)).iloc[0]
    assert abs(row.excess_steps) / 2000 < 0.5 * bool(slip) + 1e-9
    assert (row.learned_rate, row.episodes_to_recover_median) == (1, 0)


@pytest.mark.parametrize("cut", [20, 100, 200, 201, 203, 260])
def test_a_second_train_is_scored_as_the_tail_of_one_run(cut):
    def rows(*lengths):
        env = gym.make("SwitchMaze-v0", observation="position", switch_every=200)
        agent, detectors = (
            QLearning(env.observation_space, env.action_space, seed=0),
            [Auto(), StepAngle()],
        )
        runs = [
            train(env, agent, detectors, episodes=count, seed=seed)
            for count, seed in zip(lengths, (0, None), strict=False)
        ]
        return [match(run) for run in runs]

    (whole,), (head, tail) = rows(450), rows(cut, 450 - cut)
    for (long, switches), (first, _), (second, later) in zip(whole, head, tail, strict=True):
        for name in ("false_alarms", "quiet_steps", "quiet_steps_with_warm_up", "excess_steps"):
            assert first.get(name, 0) + second[name] == long[name], name
        for ours, theirs in zip(later[::-1], switches[::-1], strict=False):
            own = dict.fromkeys(("seed", "switch", "step", "forgetting", "forgetting_steps"))
            assert ours | own == theirs | own


def test_memory_is_in_proportion_to_the_switches():
    ends = np.arange(1, 20_001) * 14
    switches = [switch(step) for step in ends[1:-1:2].tolist()]
    run = history(ends[::7] + 1, switches, ends[-1] + 1, maze=Settings.of(), episode_ends=ends)
    tracemalloc.start()
    assert score([run, run]).switches[0] == 19_998
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 19_998


def visits(phases, steps, lengths, total=None):
    """A run that enters each of `phases` after those `steps`, and loses 2 on every step."""
    ends, lengths = np.cumsum(lengths), np.array(lengths)
    switches = [Switch(step, 0, phase, 14, 1) for phase, step in zip(phases, steps, strict=True)]
    total, maze = total or ends[-1], Settings.of()
    paid = {"episode_returns": -2.0 * lengths, "open_return": -2.0 * (total - ends[-1])}
    return history([], switches, total, maze=maze, episode_ends=ends, **paid)


def forgotten(run, name="forgetting_steps"):
    return [row.get(name) for row in match(run)[0][1]]


def test_forgetting_compares_a_return_with_the_end_of_the_last_visit():
    lengths = [90] + [20] * 10 + [70, 30] + [50] * 5 + [30] * 5 + [15] * 10 + [44] + [14]
    run = visits([1, 0, 1, 0], [290, 390, 940, 984], lengths)
    assert forgotten(run) == [None, 40 - 20, 44 - 50, 14 - 15]
    assert forgotten(run, "forgetting") == [None, 40, -12, -2]
    row = score([run, run]).iloc[0]
    assert row.forgetting_steps == row.forgetting_steps_high == pytest.approx(13 / 3)
    unnumbered = visits([-1] * 4, [290, 390, 940, 984], lengths)
    assert forgotten(replace(unnumbered, maze=None), "forgetting") == [None] * 4


def test_an_agent_that_is_stuck_on_its_return_has_forgotten():
    assert forgotten(visits([1, 0], [40, 70], [20, 20, 30], 500)) == [None, 430 - 20]
    assert forgotten(visits([1, 0, 1], [40, 70, 170], [20, 20, 30, 105]))[1] == 105 - 20
    assert forgotten(visits([1, 0], [40, 70], [20, 20, 30], 75)) == [None, None]


def test_the_plot_shows_copies_that_are_stuck():
    copies = [visits([], [], [14] * 40), visits([], [], [14] * 10, 560)]
    run = replace(visits([], [], [14] * 50, 1120), copies=copies)
    assert plot(run).axes[0].lines[0].get_xydata()[-2:].tolist() == [[700, 14], [1120, 420]]


def test_plain_lists():
    table = score(alarms={"a": [1004, 400], "b": []}, switches=[1000], steps=2000, warm_up=0)
    assert table["detector"].tolist() == ["a", "b"]
    assert table["delay_median"].tolist() == [4, math.inf]
    assert table["false_per_10k"].tolist() == [1 / 0.1696, 0]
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
    st.integers(0, 30),
)
def test_matching_agrees_with_labelling_each_step(alarms, switches, horizon, warm_up, grace):
    quiet, delays, duplicates = set(), dict.fromkeys(switches), dict.fromkeys(switches, 0)
    latest = hit = None
    for step in range(1, 61):
        if step - 1 in switches:
            latest, hit = step - 1, None
        if latest is not None and hit is None and step - latest <= horizon:
            if step in alarms:
                hit, delays[latest] = step, step - latest
        elif hit is not None and step - hit <= grace:
            duplicates[latest] += step in alarms
        elif step > warm_up:
            quiet.add(step)
    run = history(sorted(alarms), map(switch, sorted(switches)), 60)
    ((row, rows),) = match(run, horizon, warm_up, grace)
    assert (row["quiet_steps"], row["false_alarms"]) == (len(quiet), len(quiet & alarms))
    assert {each["step"]: each.get("delay") for each in rows} == delays
    assert {each["step"]: each["duplicates"] for each in rows} == duplicates
