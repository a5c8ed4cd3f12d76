import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import gym_switchmaze  # noqa: F401

LAYOUTS = [["S..", "...", "..G"], ["S#.", "...", ".#G"], ["..S", "#..", "G.."]]


def make(copies, **keywords):
    return gym.make_vec("SwitchMaze-v0", copies, **keywords)


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return [plain(each) for each in value]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.tolist()
    return value


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "keywords",
    [
        {"switch_every": 3},
        {"switch_at": [17, 40], "clock": "steps", "observation": "position", "slip": 0.3},
        {"switch_rate": 0.1, "clock": "steps", "slip": 0.2, "sensor_noise": 0.1, "bump_reward": -1},
        {"switch_every": 2, "observation": "grid", "sensor_noise": 0.1, "start_at": 3},
    ],
)
def test_equals_sync_vector_env(mode, keywords):
    keywords |= {"layouts": LAYOUTS, "max_episode_steps": 9}
    native = make(5, autoreset_mode=mode, **keywords)
    sync = make(5, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **keywords)
    for seed in (7, [1, None, 3, 4, 2**70]):
        assert plain(native.reset(seed=seed)) == plain(sync.reset(seed=seed))
        for actions in np.random.default_rng(0).integers(4, size=(150, 5)):
            result = native.step(actions)
            assert plain(result) == plain(sync.step(actions))
            if mode is AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
                ours, theirs = (env.reset(options={"reset_mask": ended}) for env in (native, sync))
                assert plain(ours) == plain(theirs)
        assert native.switches == sync.get_attr("switches") and all(native.switches)


@pytest.mark.parametrize(("clock", "first_step"), [("steps", 11), ("episodes", 30)])
def test_a_shared_clock_counts_every_copy(clock, first_step):
    keywords = {"max_episode_steps": 3, "autoreset_mode": "SameStep", "shared_clock": True}
    envs = make(4, clock=clock, switch_at=[40], **keywords)
    envs.reset(seed=0)
    layouts = [envs.step([0] * 4)[4]["layout"].tolist() for _ in range(40)]
    assert layouts == [[0] * 4] * (first_step - 1) + [[1] * 4] * (41 - first_step)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([1, 99], "copy 1 got 99"),
        ([1, -1], "copy 1 got -1"),
        ([1, 1.5], "copy 1 got 1.5"),
        ([1, np.nan], "copy 1 got nan"),
        (np.array([1, 2**63], np.uint64), "copy 1 got 9223372036854775808"),
        ([1, 1, 1], "shape"),
        ([[1], [1]], "shape"),
    ],
)
def test_a_bad_batch_moves_no_copy(actions, message):
    envs = make(2, observation="position")
    envs.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        envs.step(actions)
    assert envs.step([3, 3])[0].tolist() == [1, 1]


def test_disabled_autoreset_says_to_reset():
    envs = make(2, layouts=[["SG"]], autoreset_mode="Disabled")
    envs.reset()
    envs.step([0, 3])
    with pytest.raises(gym.error.ResetNeeded, match="copy 1"):
        envs.step([0, 0])


def test_results_are_fresh_and_a_copy_continues_alike():
    envs = make(3, slip=0.5, clock="steps", switch_every=5)
    envs.reset(seed=0)
    kept = envs.step([1, 1, 1])
    before, twin = plain(kept), copy.deepcopy(envs)
    for _ in range(20):
        assert plain(envs.step([1, 3, 1])) == plain(twin.step([1, 3, 1]))
    assert plain(kept) == before


def test_minus_one_lifts_the_episode_limit():
    envs = make(1, max_episode_steps=-1)
    envs.reset()
    assert not any(envs.step([0])[3][0] for _ in range(2600))


@pytest.mark.parametrize(("limit", "truncates"), [(None, True), (-1, False)])
def test_no_time_limit_given_means_the_default(limit, truncates):
    envs = gym.make_vec("SwitchMaze-v0", 1, max_episode_steps=limit)
    envs.reset(seed=0)
    assert [envs.step([0])[3][0] for _ in range(2500)] == [False] * 2499 + [truncates]


@pytest.mark.parametrize("clock", ["steps", "episodes"])
def test_a_shared_clock_that_has_passed_a_switch_still_resumes_before_it(clock):
    keywords = {"shared_clock": True, "clock": clock, "switch_at": [3]}
    envs = gym.make_vec("SwitchMaze-v0", 4, **keywords)
    envs.reset(seed=0)
    assert not envs.step([0] * 4)[4]["switched"].any()
    resumed = gym.make_vec("SwitchMaze-v0", 4, start_at=envs.clock, **keywords)
    assert resumed.reset(seed=0)[1]["switched"].all()
