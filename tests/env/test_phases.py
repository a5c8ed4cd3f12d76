"""Phases of the maze."""

import copy
from itertools import product

import gymnasium as gym
import numpy as np
import pytest

from gym_switchmaze import Settings, read_layout
from gym_switchmaze.maze.best_policy import best_return, expected_steps
from switchmaze_agents import QLearning, train, train_many
from switchmaze_detectors import Oracle, score

UP, DOWN, LEFT, RIGHT = range(4)
HALL = ["S......G"]
ROOM = ["S...", ".#..", "...G"]
EVERYTHING = [
    {},
    {"slip": 0.3, "sensor_noise": 0.1},
    {"action_map": [1, 0, 3, 2], "step_reward": -1, "slip": 0.3, "sensor_noise": 0.1},
    {"goal_reward": {"times": 3}, "bump_reward": -0.5},
]


def maze(layout=HALL, **keywords):
    env = gym.make("SwitchMaze-v0", **{"layouts": [layout], "clock": "steps"} | keywords)
    env.reset(seed=0)
    return env


def test_a_phase_changes_controls_and_rewards_and_then_cycles():
    phases = [{}, {"action_map": [1, 0, 3, 2], "step_reward": -1}]
    env = maze(phases=phases, switch_at=[2, 3], observation="position")
    results = [env.step(RIGHT) for _ in range(4)]
    assert [each[:2] for each in results] == [(1, 0), (2, 0), (1, -1), (2, 0)]
    assert [(each[4]["layout"], each[4]["phase"], each[4]["switched"]) for each in results] == [
        (0, 0, False),
        (0, 0, False),
        (0, 1, True),
        (0, 0, True),
    ]
    assert [switch.floor for switch in env.unwrapped.switches] == [1, 1]


def test_two_phases_pair_up_with_two_layouts():
    env = gym.make("SwitchMaze-v0", phases=[{}, {"slip": 0.2}], start_at=1501)
    assert env.reset(seed=0)[1]["layout"] == 1
    assert env.unwrapped.slip == 0.2


@pytest.mark.parametrize("observation", ["local", "position", "grid"])
@pytest.mark.filterwarnings("ignore:sensor_noise")
def test_a_phase_equals_the_maze_made_with_its_keywords(observation):
    values = {"slip": 0.3, "sensor_noise": 0.2, "bump_reward": -2}
    phased = maze(ROOM, phases=[{}, values], switch_at=[1], start_at=5, observation=observation)
    plain = maze(ROOM, **values, observation=observation)
    for action in np.random.default_rng(0).integers(4, size=300):
        ours, theirs = phased.step(action), plain.step(action)
        np.testing.assert_equal(ours[:4], theirs[:4])
        if ours[2]:
            np.testing.assert_equal(phased.reset()[0], plain.reset()[0])


def test_a_ramp_spreads_a_change_and_resumes_midway():
    keywords = {"phases": [{}, {"step_reward": -4}], "switch_at": [2], "ramp": 4}
    env = maze(**keywords)
    assert [env.step(UP)[1] for _ in range(7)] == [0, 0, -1, -2, -3, -4, -4]
    assert [switch.step for switch in env.unwrapped.switches] == [2]
    resumed = maze(**keywords, start_at=4)
    assert [resumed.step(UP)[1] for _ in range(3)] == [-3, -4, -4]


def test_a_ramp_on_the_episode_clock_and_one_that_is_interrupted():
    env = maze(["SG"], phases=[{}, {"goal_reward": 5}], clock="episodes", switch_at=[1], ramp=4)

    def play():
        reward = env.step(RIGHT)[1]
        env.reset()
        return reward

    assert [play() for _ in range(2)] == [1, 2]
    env.unwrapped.switch()  # from 3, back to 1
    assert [play() for _ in range(5)] == [2.5, 2, 1.5, 1, 1]


@pytest.mark.parametrize(
    ("observation", "clock", "ramp"), [*product(["local", "grid"], ["steps", "episodes"], [0, 3])]
)
def test_the_vector_env_equals_single_envs(observation, clock, ramp):
    keywords = {"layouts": [ROOM], "phases": EVERYTHING, "switch_every": 5, "clock": clock}
    keywords |= {"observation": observation, "ramp": ramp, "max_episode_steps": 9}
    native = gym.make_vec("SwitchMaze-v0", 3, **keywords)
    singles = gym.make_vec("SwitchMaze-v0", 3, "sync", **keywords)
    np.testing.assert_equal(native.reset(seed=1), singles.reset(seed=1))
    for actions in np.random.default_rng(0).integers(4, size=(300, 3)):
        np.testing.assert_equal(native.step(actions), singles.step(actions))
    assert native.switches == singles.get_attr("switches")
    assert len(native.switches[0]) > 4


@pytest.mark.parametrize("ramp", [0, 40])
@pytest.mark.usefixtures("plain_loop")
def test_the_compiled_loop_equals_the_plain_one(ramp):
    keywords = {"layouts": [ROOM], "phases": EVERYTHING, "switch_every": 100, "ramp": ramp}
    env = gym.make("SwitchMaze-v0", **keywords, clock="steps")
    agent = QLearning(env.observation_space, env.action_space, seed=3)
    (compiled,) = train_many(env.unwrapped.settings, agent, [Oracle()], seeds=[3], steps=900)
    plain = train(env, agent, [Oracle()], steps=900, seed=3)
    assert compiled.switches == plain.switches and compiled.floorless == plain.floorless
    assert compiled.floorless == {0, 2, 4, 6}
    assert compiled.open_return == plain.open_return
    np.testing.assert_equal(compiled.episode_returns, plain.episode_returns)
    assert score(compiled).equals(score(plain))


class Rightward:
    def act(self, obs):
        return RIGHT

    def learn(self, transition): ...


@pytest.mark.parametrize(
    ("phase", "floor", "unmet"),
    [
        ({"slip": 0.1}, None, 0),
        ({"sensor_noise": 0.1, "goal_reward": 2}, None, 0),
        ({"goal_reward": 2}, 7, 0),
        ({"bump_reward": -1}, None, 1),
        ({"action_map": [1, 0, 2, 3]}, None, 1),
    ],
)
def test_floors_are_true_or_absent(phase, floor, unmet):
    history = train(maze(phases=[{}, phase], switch_at=[7]), Rightward(), steps=70, seed=0)
    assert history.switches[0].floor == floor
    assert score(history)["unmet"][0] == unmet


@pytest.mark.parametrize("ramp", [0, 2000])
def test_the_best_policy_has_no_excess_or_regret_under_a_phase_s_slip(ramp):
    keywords = {"phases": [{}, {"slip": 0.3}], "step_reward": -1, "switch_at": [5], "ramp": ramp}
    history = train(maze(**keywords, clock="episodes"), Rightward(), episodes=2005, seed=0)
    (row,) = score(history).to_dict("records")
    assert abs(row["excess_steps"]) < 0.25 * 2000
    assert row["regret"] == pytest.approx(row["excess_steps"])
    assert row["regret_against"] == "optimum"


def test_the_best_return_equals_value_iteration():
    layout, slip, moves = read_layout(ROOM), 0.2, (1, 1, 0, 3)
    values = np.zeros(layout.shape)
    for _ in range(500):
        for cell in zip(*np.nonzero(layout.distances > 0), strict=True):
            worth = []
            for down, across in (-1, 0), (1, 0), (0, -1), (0, 1):
                to = cell[0] + down, cell[1] + across
                free = 0 <= to[0] < 3 and 0 <= to[1] < 4 and not layout.walls[to]
                worth.append(
                    -0.1 + (values[to] + 2 * (to == layout.goal) if free else values[cell] - 3)
                )
            values[cell] = (1 - slip) * max(worth[move] for move in moves) + slip * np.mean(worth)
    assert best_return(layout, slip, moves, 2, -0.1, -3) == pytest.approx(values[0, 0])
    assert np.isnan(best_return(layout, slip, moves, 2, 0.1, 0))


def test_a_lost_move_lengthens_the_best_route():
    layout = read_layout([".G#", ".#.", ".S."])
    assert expected_steps(layout, 0, (0, 0, 2, 3)) == 4
    assert expected_steps(layout, 0, (0, 1, 3, 3)) == np.inf


def test_settings_survive_their_own_keywords_and_a_copy():
    env = maze(ROOM, phases=EVERYTHING, switch_every=3, ramp=2)
    settings = env.unwrapped.settings
    assert Settings.of(**settings.keywords()) == settings
    for _ in range(4):
        env.step(UP)
    twin = copy.deepcopy(env)
    np.testing.assert_equal([env.step(UP) for _ in range(9)], [twin.step(UP) for _ in range(9)])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"phases": [{}, {"slipp": 0.1}]}, r"phases\[1\].*slipp"),
        ({"phases": [{}, {"slip": 2}]}, "slip must be"),
        ({"phases": [{}, {"action_map": [0, 1]}]}, "action_map must list 4"),
        ({"phases": [{}, {"action_map": [0, 1, 2, 4]}]}, "each of action_map"),
        ({"phases": [{}, {"action_map": [0, 0, 0, 0]}]}, "no route"),
        ({"phases": [{}, {}, {}]}, "3 phases and 2 layouts"),
        ({"phases": [{}]}, "1 phases and 2 layouts"),
        ({"phases": {"slip": 0.1}}, "phases must list"),
        ({"phases": []}, "phases must list"),
        ({"phases": [{}, print]}, "is a dict"),
        ({"ramp": 5}, "needs phases"),
        ({"phases": [{}, {}], "switch_at": [5, 8], "ramp": 4}, "does not fit"),
    ],
)
def test_bad_phases(keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make("SwitchMaze-v0", **keywords)
