"""What every built-in detector must do."""

import copy

import gymnasium as gym
import numpy as np
import pytest

from gym_switchmaze import Transition
from switchmaze_agents import SGA, train
from switchmaze_detectors import DETECTORS, Detector
from switchmaze_detectors.detector import tell_of_switch

pytestmark = pytest.mark.parametrize("kind", DETECTORS.values())


def transition(step, reward=0.0):
    return Transition(step % 7, 1, reward, (step + 1) % 7, step % 7 == 6, False)


@pytest.fixture(scope="module")
def recording():
    class Recorder(list):
        def update(self, *arguments):
            self.append(arguments)

    env, recorder = gym.make("SwitchMaze-v0", switch_at=[900]), Recorder()
    agent = SGA(env.observation_space, env.action_space, seed=0)
    train(env, agent, [recorder], episodes=910, seed=0)
    return recorder


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_infinity_are_errors(kind, bad):
    detector = kind()
    detector.update(transition(0), np.zeros(4))
    with pytest.raises(ValueError, match="finite"):
        detector.update(transition(1, bad), np.zeros(4))
    if kind.uses_weights:
        with pytest.raises(ValueError, match="finite"):
            detector.update(transition(1), np.array([0, bad, 0, 0]))
    if kind.uses_symbols:
        with pytest.raises(ValueError, match="finite"):
            detector.update(transition(1)._replace(next_obs=np.array([0, bad])), np.zeros(4))


@pytest.mark.parametrize(
    ("offset", "slope"), [(0, 0), (0.1, 0), (1e9, 0), (0, 0.001), (1e9, 0.001)]
)
def test_a_steady_stream_raises_no_alarm(kind, offset, slope):
    detector = kind()
    for step in range(5000):
        weights = offset + slope * step * np.array([1, -2, 0, 0.3])
        assert detector.update(transition(step, offset + slope), weights) is False


def test_it_alarms_soon_after_a_blatant_change_and_not_before(kind):
    """Episodes grow from 7 steps to 70, lead elsewhere, and set the weights racing."""
    detector, rng, weights = kind(), np.random.default_rng(0), np.zeros(4)
    alarms = []
    for step in range(14_000 + 140):
        changed = step >= 14_000
        if step == 14_000:
            tell_of_switch(detector)
        seen = transition(step)
        if changed:
            seen = seen._replace(next_obs=9, terminated=step % 70 == 69)
        weights = weights + (rng.normal(size=4) if changed else 0.001)
        if detector.update(seen, weights):
            alarms.append(step)
    assert alarms and alarms[0] >= 14_000


def test_a_saved_detector_continues_exactly(kind, recording, tmp_path):
    detector = kind()
    for arguments in recording[:-9003]:
        detector.update(*arguments)
    detector.save(tmp_path / "detector.npz")
    twins = [detector, Detector.load(tmp_path / "detector.npz"), copy.deepcopy(detector)]
    ours, loaded, copied = (
        [each.update(*arguments) and each.change_age for arguments in recording[-9003:]]
        for each in twins
    )
    assert ours == loaded == copied
    for (name, array), (_, restored) in zip(detector._arrays(), twins[1]._arrays(), strict=True):
        assert np.array_equal(array, restored), name
