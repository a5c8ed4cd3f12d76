"""Statistics, traces, plots and explanations."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C

from gym_switchmaze import Switching, Transition
from switchmaze_agents import SGA, RandomAgent, train
from switchmaze_agents.sb3 import DetectorCallback, make_vec_env
from switchmaze_bench.commands.explanations import trials, verdicts
from switchmaze_detectors import DETECTORS, Auto, Overdue, plot
from switchmaze_detectors.watching.trace import MOST_POINTS, Tracer


class Witness:
    """Checks a detector's figures at each step."""

    def __init__(self, detector):
        self.detector, self.alarms = detector, 0

    def update(self, transition, weights):
        alarm = self.detector.update(transition, weights)
        assert (self.detector.statistic >= self.detector.threshold) == alarm
        self.alarms += alarm


def run(env, detectors, kind=RandomAgent, **keywords):
    agent = kind(env.observation_space, env.action_space, seed=0)
    return train(env, agent, detectors, seed=0, **keywords)


def cart(phase):
    return Switching(gym.make("CartPole-v1"), [{}, phase], clock="steps", switch_at=[2000])


def test_a_detector_alarms_just_when_its_statistic_reaches_its_threshold():
    witnesses = [Witness(kind()) for name, kind in DETECTORS.items() if name != "oracle"]
    assert (Auto().statistic, Auto().threshold) == (0, np.inf)
    run(gym.make("SwitchMaze-v0", switch_at=[700]), witnesses, SGA, episodes=720)
    run(cart({"length": 1}), continuous := [Witness(Auto())], steps=2400)
    assert all(each.alarms for each in witnesses + continuous)


def test_a_trace_is_bounded_and_keeps_its_peaks():
    tracer = Tracer()
    for step in range(1, 50_001):
        tracer.add(step, 9.0 if step == 777 else step % 5, 8.0)
    steps, statistic, threshold = tracer.trace()
    assert MOST_POINTS / 2 <= len(steps) <= MOST_POINTS and (np.diff(steps) > 0).all()
    assert steps[statistic >= threshold].tolist() == [777]


def test_the_plot_shows_the_trace_and_the_alarms():
    history = run(cart({"length": 1}), [Auto(), Witness(Overdue())], steps=2400, trace=True)
    top, auto, _ = plot(history).axes
    lines = {line.get_label(): line.get_xydata() for line in auto.lines}
    assert lines["alarm"][:, 0].tolist() == history.alarms["auto"].steps.tolist() != []
    assert lines["statistic"][:, 1].max() >= np.nanmax(lines["threshold"][:, 1])
    assert top.get_ylabel() == "Return" and top.get_xlim() == auto.get_xlim()


def test_the_callback_logs_traces_and_explains():
    layouts = [["S..", "...", "..G"], ["S#.", "...", "..G"]]
    env = make_vec_env(4, layouts=layouts, clock="steps", switch_at=[8000])
    callback = DetectorCallback([auto := Auto(), Overdue()], trace=True)
    model = A2C("MlpPolicy", env, n_steps=500, seed=0).learn(10_000, callback)
    assert {"statistic/auto", "threshold/overdue"} <= model.logger.name_to_value.keys()
    steps, statistic, threshold = callback.history.traces["auto"]
    assert steps[statistic >= threshold].tolist() == callback.history.alarms["auto"].steps.tolist()
    assert np.shape(auto.explain()["next_obs_now"][0]) == (8,)


def ring(rng, changed, kind, slip, steps):
    """Twelve states and two actions, of which one pair may have changed."""
    for state, action, slipped in zip(
        rng.integers(12, size=steps).tolist(),
        rng.integers(2, size=steps).tolist(),
        (rng.random(steps) < slip) * rng.integers(1, 4, steps),
        strict=True,
    ):
        own = (state, action) == changed
        after = int(state + action + slipped + 6 * (own and kind == "move")) % 12
        yield Transition(
            (state, "a"), action, 1 + 0.5 * (own and kind == "pay"), (after, "a"), False, False
        )


@pytest.mark.parametrize("slip", [0, 0.2])
@pytest.mark.parametrize("kind", ["move", "pay"])
def test_the_first_row_is_the_pair_that_changed(kind, slip):
    for seed in range(5):
        rng, detector = np.random.default_rng(seed), Auto()
        state, action = changed = int(rng.integers(12)), int(rng.integers(2))
        assert not any(map(detector.update, ring(rng, None, kind, slip, 4000)))
        assert any(map(detector.update, ring(rng, changed, kind, slip, 3000)))
        first = detector.explain().iloc[0]
        assert (first.obs, first.action) == ((state, "a"), action)
        assert (first.next_obs_before, first.reward_before) == (
            ((state + action) % 12, "a"),
            pytest.approx(1),
        )
        moved = (first.next_obs_now[0] - state - action) % 12 >= 6
        assert moved if kind == "move" else first.reward_now > 1


def test_the_first_row_is_right_in_varied_worlds():
    chosen = [trial for _, trial in trials("test", 1)][::3]
    right = [right for trial in chosen for right, due in verdicts(trial) if due]
    assert len(right) >= 8 and np.mean(right) >= 0.95


def test_noisy_rewards_are_explained_by_their_mean():
    rng, detector = np.random.default_rng(0), Auto()

    def pulls(means):
        for arm in rng.integers(2, size=4000).tolist():
            yield Transition(0, arm, rng.normal(means[arm]), 0, True, False)

    assert not any(map(detector.update, pulls([0.2, 0.2])))
    assert any(map(detector.update, pulls([0.2, 2.2])))
    first = detector.explain().iloc[0]
    assert (first.action, first.chance_before, first.chance_now) == (1, 1, 1)
    assert first.reward_before == pytest.approx(0.2, abs=0.1) and first.reward_now > 1.2


@pytest.mark.parametrize(
    ("phase", "components", "how"),
    [
        ({"reward_scale": 0.5}, {"reward"}, "lower than predicted"),
        ({"length": 0.7}, {"obs[1]", "obs[3]"}, "after action"),
    ],
)
def test_a_continuous_explanation_names_the_components(phase, components, how):
    detector = Auto()
    with pytest.raises(RuntimeError, match="no alarm"):
        detector.explain()
    run(cart(phase), [detector], steps=2200)
    table = detector.explain()
    assert {*table["component"]} <= components and how in table["how"][0]
