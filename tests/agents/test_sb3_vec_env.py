import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common import env_util
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.vec_env import VecNormalize

from switchmaze_agents.sb3 import DetectorCallback, make_eval_env, make_vec_env

# Every episode takes the whole time limit in the second, and can take one step in the first.
OPEN_THEN_FAR = [["SG...."], ["S....G"]]


@pytest.mark.parametrize("observation", ["local", "position"])
def test_sb3s_checker_passes_without_warnings(observation):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_env(gym.make("SwitchMaze-v0", observation=observation))
    assert not caught


@pytest.mark.parametrize("observation", ["local", "position", "grid"])
@pytest.mark.parametrize("clock", ["steps", "episodes"])
def test_equal_to_sb3s_own_vector_of_single_envs(observation, clock):
    keywords = {
        "layouts": [["S..", ".#.", "..G"], ["S#.", "...", "#.G"]],
        "switch_every": 7,
        "clock": clock,
        "observation": observation,
        "slip": 0.1,
        "step_reward": -0.25,
        "max_episode_steps": 12,
    }
    theirs = env_util.make_vec_env("SwitchMaze-v0", 3, 5, env_kwargs=keywords)
    ours = make_vec_env("SwitchMaze-v0", 3, 5, env_kwargs=keywords, shared_clock=False)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    for actions in np.random.default_rng(0).integers(4, size=(200, 3)):
        got, expected = ours.step(actions), theirs.step(actions)
        for info in (*got[3], *expected[3]):
            info.get("episode", {}).pop("t", None)
        np.testing.assert_equal(got, expected)
        assert [part.dtype for part in got[:3]] == [part.dtype for part in expected[:3]]
        assert ours.reset_infos == theirs.reset_infos
    for name in ("switches", "clock", "steps", "layout", "position"):
        assert ours.get_attr(name) == theirs.get_attr(name)
    np.testing.assert_equal(ours.render(), theirs.render())


def test_four_copies_all_switch_at_timestep_1000():
    env = make_vec_env(4, seed=0, clock="steps", switch_at=[1000])
    env.reset()
    switched = [[info["switched"] for info in env.step([0] * 4)[3]] for _ in range(260)]
    assert switched == [[False] * 4] * 250 + [[True] * 4] + [[False] * 4] * 9
    assert env.clock == 1040


def test_a_seed_rewinds_unless_told_to_keep_the_schedule():
    env = make_vec_env(2, clock="steps")
    env.reset()
    env.step([0, 0])
    env.seed(1)
    env.set_options({"keep_schedule": True})
    env.reset()
    assert env.clock == 2
    env.seed(1)
    env.reset()
    assert env.clock == 0


def test_switching_by_hand():
    env = make_vec_env(2)
    env.reset()
    env.env_method("switch", indices=1)
    assert [info["layout"] for info in env.step([0, 0])[3]] == [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_vec_env(2).set_attr("switch_at", [5]), "cannot set 'switch_at'"),
        (lambda: make_vec_env(2).get_attr("walls"), "no attribute 'walls'"),
        (lambda: make_vec_env(2).env_method("fly"), "not 'fly'"),
        (lambda: make_vec_env("CartPole-v1", 2), "or an env with `phases`"),
        (lambda: make_vec_env(0), "number of copies"),
        (lambda: make_vec_env(2, swich_at=[5]), "unknown keyword 'swich_at'"),
        (lambda: make_eval_env(env_util.make_vec_env("CartPole-v1")), "follows a SwitchMaze"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((AttributeError, TypeError, ValueError), match=message):
        call()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [make_vec_env, env_util.make_vec_env])
def test_evaluation_follows_the_training_maze_and_moves_no_clock(make):
    keywords = {"layouts": OPEN_THEN_FAR, "clock": "steps", "switch_at": [25]}
    env = VecNormalize(make("SwitchMaze-v0", 1, env_kwargs=keywords))
    eval_env = VecNormalize(make_eval_env(env, 2, 0, max_episode_steps=4), training=False)
    evaluation = EvalCallback(
        eval_env, eval_freq=20, n_eval_episodes=30, deterministic=False, verbose=0
    )
    model, callback = A2C("MlpPolicy", env, seed=0), DetectorCallback([])
    model.learn(20, [evaluation, callback])
    assert evaluation.last_mean_reward > 0
    model.learn(20, [evaluation, callback], reset_num_timesteps=False)
    assert evaluation.last_mean_reward == 0
    assert eval_env.get_attr("layout") == env.get_attr("layout") * 2
    assert env.get_attr("clock") == [40]


def test_a_saved_model_resumes_in_the_second_maze_in_a_new_process(tmp_path):
    env = make_vec_env(4, clock="steps", switch_at=[1000])
    model = A2C("MlpPolicy", env, n_steps=125, seed=0).learn(1500)
    model.maze_clock = env.clock
    model.save(tmp_path / "model")
    script = """
from stable_baselines3 import A2C
from switchmaze_agents.sb3 import DetectorCallback, make_vec_env
clock = A2C.load("model").maze_clock
env = make_vec_env(4, clock="steps", switch_at=[1000], start_at=clock)
callback = DetectorCallback([])
model = A2C.load("model", env).learn(500, callback, reset_num_timesteps=False)
history = callback.history
print(clock, env.clock, model.num_timesteps, history.first_layout, history.switches)
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert run.stdout.decode().split() == ["1500", "2000", "2000", "1", "()"], run.stderr


def test_without_the_extras_the_rest_works_and_the_error_gives_the_install_line():
    script = """
import sys
sys.modules.update(stable_baselines3=None, torch=None, river=None)
import switchmaze_agents, switchmaze_detectors
print("imported")
import switchmaze_agents.sb3
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "imported\n"
    assert 'pip install ".[sb3]"' in run.stderr
