"""The compiled loop must give what the plain Gymnasium loop gives."""

import gymnasium as gym
import numpy as np
import pytest

from gym_switchmaze import Settings
from switchmaze_agents import AGENTS, REACTIONS, SGA, QLearning, train, train_many
from switchmaze_detectors import DETECTORS, Auto, Oracle, StepAngle

pytestmark = pytest.mark.usefixtures("plain_loop")

LAYOUTS = [["S...", ".#..", "...G"], ["S#..", "..#.", "...G"], ["S...", "##..", "G..."]]


def plain(history):
    alarms = {
        name: (each.steps.tolist(), each.onsets.tolist()) for name, each in history.alarms.items()
    }
    episodes = history.episode_ends.tolist(), history.episode_returns.tolist()
    return history.steps, episodes, history.switches, history.first_layout, alarms


def assert_loops_agree(keywords, kind, detectors, reaction=lambda: None, **length):
    env = gym.make("SwitchMaze-v0", max_episode_steps=60, **keywords)
    agent = kind(env.observation_space, env.action_space, seed=44)
    # More seeds than lanes, so that the last starts in a used lane and is then moved.
    compiled = train_many(
        Settings.of(**keywords), agent, detectors(), seeds=range(45), reaction=reaction(),
        max_episode_steps=60, jobs=1, keep_weights=True, **length,
    )[-1]  # fmt: skip
    history = train(env, agent, detectors(), seed=44, reaction=reaction(), **length)
    assert plain(compiled) == plain(history)
    assert (compiled.weights == agent.weights).all() and history.switches
    return history


@pytest.mark.parametrize("kind", AGENTS.values())
def test_every_agent(kind):
    keywords = {"layouts": LAYOUTS, "clock": "steps", "switch_rate": 0.005, "start_at": 300}
    keywords |= {"slip": 0.1, "sensor_noise": 0.05, "step_reward": -0.01}
    assert_loops_agree(keywords, kind, lambda: [StepAngle(), Oracle()], steps=2000)


@pytest.mark.parametrize(("kind", "observation"), [(SGA, "local"), (QLearning, "position")])
def test_every_detector(kind, observation):
    keywords = {"layouts": LAYOUTS, "switch_every": 400, "observation": observation}
    detectors = lambda: [each() for each in DETECTORS.values()]  # noqa: E731
    history = assert_loops_agree(keywords, kind, detectors, episodes=1200)
    assert sum(len(each.steps) > 0 for each in history.alarms.values()) >= 7


@pytest.mark.parametrize("reaction", REACTIONS.values())
@pytest.mark.parametrize("kind", [AGENTS["sga"], AGENTS["sarsa"], AGENTS["dyna-q"]])
def test_every_reaction(kind, reaction):
    keywords = {"layouts": LAYOUTS, "switch_every": 150}
    assert_loops_agree(keywords, kind, lambda: [Auto(), Oracle()], reaction, episodes=700)


def test_a_log_that_fills_loses_nothing():
    keywords = {"layouts": LAYOUTS, "switch_every": 1, "clock": "steps"}
    history = assert_loops_agree(keywords, SGA, lambda: [Oracle()], steps=6000)
    assert len(history.switches) > 2048


def test_results_do_not_depend_on_workers_or_neighbours():
    mazes = [Settings.of(layouts=LAYOUTS[: 2 + seed % 2], switch_every=20) for seed in range(90)]
    mazes[5] = Settings.of(switch_at=[20])
    agent = SGA(gym.spaces.Box(0, 1, (8,)), gym.spaces.Discrete(4))

    def run(seeds, jobs):
        chosen = [mazes[seed] for seed in seeds]
        return [
            *map(
                plain, train_many(chosen, agent, [StepAngle()], seeds=seeds, episodes=70, jobs=jobs)
            )
        ]

    together = run(range(90), 1)
    assert together == run(range(90), 3)
    assert together[4:6] == run([4], 1) + run([5], 1)


def test_train_takes_any_env_agent_and_detector():
    class Rightward:
        def act(self, obs):
            return 2

        def learn(self, transition):
            self.last = transition

    class AtTheGoal:
        def update(self, transition, weights):
            return transition.terminated and weights is None

    env, heard = gym.make("FrozenLake-v1", desc=["SFG"], is_slippery=False), []
    agent = Rightward()
    history = train(env, agent, [AtTheGoal()], steps=5, on_alarm=lambda *alarm: heard.append(alarm))
    assert heard == [("AtTheGoal", 2), ("AtTheGoal", 4)]
    assert agent.last == (0, 2, 0.0, 1, False, False)
    assert (history.episode_lengths.tolist(), history.episode_returns.tolist()) == ([2, 2], [1, 1])


def test_train_continues_where_it_left_off():
    env = gym.make("SwitchMaze-v0", layouts=LAYOUTS, switch_every=10)
    agent = SGA(env.observation_space, env.action_space, seed=0)
    train(env, agent, episodes=15, seed=0)
    second = train(env, agent, episodes=10)
    assert (second.first_layout, [each[1:3] for each in second.switches]) == (1, [(5, 2)])


def test_train_many_refuses_what_it_would_run_differently():
    class Lazy(SGA):
        def act(self, obs):
            return 0

    spaces = gym.spaces.Box(0, 1, (8,)), gym.spaces.Discrete(4)
    with pytest.raises(ValueError, match=r"Lazy\.act is not a compiled rule"):
        train_many(Settings.of(), Lazy(*spaces), seeds=[0], steps=1)
    with pytest.raises(ValueError, match="other observations"):
        train_many(Settings.of(observation="position"), QLearning(*spaces), seeds=[0], steps=1)
    with pytest.raises(ValueError, match="episodes= or steps="):
        train_many(Settings.of(), SGA(*spaces), seeds=[0])
    with pytest.raises(TypeError, match=r"such as StepAngle\(\)"):
        train_many(Settings.of(), SGA(*spaces), [StepAngle], seeds=[0], steps=1)


def test_overflowing_weights_are_an_error():
    agent = SGA(gym.spaces.Box(0, 1, (8,)), gym.spaces.Discrete(4), alpha=1e300)
    with pytest.raises(FloatingPointError, match="overflowed"), np.errstate(all="ignore"):
        train_many(Settings.of(step_reward=1e300), agent, seeds=[0], steps=100)
