import copy
import math
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from gym_switchmaze import Settings, Transition
from gym_switchmaze.runtime.rng import Purpose, stream, uniform
from switchmaze_agents import AGENTS, SGA, DynaQ, QLearning, Sarsa, train, train_many
from switchmaze_agents.sga import sigmoid
from switchmaze_bench.commands.reproduction import dyna_rewards


def agent_for(env, kind, **settings):
    return kind(env.observation_space, env.action_space, **{"seed": 0} | settings)


def log_policy(weights, obs, action):
    outputs = 1 / (1 + np.exp(-obs @ weights))
    return math.log(outputs[action] / outputs.sum())


def test_random_streams_are_uniform_and_unrelated():
    streams = [stream(seed, purpose) for seed in range(3) for purpose in Purpose]
    draws = np.array([[uniform(streams, lane) for _ in range(5000)] for lane in range(9)])
    assert np.histogram(draws, 10, (0, 1))[0] == pytest.approx([4500] * 10, abs=200)
    pairs = np.vstack([draws[:, 1:], draws[:, :-1]])
    assert np.abs(np.corrcoef(pairs) - np.eye(18)).max() < 0.06


def test_sigmoid_is_accurate_and_clamped():
    for logit in np.linspace(-36, 36, 721):
        assert sigmoid(logit) == pytest.approx(1 / (1 + math.exp(-logit)), rel=1e-10, abs=0)
    assert 0 < sigmoid(-1e9) < 1e-15


def test_sga_worked_example():
    agent = SGA(Box(0, 1, (2,)), Discrete(4))
    # f = 1/2 and F = 2, so e = (1/2)(1 - 1/4) for the action taken and -(1/2)(1/4) for the others.
    agent.learn(Transition([1, 0], 2, 0.01, [0, 1], True, False))
    assert not agent.weights.any()  # the reward equals the baseline
    agent.learn(Transition([0, 1], 0, 1.01, [0, 1], False, False))
    trace = [[-0.1125, -0.1125, 0.3375, -0.1125], [0.375, -0.125, -0.125, -0.125]]
    assert agent.weights == pytest.approx(0.05 * np.array(trace))


@pytest.mark.parametrize("seed", range(3))
def test_sga_gradient_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    weights, obs, action = rng.normal(size=(8, 4)), rng.normal(size=8), seed
    agent = SGA(Box(-9, 9, (8,)), Discrete(4), alpha=1, baseline=0)
    agent.weights = weights
    agent.learn(Transition(obs, action, 1.0, obs, False, False))
    nudges = 1e-6 * np.eye(32).reshape(32, 8, 4)
    rises = [
        log_policy(weights + d, obs, action) - log_policy(weights - d, obs, action) for d in nudges
    ]
    assert (agent.weights - weights).ravel() == pytest.approx(np.array(rises) / 2e-6, abs=1e-7)


def test_sga_acts_in_proportion_to_its_outputs():
    agent = SGA(Box(0, 1, (2,)), Discrete(4, start=-1), seed=0)
    agent.weights = [[math.log(f / (1 - f)) for f in (0.2, 0.4, 0.6, 0.8)], [0] * 4]
    actions = np.array([agent.act([1, 0]) for _ in range(20_000)])
    assert np.bincount(actions + 1) / 20_000 == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.01)


def test_sga_learns_cartpole():
    env = gym.make("CartPole-v1")
    env = gym.wrappers.TransformReward(
        env, lambda _: -float(env.unwrapped.steps_beyond_terminated == 0)
    )
    agent = agent_for(env, SGA, alpha=0.5, gamma=0.95, baseline=0)
    lengths = train(env, agent, episodes=300, seed=0).episode_lengths
    assert lengths[-50:].mean() > 2 * lengths[:20].mean()


@pytest.mark.parametrize("kind", [QLearning, Sarsa])
@pytest.mark.parametrize(
    ("terminated", "truncated", "value"), [(0, 0, 5.5), (0, 1, 5.5), (1, 0, 1)]
)
def test_only_termination_stops_bootstrapping(kind, terminated, truncated, value):
    agent = kind(Discrete(2), Discrete(2), alpha=0.5, gamma=0.9, epsilon=0)
    agent.weights = [[0, 0], [10, 4]]
    agent.learn(Transition(0, 1, 2.0, 1, terminated, truncated))
    assert agent.weights.tolist() == [[0, value], [10, 4]]


def test_sarsa_takes_the_action_that_it_learned_from():
    agent = Sarsa(Discrete(2), Discrete(3), alpha=1, gamma=1, epsilon=1, seed=0)
    agent.weights = [[0, 0, 0], [0, 1, 2]]
    for _ in range(30):
        agent.learn(Transition(0, 0, 0.0, 1, False, False))
        assert agent.act(1) == agent.weights[0, 0]


def test_ties_break_at_random():
    agent = QLearning(Discrete(1), Discrete(4), epsilon=0.2, seed=0)
    agent.weights = [[1, 0, 1, 1]]
    shares = np.bincount([agent.act(0) for _ in range(20_000)]) / 20_000
    assert shares == pytest.approx([0.3167, 0.05, 0.3167, 0.3167], abs=0.01)


def test_q_learning_reaches_the_values_of_value_iteration():
    maze = Settings.of(switch_at=[], observation="position")
    walls, values = maze.layouts[0].walls, np.zeros((8, 8, 4))
    for _ in range(60):
        for row, column, action in np.ndindex(8, 8, 4):
            down, right = [(-1, 0), (1, 0), (0, -1), (0, 1)][action]
            to = row + down, column + right
            to = to if 0 <= min(to) <= max(to) < 8 and not walls[to] else (row, column)
            values[row, column, action] = 1 if to == (7, 7) else 0.95 * values[to].max()
    agent = QLearning(Discrete(64), Discrete(4), alpha=1, epsilon=1)
    (history,) = train_many(maze, agent, seeds=[0], steps=300_000, keep_weights=True)
    visited = maze.layouts[0].distances > 0
    assert history.weights.reshape(8, 8, 4)[visited] == pytest.approx(values[visited])


def test_on_the_cliff_sarsa_keeps_its_distance_and_q_learning_takes_the_edge():
    def greedy_rows(kind):
        env = gym.make("CliffWalking-v1")
        agent = agent_for(env, kind, alpha=0.1, gamma=1)
        train(env, agent, episodes=800, seed=0)
        state, rows = env.reset()[0], []
        while state != 47 and len(rows) < 50:
            state = env.step(int(agent.weights[state].argmax()))[0]
            rows.append(state // 12)
        return rows

    assert greedy_rows(QLearning) == [2] * 12 + [3]
    safer = greedy_rows(Sarsa)
    assert min(safer) < 2 and len(safer) in (15, 17)


def test_only_dyna_q_plus_takes_the_shortcut():
    curves = dyna_rewards("shortcut", range(10))
    steps_a_goal = {name: 1000 / (curve[-1] - curve[-1001]) for name, curve in curves.items()}
    assert steps_a_goal["Dyna-Q+"] < 14 and steps_a_goal["Dyna-Q"] > 16


def test_replacing_dyna_weights_drops_its_model():
    agent = DynaQ(Discrete(3), Discrete(2), seed=0)
    agent.learn(Transition(0, 0, 1.0, 1, True, False))
    agent.weights = np.zeros((3, 2))
    agent.learn(Transition(2, 0, 0.0, 2, False, False))
    assert not agent.weights.any()


@pytest.mark.parametrize("how", ["file", "pickle", "deepcopy"])
@pytest.mark.parametrize("kind", AGENTS.values())
def test_a_saved_agent_continues_exactly(kind, how, tmp_path):
    env = gym.make("SwitchMaze-v0", slip=0.1)
    agent = agent_for(env, kind)
    train(env, agent, steps=1500, seed=0)
    if how == "file":
        agent.save(tmp_path / "agent")
        twin = kind.load(tmp_path / "agent")
    else:
        twin = pickle.loads(pickle.dumps(agent)) if how == "pickle" else copy.deepcopy(agent)
    kept = agent.weights
    before = kept.copy()
    ours, theirs = (train(env, each, steps=3000, seed=1) for each in (agent, twin))
    assert ours.episode_ends.tolist() == theirs.episode_ends.tolist() != []
    assert (agent.weights == twin.weights).all() and (kept == before).all()


def test_bad_checkpoints_are_named(tmp_path):
    path = tmp_path / "agent.npz"
    SGA(Box(0, 1, (8,)), Discrete(4)).save(path)
    with pytest.raises(ValueError, match="must be one of sarsa; got 'sga'"):
        Sarsa.load(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="damaged"):
        SGA.load(path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SGA(Box(0, 1, (8,)), Box(0, 1)), "Discrete actions"),
        (lambda: SGA(Box(0, 1, (8,)), Discrete(4), gamma=2), "gamma must be"),
        (lambda: SGA(Box(0, 1, (2,)), Discrete(4)).act([1, 2, 3]), "of 2 numbers"),
        (lambda: SGA(Box(0, 1, (2,)), Discrete(4)).act([1, np.nan]), "finite"),
        (lambda: QLearning(Box(-1, 1, (4,)), Discrete(2)), "needs Discrete observations"),
        (lambda: QLearning(Discrete(2**30), Discrete(2)), "the limit is"),
        (lambda: QLearning(Discrete(3), Discrete(2)).act(3), "observation 3 is not in"),
        (lambda: QLearning(Box(0, 1, (2,)), Discrete(2)).act(np.array([0, 0.5])), "binary"),
        (lambda: QLearning(Box(0, 1, (2,)), Discrete(2)).act(np.array([0, 2])), "zeros and ones"),
        (lambda: Sarsa(Discrete(3), Discrete(2)).learn((0, 2, 0, 0, 0, 0)), "action 2 is not in"),
        (lambda: Sarsa(Discrete(3), Discrete(2)).learn((0, 0, np.inf, 0, 0, 0)), "reward inf"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_setting_assigned_later_takes_effect():
    agent = QLearning(Discrete(2), Discrete(2), alpha=0.5, alpha_decay=0.5, epsilon=1, seed=0)
    goal = Transition(0, 1, 8.0, 1, True, False)
    agent.learn(goal)
    agent.epsilon = 0
    assert {agent.act(0) for _ in range(50)} == {1}
    agent.learn(goal)
    assert agent.weights[0, 1] == 4 + 0.25 * 4
    agent.alpha = 1
    agent.learn(goal)
    assert agent.weights[0, 1] == 8
    with pytest.raises(ValueError, match="gamma must be"):
        agent.gamma = 3
    with pytest.raises(AttributeError, match="observation_space is fixed"):
        agent.observation_space = Discrete(3)
    assert (agent.gamma, agent.weights[0, 1]) == (0.95, 8)


def test_alpha_can_be_set_back_to_its_first_value():
    agent = QLearning(gym.spaces.Discrete(3), gym.spaces.Discrete(1), alpha=0.5, alpha_decay=0.1)
    agent.learn(Transition(0, 0, 1.0, 2, True, False))
    agent.alpha = 0.5
    agent.learn(Transition(1, 0, 1.0, 2, True, False))
    assert agent.weights.ravel().tolist() == [0.5, 0.5, 0]


def test_a_subclass_of_a_table_may_encode_integers_its_own_way():
    class Halving(QLearning):
        def _encode(self, obs):
            return obs // 2

    agent = Halving(gym.spaces.Discrete(4), gym.spaces.Discrete(1), alpha=1)
    agent.learn(Transition(3, 0, 1.0, 0, True, False))
    assert agent.weights.ravel().tolist() == [0, 1, 0, 0]
