"""Copies of one world, pooled by `VectorDetectorWrapper` and by the SB3 callback."""

import gymnasium as gym
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from stable_baselines3 import A2C

from gym_switchmaze import Switching
from switchmaze_agents.sb3 import DetectorCallback, make_vec_env
from switchmaze_detectors import Auto, EpisodeLength, Oracle, VectorDetectorWrapper, score

LAYOUTS = [["S..", "...", "..G"], ["S#.", "...", "..G"]]
MAZE = {"layouts": LAYOUTS, "clock": "steps", "observation": "position", "max_episode_steps": 30}


def play(envs, calls):
    """Random actions. Returns how many alarms `infos` showed."""
    envs.action_space.seed(0)
    envs.reset(seed=0)
    shown = 0
    for _ in range(calls):
        _, _, terminated, truncated, infos = envs.step(envs.action_space.sample())
        shown += infos["alarm"].sum()
        ended = terminated | truncated
        if envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
    return shown


class Tape(list):
    uses_weights = False

    def update(self, transition, weights):
        self.append(transition)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", ["vector_entry_point", "sync", "async"])
def test_the_record_is_each_copy_s_own(kind, mode):
    extra = {"autoreset_mode": mode}
    extra = extra if kind == "vector_entry_point" else {"vector_kwargs": extra}
    envs = gym.make_vec("SwitchMaze-v0", 3, kind, **MAZE, switch_at=[100], **extra)
    envs = VectorDetectorWrapper(envs, [Oracle(), tape := Tape(), EpisodeLength(level=0.9999)])
    play(envs, 200)
    history = envs.history
    assert [each.switches for each in history.copies] == [*envs.unwrapped.get_attr("switches")]
    assert history.steps == sum(envs.unwrapped.get_attr("steps"))
    assert len(history.switches) == len(history.alarms["oracle"].steps) == 1
    assert score(history)["delay_median"][0] <= 3
    single = gym.make("SwitchMaze-v0", **MAZE, switch_at=[100])
    obs, _ = single.reset(seed=0)
    for each in tape:
        next_obs, reward, terminated, truncated, _ = single.step(each.action)
        assert each == (obs, each.action, reward, next_obs, terminated, truncated)
        obs = single.reset()[0] if terminated or truncated else next_obs
    assert len(tape) == history.copies[0].steps
    envs.close()
    assert envs.history.switches == history.switches


@pytest.mark.parametrize("mode", AutoresetMode)
def test_copies_pool_what_none_could_learn_alone(mode):
    keywords = MAZE | {"layouts": LAYOUTS[:1], "phases": [{"slip": 0.1}, {"slip": 0.4}]}
    envs = gym.make_vec("SwitchMaze-v0", 32, **keywords, switch_at=[250], autoreset_mode=mode)
    envs = VectorDetectorWrapper(envs, [Auto()])
    assert play(envs, 600) == 1
    assert score(envs.history)["delay_median"][0] < 600


def staggered_maze(at):
    return gym.make("SwitchMaze-v0", **MAZE, slip=0.05, switch_at=[at, 4500])


def staggered_odds(at):
    phases = {"layouts": LAYOUTS[:1], "phases": [{"slip": 0.05}, {"slip": 0.5}]}
    return gym.make("SwitchMaze-v0", **MAZE | phases, switch_at=[at, 4500])


def staggered_pendulum(at):
    phases = [{}, {"g": 15.0}]
    return Switching(gym.make("Pendulum-v1"), phases, clock="steps", switch_at=[at, 4500])


@pytest.mark.parametrize("make", [staggered_maze, staggered_odds, staggered_pendulum])
def test_copies_that_switch_at_different_times_give_one_alarm_and_the_next_change_shows(make):
    envs = SyncVectorEnv([lambda at=at: make(at) for at in (1500, 1900, 2300, 2700)])
    envs = VectorDetectorWrapper(envs, [Auto()])
    assert play(envs, 4900) == 2
    row = score(envs.history).iloc[0]
    assert (row.switches, row.detection_rate, row.false_per_10k) == (2, 1, 0)


def test_any_vector_env_and_bad_input():
    envs = VectorDetectorWrapper(gym.make_vec("CartPole-v1", 8), [Auto()])
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0] * 8)
    assert play(envs, 300) == 0 and envs.detectors[0]._continuous
    lakes = VectorDetectorWrapper(AsyncVectorEnv([lambda: gym.make("Blackjack-v1")]), [Auto()])
    assert play(lakes, 50) == 0 and lakes.history.steps < 50
    lakes.close()
    with pytest.raises(TypeError, match="vector env"):
        VectorDetectorWrapper(gym.make("CartPole-v1"), [Auto()])


def test_the_callback_pools_continuous_copies():
    env = make_vec_env(
        "CartPole-v1", 8, phases=[{}, {"masscart": 2}], clock="steps", switch_at=[4000]
    )
    callback = DetectorCallback([Auto()])
    A2C("MlpPolicy", env, n_steps=50, seed=0).learn(4800, callback)
    assert len(callback.history.alarms["auto"].steps) == 1
    assert score(callback.history)["delay_median"][0] < 400
