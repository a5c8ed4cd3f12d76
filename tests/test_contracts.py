"""Every built-in part keeps the contract, and parts that break it are told how."""

import threading
from typing import ClassVar, NamedTuple

import gymnasium as gym
import numpy as np
import pytest

from gym_switchmaze.rules import PerLane, Scratch, rule
from switchmaze_agents import AGENTS, SGA, Agent, QLearning, check_agent
from switchmaze_detectors import DETECTORS, Detector, EpisodeLength, River, check_detector

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("plain_loop")]
SPACES = gym.spaces.Box(0, 1, (8,)), gym.spaces.Discrete(4)


@pytest.mark.parametrize("kind", [*DETECTORS.values(), lambda: River("PageHinkley", threshold=5)])
def test_built_in_detectors(kind):
    check_detector(kind())  # which warns of one that never alarms


@pytest.mark.parametrize("kind", AGENTS.values())
def test_built_in_agents(kind):
    agent = kind(*SPACES)
    check_agent(agent)
    assert agent._state is None and agent.seed is None


def test_other_spaces_and_envs():
    check_agent(QLearning(gym.spaces.Discrete(5, start=2), gym.spaces.Discrete(3, start=-1)))
    check_agent(QLearning(gym.spaces.Box(0, 1, (3,)), gym.spaces.Discrete(2)))
    env = gym.make("CartPole-v1")
    check_agent(SGA(env.observation_space, env.action_space), env)
    check_detector(EpisodeLength(level=0.2), env)


class Drought:
    dry = 0

    def update(self, transition, weights):
        self.dry = 0 if transition.reward > 0 else self.dry + 1
        return self.dry == 150


class Silent:
    def update(self, transition, weights):
        return False


def test_a_plain_detector_passes_and_a_silent_one_is_pointed_out():
    check_detector(detector := Drought())
    assert vars(detector) == {}
    with pytest.warns(UserWarning, match="Silent never alarmed"):
        check_detector(Silent())


class OneArgument:
    def update(self, transition): ...


class Forgetful(Drought):
    def update(self, transition, weights):
        if super().update(transition, weights):
            return True


class Scores:
    def update(self, transition, weights):
        return 0.3


class Centres(Drought):
    def update(self, transition, weights):
        transition.next_obs[:] -= 0.5
        return False


class Accumulates:
    total = None

    def update(self, transition, weights):
        self.total = weights if self.total is None else self.total.__iadd__(weights)
        return False


class Gambles:
    def update(self, transition, weights):
        return np.random.random() < 0.01


class Hoards:
    seen: ClassVar[list] = []

    def update(self, transition, weights):
        self.seen.append(transition.reward)
        return False


class Locked(Drought):
    def __init__(self):
        self.lock = threading.Lock()


class Amnesiac:
    count = 0

    def __deepcopy__(self, memo):
        return Amnesiac()

    def update(self, transition, weights):
        self.count += 1
        return self.count % 700 == 0


class Prophetic(Drought):
    change_age = -5


class Understates(Drought):
    def test_steps(self, episode_ends, steps):
        return episode_ends[:3]


@rule
class FirstLaneOnly(NamedTuple):
    dry: PerLane

    def update(self, steps):
        self.dry[0] = 0 if steps.reward[0] > 0 else self.dry[0] + 1
        if self.dry[0] == 150:
            steps.raise_alarm(0, 1)


@rule
class InScratch(NamedTuple):
    count: Scratch

    def update(self, steps):
        for lane in range(steps.active[0]):
            self.count[lane] += 1
            if self.count[lane] % 700 == 0:
                steps.raise_alarm(lane, 1)


def as_rule(state):
    return type(state.__name__, (Detector,), {"allocate": lambda _, n, __: state(np.zeros(n))})


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (OneArgument, r"needs the method `update\(self, transition, weights\)`"),
        (Forgetful, "returned None .* on every path"),
        (Scores, "returned 0.3"),
        (Centres, "changed the observations .* a copy"),
        (Accumulates, "changed the weights"),
        (Gambles, "does not repeat.* generator of its own"),
        (Hoards, r"keeps state in `Hoards\.seen`"),
        (Locked, "cannot be copied"),
        (Amnesiac, r"does not survive copy\.deepcopy"),
        (Prophetic, "has the change_age -5"),
        (Understates, "alarmed on step .* does not list"),
        (as_rule(FirstLaneOnly), "gives other alarms beside other runs .* in lane 1"),
        (as_rule(InScratch), "does not survive .* PerLane"),
    ],
)
def test_broken_detectors(kind, message):
    with pytest.raises(AssertionError, match=f"^{kind.__name__} {message}"):
        check_detector(kind())


class Tabular:
    def __init__(self, seed=None):
        self.rng, self.weights = np.random.default_rng(seed), np.zeros((64, 4))

    def act(self, obs):
        return (self.weights[obs] + self.rng.random(4)).argmax()

    def learn(self, transition):
        self.weights[transition.obs, transition.action] += transition.reward


class Wanderer:
    def __init__(self, action_space=SPACES[1]):
        self.action_space = action_space

    def act(self, obs):
        return self.action_space.sample()

    def learn(self, transition): ...


def test_plain_agents_pass():
    check_agent(Tabular())
    check_agent(Wanderer())
    check_agent(Wanderer(gym.spaces.Box(-1, 1, (2,))))
    with pytest.raises(TypeError, match="not its class"):
        check_agent(Wanderer)


class IgnoresSeed(Tabular):
    def __init__(self, seed=None):
        super().__init__()


class Diverges(Tabular):
    def learn(self, transition):
        self.weights[:] = np.nan


class Fractional(Wanderer):
    def act(self, obs):
        return 1.0


class Normalises(Wanderer):
    def act(self, obs):
        obs /= 2
        return 0


class Global(Wanderer):
    def act(self, obs):
        return np.random.randint(4)


@rule
class FollowsFirstLane(NamedTuple):
    stream: PerLane

    def act(self, steps):
        for lane in range(steps.active[0]):
            steps.action[lane] = (self.stream[0] >> steps.time[lane] % 50) % 4

    def learn(self, steps):
        pass

    def forget(self, steps):
        pass


class Follower(Agent):
    def allocate(self, lanes):
        return FollowsFirstLane(np.zeros(lanes, np.int64)), np.zeros((1, lanes))


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (Silent(), r"needs the method `act\(self, obs\)`"),
        (IgnoresSeed(), "does not repeat"),
        (Global(), "does not repeat"),
        (Diverges(), "has NaN or infinity"),
        (Fractional(), r"chose the action 1.0, which is not in Discrete\(4\)"),
        (Normalises(), "changed the observations"),
        (Follower(*SPACES), "runs differently in `train` and `train_many`"),
    ],
)
def test_broken_agents(agent, message):
    with pytest.raises(AssertionError, match=f"^{type(agent).__name__} {message}"):
        check_agent(agent)
