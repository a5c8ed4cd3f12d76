"""What detectors see, and what the history says, is what happened: whatever stands between."""

import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st

from gym_switchmaze import Transition
from gym_switchmaze.runtime.symbols import symbol_of
from switchmaze_agents import QLearning, RandomAgent, Recall, Reset, train
from switchmaze_detectors import Auto, DetectorWrapper, Oracle, Surprise, score

LAYOUTS = [["S..", "..G"], ["S#.", "..G"], ["S..", "#.G"]]


def maze(**keywords):
    defaults = {"layouts": LAYOUTS, "clock": "steps", "switch_every": 7, "max_episode_steps": 12}
    return gym.make("SwitchMaze-v0", **defaults | keywords)


def wanderer(env):
    return RandomAgent(env.observation_space, env.action_space, seed=0)


class Notes(list):
    """Keeps the very objects that it is given, and alarms at the end of each episode."""

    def update(self, transition, weights):
        self.append(transition)
        return transition.terminated or transition.truncated


class OneBuffer(gym.ObservationWrapper):
    buffer = None

    def observation(self, obs):
        self.buffer = np.array(obs) if self.buffer is None else self.buffer
        self.buffer[...] = obs
        return self.buffer


class Repeat(gym.Wrapper):
    def step(self, action):
        for _ in range(4):
            result = self.env.step(action)
            if result[2] or result[3]:
                break
        return result


class NoInfo(gym.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:4], {}


class Witness(gym.Wrapper):
    """Stands just inside the detectors, and notes how far the maze had gone after each step."""

    def __init__(self, env):
        super().__init__(env)
        self.moments, self.transitions = [], []

    def reset(self, **keywords):
        obs, info = self.env.reset(**keywords)
        self.obs = np.array(obs)
        return obs, info

    def step(self, action):
        steps = self.unwrapped.steps
        obs, reward, terminated, truncated, info = self.env.step(action)
        before, self.obs = self.obs, np.array(obs)
        if self.unwrapped.steps > steps:
            self.moments.append(self.unwrapped.steps)
            self.transitions.append((before, action, reward, self.obs, terminated, truncated))
        return obs, reward, terminated, truncated, info


WRAPPERS = [
    OneBuffer,
    Repeat,
    NoInfo,
    wrappers.NormalizeObservation,
    wrappers.NormalizeReward,
    wrappers.OrderEnforcing,
    wrappers.FlattenObservation,
    lambda env: wrappers.MaxAndSkipObservation(env, 3),
    lambda env: wrappers.StickyAction(env, 0.3),
    lambda env: wrappers.DelayObservation(env, 2),
    lambda env: wrappers.FrameStackObservation(env, 2),
    lambda env: wrappers.TimeLimit(env, 5),
]
SCHEDULES = [{"switch_every": 2}, {"switch_every": 13}, {"clock": "episodes", "switch_every": 2}]


def assert_true_to_the_maze(history, witness, notes):
    moments = np.array(witness.moments)
    expected = []
    for switch in witness.unwrapped.switches:
        step = moments.searchsorted(switch.step, "right")
        met = switch.floor and moments.searchsorted(switch.step + switch.floor) + 1 - step
        expected.append((step, switch.layout, met))
    assert [(each.step, each.layout, each.floor) for each in history.switches] == expected
    np.testing.assert_equal(list(map(tuple, notes)), witness.transitions)
    ends = [at for at, each in enumerate(witness.transitions, 1) if each[4] or each[5]]
    assert history.episode_ends.tolist() == history.alarms["Notes"].steps.tolist() == ends
    told = sorted({step + 1 for step, *_ in expected if step < history.steps})
    assert history.alarms["oracle"].steps.tolist() == told and told
    assert (history.maze is not None) == (moments[-1] == len(moments))
    assert score(history).delay_mean.fillna(1)[0] == 1


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(WRAPPERS), max_size=4, unique=True),
    st.sampled_from(SCHEDULES),
    st.sampled_from(["train", "Autoreset", *AutoresetMode]),
    st.integers(0, 99),
)
def test_any_stack_of_wrappers_in_any_loop(stack, schedule, loop, seed):
    def inner():
        env = maze(**schedule)
        for wrap in stack:
            env = wrap(env)
        return Witness(wrappers.Autoreset(env) if loop == "Autoreset" else env)

    if loop == "train":
        env, notes = inner(), Notes()
        history = train(env, wanderer(env), [Oracle(), notes], steps=80, seed=seed)
        assert_true_to_the_maze(history, env, notes)
        return
    mode = AutoresetMode.DISABLED if loop == "Autoreset" else loop
    makers = [lambda: DetectorWrapper(inner(), [Oracle(), Notes()])] * 2
    envs, shown = SyncVectorEnv(makers, autoreset_mode=mode), np.zeros(2)
    envs.reset(seed=seed)
    for actions in np.random.default_rng(seed).integers(4, size=(80, 2)):
        if loop == "Autoreset":
            shown += [env.step(a)[4]["alarm"] for env, a in zip(envs.envs, actions, strict=True)]
            continue
        *_, terminated, truncated, infos = envs.step(actions)
        shown += infos["alarm"]
        if loop == AutoresetMode.DISABLED and (ended := terminated | truncated).any():
            envs.reset(options={"reset_mask": ended})
    for env, count in zip(envs.envs, shown, strict=True):
        assert_true_to_the_maze(env.history, env.env, env.detectors[1])
        assert count == len({*np.concatenate([each.steps for each in env.history.alarms.values()])})


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP])
def test_a_last_steps_alarm_shows_once_in_subprocesses(mode):
    envs = AsyncVectorEnv(
        [lambda: DetectorWrapper(maze(max_episode_steps=2), [Notes()])], autoreset_mode=mode
    )
    envs.reset(seed=0)
    assert [envs.step([0])[4]["alarm"][0] for _ in range(3)] == [False, True, False]
    envs.close()


def test_an_agent_learns_the_same_from_one_buffer():
    tables = []
    for env in (maze(), OneBuffer(maze())):
        agent = QLearning(env.observation_space, env.action_space, seed=0)
        train(env, agent, steps=300, seed=0)
        tables.append(agent.weights)
    assert np.array_equal(*tables) and tables[0].any()


class Announces(gym.Wrapper):
    """Reports a change of its own at the first reset, and on the third step."""

    steps = 0

    def reset(self, **keywords):
        obs, info = self.env.reset(**keywords)
        return obs, info | {"switched": not self.steps}

    def step(self, action):
        self.steps += 1
        *result, info = self.env.step(action)
        return *result, info | {"switched": self.steps == 3 or info.get("switched")}


@pytest.mark.parametrize("make", [maze, lambda: gym.make("FrozenLake-v1")])
def test_a_wrappers_own_switches(make):
    env = DetectorWrapper(Announces(make()), [Oracle()])
    outer = train(env, wanderer(env), [Oracle()], steps=6, seed=0)
    for history in (outer, env.history):
        assert [switch.step for switch in history.switches] == [0, 2]
        assert score(history)[["unmet", "detection_rate"]].values.tolist() == [[0, 1]]


def test_one_detector_in_every_copy_is_refused():
    shared = [Surprise()]
    envs = SyncVectorEnv([lambda: DetectorWrapper(maze(), shared)] * 2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="same surprise object watches two envs"):
        envs.step([0, 0])


def test_one_detector_may_move_between_envs():
    notes = Notes()
    envs = [DetectorWrapper(maze(), [notes]) for _ in range(2)]
    for env in envs * 2:
        env.reset()
        env.step(0)
    assert len(notes) == 4


def test_a_second_seeded_run_is_told_of_a_used_part(tmp_path):
    def run(detector, seed=0, reaction=None):
        env = maze()
        train(env, wanderer(env), [detector], steps=9, seed=seed, reaction=reaction)

    used, recall, reset, oracle = Auto(), Recall(), Reset(), Oracle()
    with warnings.catch_warnings(action="error"):
        run(used, reaction=recall)
        used.save(tmp_path / "auto.npz")
        run(used, seed=None)
        run(used.fresh())
        run(Auto.load(tmp_path / "auto.npz"))
        for _ in range(2):
            run(oracle, reaction=reset)
    with pytest.warns(UserWarning, match=r"this auto .* its `fresh\(\)`.* leave out the seed"):
        run(used)
    with pytest.warns(UserWarning, match="this recall"):
        run(Auto(), reaction=recall)


def test_a_wrapped_env_is_rebuilt_from_its_spec_with_new_detectors():
    env = DetectorWrapper(maze(), [Oracle(), Notes()])
    train(env, wanderer(env), steps=9, seed=0)
    first, second = gym.make(env.spec), gym.make(env.spec)
    train(first, wanderer(env), steps=9, seed=0)
    assert first.history.switches == env.history.switches != ()
    assert [len(each.detectors[1]) for each in (env, first, second)] == [9, 9, 0]


def test_a_wrapped_env_pickles_in_mid_run():
    env = DetectorWrapper(maze(), [Oracle()])
    env.reset(seed=0)
    env.step(0)
    twin = pickle.loads(pickle.dumps(env))
    assert [twin.step(0)[4]["alarm"] for _ in range(7)] == [False] * 6 + [True]


def test_a_change_age_of_zero_still_sets_off_the_reaction():
    class Ageless:
        change_age = 0

        def update(self, transition, weights):
            return True

    env = maze(step_reward=-1)
    agent = QLearning(env.observation_space, env.action_space, seed=0)
    history = train(env, agent, [Ageless()], steps=2, seed=0, reaction=Reset())
    assert not agent.weights.any() and history.alarms["Ageless"].onsets.tolist() == [1, 2]


@pytest.mark.parametrize("dtype", ["U", "U9", object, np.dtypes.StringDType()])
def test_arrays_of_strings_are_observations(dtype):
    first, second = (np.array(words, dtype) for words in (["ab", "c"], ["a", "bc"]))
    assert symbol_of(first) == symbol_of(np.array(["ab", "c"])) != symbol_of(second)
    assert Surprise().update(Transition(first, 0, 0.0, second, False, False)) is False
