"""Scores and experiments on envs other than the maze."""

import tomllib
from importlib.resources import files
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.vec_env import SubprocVecEnv
from typer.testing import CliRunner

from gym_switchmaze import Switch, Switching
from switchmaze_agents import Agent, PolicySearch, QLearning, check_agent, train
from switchmaze_agents.sb3 import DetectorCallback, make_eval_env, make_vec_env
from switchmaze_bench import report, run
from switchmaze_bench.cli import app
from switchmaze_bench.spec.experiment import Experiment
from switchmaze_bench.suites import draw
from switchmaze_detectors import DetectorWrapper, History, Oracle, score

needs_taxi = pytest.mark.skipif("Taxi-v4" not in gym.registry, reason="`odds` needs Gymnasium 1.3")
HEAVY = [{}, {"masscart": {"times": 2}}]
CART = {"env": "CartPole-v1", "phases": HEAVY, "clock": "steps", "switch_at": [300]}
OWN_ENV = """
import gymnasium as gym

class Drifter(gym.Env):
    observation_space = gym.spaces.Dict(side=gym.spaces.Discrete(2), up=gym.spaces.Discrete(3))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, at):
        self.at, self.time = at, 0

    def reset(self, *, seed=None, options=None):
        return {"side": 0, "up": 0}, {}

    def step(self, action):
        self.time += 1
        pay = float(action == (self.time > self.at))
        return {"side": action, "up": 1}, pay, False, False, {"switched": self.time == self.at + 1}

gym.register("Drifter-v0", Drifter)
"""


def history_of(returns, switch, agent=""):
    ends = 10 * np.arange(1, len(returns) + 1)
    switches = (Switch(10 * switch, switch, 1, 0, None),)
    return History(ends[-1].item(), {}, switches, ends, np.array(returns, float), agent=agent)


def test_returns_regret_and_recovery_worked_by_hand():
    quick = history_of([0] * 5 + [9] * 10 + [1] * 2 + [9] * 18, 15, "quick")
    slow = history_of([9] * 15 + [1] * 20, 15, "slow")
    table = score([quick, slow], target_return=8.5)
    assert table["return_before"].tolist() == [9, 9]
    assert table["return_after"].tolist() == pytest.approx([7.4, 1])
    assert table["final_return"].tolist() == [9, 1]
    assert table["regret"].tolist() == pytest.approx([0, 20 * (8.2 - 1)])
    assert table["regret_against"].tolist() == ["best arm: quick"] * 2
    assert table["episodes_to_recover_median"].tolist() == [2, np.inf]
    assert score(quick, target_return=10)["learned_rate"][0] == 0
    assert score(quick)["learned_rate"].isna().all()


class Always:
    def __init__(self, action):
        self.action = action

    def act(self, obs):
        return self.action

    def learn(self, transition): ...


def test_regret_against_the_tables():
    env = gym.make("SwitchBandit-v0", chances=[1, 0])
    env = Switching(env, [{}, {"chances": [0, 0.75]}], switch_at=[20])
    (row,) = score(train(env, Always(0), steps=120, seed=0)).to_dict("records")
    assert (row["regret"], row["regret_against"]) == (75, "optimum")
    scaled = gym.wrappers.TransformReward(env, lambda reward: 2 * reward)
    assert score(train(scaled, Always(0), steps=120, seed=0))["regret_against"][0] != "optimum"


def test_an_agent_that_is_stuck_for_good_has_regret():
    env = Switching(gym.make("CliffWalking-v1"), [{}, {}], clock="steps", switch_at=[10])
    assert score(train(env, Always(0), steps=100, seed=0))["regret"][0] == 100 - 13


def test_the_target_defaults_to_the_reward_threshold():
    env = Switching(gym.make("CartPole-v1"), HEAVY, clock="steps", switch_at=[300])
    history = train(env, Always(0), steps=600, seed=0)
    assert score(history)["learned_rate"][0] == 0
    assert score(history, target_return=5)["episodes_to_recover_median"][0] == 0


class Forgetful(gym.Wrapper):
    """Repeats each action twice, and drops `info`."""

    def step(self, action):
        self.env.step(action)
        return *self.env.step(action)[:4], {}


def test_switches_survive_wrappers():
    env = Switching(gym.make("Pendulum-v1"), [{}, {"g": 5}], clock="steps", switch_at=[10, 21])
    history = train(Forgetful(env), Always([0.0]), [Oracle()], steps=20, seed=0)
    assert [(each.step, each.layout) for each in history.switches] == [(5, 1), (10, 0)]
    assert score(history)["delay_median"][0] == 1


class LikeNsGym(gym.Wrapper):
    """Changes on steps 3 to 5 of each episode."""

    def __init__(self, persistent_params):
        super().__init__(gym.make("Pendulum-v1", max_episode_steps=10))
        self.persistent_params = persistent_params

    def reset(self, **keywords):
        self.time = 0
        return self.env.reset(**keywords)[0], {"Ground Truth Env Change": {"g": 0}}

    def step(self, action):
        self.time += 1
        return *self.env.step(action)[:4], {"Ground Truth Env Change": {"g": 3 <= self.time <= 5}}


@pytest.mark.parametrize(("persistent", "steps"), [(True, [2, 12]), (False, [2, 10, 12])])
def test_ns_gym_s_changes_are_switches(persistent, steps):
    history = train(DetectorWrapper(LikeNsGym(persistent), []), Always([0.0]), steps=18, seed=0)
    assert [switch.step for switch in history.switches] == steps


@pytest.mark.parametrize("timing", [{"switch_at": [100]}, {"switch_rate": 0.02}])
def test_sb3_copies_share_a_clock(timing):
    env = make_vec_env("CartPole-v1", 4, phases=HEAVY, clock="steps", **timing)
    callback = DetectorCallback([Oracle()])
    A2C("MlpPolicy", env, seed=0).learn(200, callback)
    assert len({tuple(each.step for each in copy) for copy in env.get_attr("switches")}) == 1
    assert callback.history.switches[0].step == 100 or "switch_rate" in timing
    assert score(callback.history)["delay_median"][0] == 4


def test_switching_in_sb3_s_worker_processes():
    def make():
        return Switching(
            gym.make("CartPole-v1"), [{}, lambda env: None], clock="steps", switch_at=[9]
        )

    env, callback = SubprocVecEnv([make] * 2, "fork"), DetectorCallback([Oracle()])
    A2C("MlpPolicy", env, seed=0).learn(40, callback)
    env.close()
    assert [each.switches[0].step for each in callback.history] == [9, 9]
    assert score(callback.history)[["scenario", "detection_rate"]].values.tolist() == [
        ["CartPole-v1", 1]
    ]


def test_an_evaluation_env_follows_the_maze_s_phase():
    phases = [{}, {"step_reward": -1}]
    env = make_vec_env(2, layouts=[["S.G"]], phases=phases, switch_at=[1], start_at=2)
    env.reset()
    evaluation = make_eval_env(env)
    evaluation.reset()
    assert evaluation.step(np.zeros(1, int))[1].tolist() == [-1]


def test_ppo_on_a_heavier_cart(tmp_path):
    agents = [{"name": "ppo", "n_steps": 128}, "policy-search"]
    page = (Path(__file__).parents[2] / "docs" / "phases.md").read_text("utf-8")
    text = page.split("```toml\n")[1].split("```")[0]
    assert len(text.splitlines()) < 15
    file = tomllib.loads(text) | {"runs": 2, "steps": 600, "agents": agents}
    file["scenarios"][0] |= {"switch_at": [300], "target_return": 10}
    results = run(file, tmp_path, jobs=1)
    assert results.failures.empty and (results.switches["step"] == 300).all()
    assert results.summary["regret"].min() == pytest.approx(0, abs=1e-6)
    assert (results.control_runs["steps"] == 600).all()
    assert results.comparisons["measure"].tolist() == ["regret"]
    page = report(tmp_path).read_text("utf-8")
    for words in "Return before", "After, in the control", "Regret", "best arm", "to recover":
        assert words in page
    assert (tmp_path / "figures" / "1-heavy-cart-returns.png").exists()
    assert run(file, tmp_path).summary.equals(results.summary)
    with pytest.raises(ValueError, match="masscart"):
        run(file | {"scenarios": [file["scenarios"][0] | {"phases": HEAVY}]}, tmp_path)


@pytest.mark.parametrize("name", ["sac", "td3"])
def test_continuous_actions(name):
    agent = {
        "name": name,
        "batch_size": 8,
        "learning_starts": 40,
        "policy_kwargs": {"net_arch": [8]},
    }
    scenario = CART | {"env": "Pendulum-v1", "phases": [{}, {"g": 5}], "switch_at": [50]}
    file = {"runs": 1, "steps": 60, "agents": [agent], "detectors": "oracle", "reactions": "reset"}
    assert run(file | {"scenarios": [scenario]}, jobs=1).switches["delay"].tolist() == [1]


def test_an_env_of_your_own_that_never_ends_beside_one_with_a_control(tmp_path):
    (tmp_path / "drifting.py").write_text(OWN_ENV)
    (tmp_path / "experiment.toml").write_text("""
        runs = 2
        steps = 3000
        false_alarm_budget = 1
        detectors = [{name = "auto", false_alarms_per_10k = [0.2, 1]}]
        [[scenarios]]
        env = "drifting:Drifter-v0"
        env_keywords = {at = 2500}
        [[scenarios]]
        env = "Blackjack-v1"
        phases = [{}, {reward_scale = 4}]
        clock = "steps"
        switch_at = [2500]
    """)
    results = run(tmp_path / "experiment.toml", tmp_path / "out", jobs=2)
    assert results.failures.empty and len(results.calibrated) == 2
    assert {*results.control_runs["scenario"]} == {"Blackjack-v1"}
    assert results.leaderboard["beats_chance"].all()
    assert report(tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("changes", "scenario", "message"),
    [
        ({"agents": "mapper"}, {}, "mapper"),
        ({"agents": "q-learning"}, {}, "needs Discrete observations"),
        ({"agents": "sac"}, {}, "sac refuses"),
        ({"agents": "dqn"}, {"env": "Pendulum-v1", "phases": [{}, {}]}, "dqn refuses"),
        ({"agents": {"name": "random", "observation": "grid"}}, {}, "of the maze"),
        ({}, {"env": "CartPol-v1"}, "CartPol"),
        ({}, {"env": "nowhere:Thing-v0"}, "nowhere"),
        ({}, {"env_keywords": {"heavy": True}}, "heavy"),
        ({}, {"phases": [{}, {"mascart": 2}]}, "mascart"),
        ({}, {"slip": 0.1}, "keyword of the maze"),
        ({}, {"switch_at": None}, "say when"),
        ({}, {"phases": None}, "needs phases"),
    ],
)
def test_bad_input_is_refused_before_any_work(changes, scenario, message, tmp_path):
    table = {key: value for key, value in (CART | scenario).items() if value is not None}
    with pytest.raises(ValueError, match=message):
        run({"steps": 9, "detectors": [], "scenarios": [table]} | changes, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", [pytest.param("odds", marks=needs_taxi), "physics", "robots"])
def test_a_suite_is_its_seeded_draw_and_every_world_can_be_made(name):
    shipped = files("switchmaze_bench.suites").joinpath(f"{name}-v1.json").read_text("utf-8")
    assert shipped == draw.text_of(getattr(draw, name))
    dev, test = (
        Experiment.read({"detectors": [], "scenarios": {"suite": name, "split": split}}).scenarios
        for split in ("dev", "test")
    )
    assert len(dev) >= 3
    for tuned, scored in zip(dev, test, strict=True):
        assert not any(world in scored.worlds for world in tuned.worlds)


@needs_taxi
def test_a_suite_runs_with_its_own_learners():
    short = {"switch_at": [100], "steps": 200}
    scenarios = [{"suite": "odds", **short}, {"suite": "robots", "change": "Hopper", **short}]
    results = run({"runs": 2, "detectors": "oracle", "scenarios": scenarios}, jobs=1)
    assert results.failures.empty and len(results.summary) == 9
    assert results.summary["regret_against"].tolist() == ["optimum"] * 8 + ["best arm: learner"]


def test_list_shows_what_can_change():
    lines = CliRunner().invoke(app, ["list", "CartPole-v1"]).output.splitlines()
    assert ["masscart", "1.0"] in [line.split() for line in lines]


def test_agents_for_other_spaces(tmp_path):
    pendulum, cards = gym.make("Pendulum-v1"), gym.make("Blackjack-v1")
    check_agent(PolicySearch(pendulum.observation_space, pendulum.action_space, seed=0), pendulum)
    agent = QLearning(cards.observation_space, cards.action_space, seed=0)
    train(cards, agent, steps=5000, seed=0)
    agent.save(tmp_path / "agent.npz")
    loaded = Agent.load(tmp_path / "agent.npz")
    assert loaded.observation_space == cards.observation_space
    assert loaded.weights[(20 * 11 + 10) * 2].argmax() == 0  # stick on 20 against a 10
