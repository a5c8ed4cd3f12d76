import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete

from gym_switchmaze import Settings, Transition
from switchmaze_agents import QLearning, Recall, Reset, Shrink, train, train_many
from switchmaze_detectors import Oracle, score

STEP = Transition(0, 0, 0.0, 0, False, False)
LEFT_WAY = ["S...", ".###", ".###", "...G"]
RIGHT_WAY = ["S...", "###.", "###.", "...G"]


class Foreign:
    def __init__(self):
        self.weights = np.array([1.0, 2.0], np.float32)


def live(reaction, agent, world, steps=600):
    """An alarm, then steps that cycle through five states; each world has its own stride."""
    for step in range(steps):
        transition = Transition(step % 5, 0, float(step % 5 == 0), (step + world) % 5, False, False)
        reaction.update(transition, int(step == 0), agent)


@pytest.mark.parametrize(("reaction", "expected"), [(Reset, [1, 2]), (Shrink, [4, -1])])
def test_weights_move_back_toward_where_they_began(reaction, expected):
    agent, reaction = Foreign(), reaction()
    reaction.start(agent)
    agent.weights = np.array([11.0, -8.0], np.float32)
    assert not reaction.update(STEP, 0, agent) and agent.weights.tolist() == [11, -8]
    assert reaction.update(STEP, 1, agent) and agent.weights == pytest.approx(expected)
    assert agent.weights.dtype == np.float32


def test_our_agents_reset_to_zero_even_if_trained_before():
    agent = QLearning(Discrete(1), Discrete(2))
    agent.weights = [[3, 4]]
    Reset().update(STEP, 1, agent)
    assert agent.weights.tolist() == [[0, 0]]


@pytest.mark.parametrize(("capacity", "recalled"), [(3, [1, 2]), (2, [3, 3])])
def test_recall_restores_the_worlds_that_fit_its_library(capacity, recalled, tmp_path):
    agent, recall = Foreign(), Recall(capacity=capacity)
    for world in (1, 2, 3):
        live(recall, agent, world)
        agent.weights = np.full(2, float(world))
    recall.save(tmp_path / "recall")
    recall, found = Recall.load(tmp_path / "recall"), []
    for world in (1, 2):
        live(recall, agent, world)
        found.append(agent.weights[0])
    assert found == recalled


def test_a_false_alarm_changes_nothing():
    def episodes(reaction):
        env = gym.make("SwitchMaze-v0", layouts=[LEFT_WAY] * 2, switch_every=100)
        agent = QLearning(env.observation_space, env.action_space, seed=0)
        return train(env, agent, [Oracle()], episodes=400, seed=0, reaction=reaction).episode_ends

    assert episodes(Recall()).tolist() == episodes(None).tolist()


def test_recall_cuts_the_cost_of_recurring_switches():
    maze = Settings.of(layouts=[LEFT_WAY, RIGHT_WAY], switch_every=200, observation="position")

    def excess(reaction):
        agent = QLearning(Discrete(16), Discrete(4))
        runs = train_many(maze, agent, [Oracle()], seeds=range(8), episodes=2200, reaction=reaction)
        return score(runs).loc[0, "excess_steps"]

    assert excess(Recall()) < min(excess(None), excess(Reset())) / 1.5


def test_a_reaction_needs_weights():
    with pytest.raises(ValueError, match="it has none"):
        Reset().start(object())


def test_recall_cuts_back_a_policy_that_is_stuck():
    agent, recall = Foreign(), Recall()
    live(recall, agent, 1, steps=5000)  # a reward every 5 steps
    agent.weights = np.array([11.0, 2.0])
    changed = [recall.update(STEP, 0, agent) for _ in range(4000)]
    assert changed.count(True) == 1 and changed.index(True) == pytest.approx(600 * 5, rel=0.02)
    assert agent.weights == pytest.approx([1 + 0.4 * 10, 2])


@pytest.mark.parametrize("worlds", [[(0.9, 1), (0.5, 1)], [(0.9, 1), (0.9, 1.5)]])
def test_recall_tells_worlds_apart_by_odds_and_rewards(worlds):
    agent, recall, rng, found = Foreign(), Recall(), np.random.default_rng(0), []
    for visit, (chance, pay) in enumerate(worlds * 2):
        for step in range(1500):
            transition = Transition(step % 3, 0, pay, int(rng.random() < chance), False, False)
            recall.update(transition, int(step == 0 and visit > 0), agent)
        found.append(agent.weights[0])
        agent.weights = np.full(2, 10.0 + visit)
    assert found[2:] == [10, 11]
