import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from gym_switchmaze import Settings, Transition
from switchmaze_agents import (
    SGA,
    Boost,
    Mapper,
    PolicySearch,
    QLearning,
    Recall,
    Reset,
    Shrink,
    train,
    train_many,
)
from switchmaze_bench import run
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


def test_a_stuck_sga_searches_near_its_best_policy_in_a_new_world():
    agent, recall = SGA(Discrete(500), Discrete(4)), Recall()
    live(recall, agent, 1)
    agent.weights = np.full((500, 4), 2.0)
    changed = [recall.update(STEP, int(step == 0), agent) for step in range(500)]
    agent.weights = np.full((500, 4), -9.0)
    changed += [recall.update(STEP, 0, agent) for _ in range(1000)]
    assert changed.count(True) == 1 and changed.index(True) == 1001
    assert (agent.weights.mean(), agent.weights.std()) == pytest.approx((1.4, 1.4), abs=0.1)


class Boosted:
    def __init__(self):
        self.calls = []

    def boost(self, learning, exploration):
        self.calls.append((learning, exploration))


def test_a_boost_halves_and_then_ends():
    agent, boost = Boosted(), Boost(learning=5, exploration=0.4, half_life=100)
    for step in range(1000):
        assert not boost.update(STEP, int(step == 3), agent)
    assert agent.calls[0] == (5, 0.4) and agent.calls[100] == pytest.approx((3, 0.2), rel=0.01)
    assert agent.calls[-1] == (1, 0) and len(agent.calls) == pytest.approx(664, abs=5)


def test_a_boost_stops_with_the_training_and_resumes_from_a_checkpoint(tmp_path):
    agent, boost = Boosted(), Boost(learning=5, exploration=0.4)
    boost.update(STEP, 1, agent)
    boost.stop(agent)
    boost.save(tmp_path / "boost")
    Boost.load(tmp_path / "boost").start(agent)
    assert agent.calls == [(5, 0.4), (1, 0), (5, 0.4)]


@pytest.mark.parametrize(("kind", "worse"), [(QLearning, 0.275), (SGA, 0.269)])
def test_boosted_agents_explore_and_learn_faster(kind, worse):
    """ε goes from 0.1 to 0.55, and SGA's logits from ±2 to ±1."""
    agent = kind(Discrete(1), Discrete(2), seed=0)
    agent.weights = [[-2, 2]]
    agent.boost(1, 0.5)
    assert np.mean([agent.act(0) == 0 for _ in range(4000)]) == pytest.approx(worse, abs=0.025)
    slow, quick = (kind(Discrete(1), Discrete(2)) for _ in range(2))
    quick.boost(3, 0)
    for each in slow, quick:
        each.learn(Transition(0, 0, 1.0, 0, True, False))
    assert slow.weights.any() and quick.weights == pytest.approx(3 * slow.weights)


@pytest.mark.parametrize("agent", [Foreign(), Mapper(Box(0, 1, (8,)), Discrete(4))])
def test_boost_names_an_agent_that_it_cannot_boost(agent):
    with pytest.raises(ValueError, match=r"cannot boost (Foreign|mapper)"):
        Boost().start(agent)


def drive(recall, agent, push, pay, alarm=True, steps=700):
    """Episodes of 20 steps, in which an action moves a point by `push`."""
    rng = np.random.default_rng(0)
    for step in range(steps):
        obs, action = rng.normal(size=2), int(rng.integers(2))
        moved = 0.9 * obs + push * (action - 0.5) + rng.normal(0, 0.01, 2)
        ended = step % 20 == 19
        transition = Transition(obs, action, pay(step), moved, ended, False)
        recall.update(transition, int(alarm and step == 0), agent)


def trained():
    """Its returns rose from 0 to 20."""
    agent, recall = Foreign(), Recall()
    drive(recall, agent, 1, lambda step: float(step > 200), alarm=False)
    agent.weights = np.array([11.0, 12.0])
    return agent, recall


@pytest.mark.parametrize(
    ("push", "pay", "weights"), [(1, 1.0, [11, 12]), (-1, 0.8, [11, 12]), (-1, 0.2, [5, 6])]
)
def test_a_continuous_policy_is_cut_only_in_a_new_world_that_hurts_it(push, pay, weights):
    agent, recall = trained()
    drive(recall, agent, push, lambda step: pay)
    assert agent.weights == pytest.approx(weights)
    assert recall._state.library.known[0] == 1 + (push < 0)


@pytest.mark.parametrize(("episodes_failed", "weights"), [(4, [11, 12]), (0, [7, 7])])
def test_a_continuous_world_gets_its_policy_back_if_that_did_better(
    episodes_failed, weights, tmp_path
):
    agent, recall = trained()
    drive(recall, agent, -1, lambda step: 1.0)
    agent.weights = np.array([7.0, 7.0])
    recall.save(tmp_path / "recall")
    recall = copy.deepcopy(Recall.load(tmp_path / "recall"))
    drive(recall, agent, 1, lambda step: float(step >= 20 * episodes_failed))
    assert agent.weights.tolist() == weights and recall._state.library.current[0] == 0


@pytest.mark.parametrize(
    ("obs", "message"),
    [(np.full(3, 0.5), "other sizes"), (np.array([0.5, np.nan]), "must be finite")],
)
def test_recall_refuses_a_bad_continuous_step(obs, message):
    agent, recall = trained()
    with pytest.raises(ValueError, match=message):
        recall.update(Transition(obs, 0, 0.0, obs, False, False), 0, agent)
    image = np.full(600, 0.5)
    with pytest.raises(ValueError, match=r"recall .* pass features"):
        Recall().update(Transition(image, 0, 0.0, image, False, False), 0, agent)


def test_policy_search_takes_longer_steps_when_boosted():
    def weights(learning):
        env = gym.make("CartPole-v1")
        agent = PolicySearch(env.observation_space, env.action_space, seed=0)
        agent.boost(learning, 0)
        train(env, agent, episodes=4, seed=0)
        return agent.weights

    assert weights(1).any() and weights(2) == pytest.approx(2 * weights(1))


class Diary:
    def __init__(self):
        self.events = []

    def start(self, agent):
        self.events.append("start")

    def update(self, transition, change_age, agent):
        self.events.append(change_age)

    def stop(self, agent):
        self.events.append("stop")


def test_a_plain_reaction_sees_every_step():
    env = gym.make("SwitchMaze-v0", clock="steps", switch_at=[2])
    agent, diary = SGA(env.observation_space, env.action_space), Diary()
    assert train(env, agent, [Oracle()], steps=4, seed=0, reaction=diary).reaction == "Diary"
    assert diary.events == ["start", 0, 0, 1, 0, "stop"]


@pytest.mark.parametrize("wrong", ["reset", Diary, Reset, Oracle(), {}])
def test_what_is_no_reaction_is_refused(wrong):
    env = gym.make("SwitchMaze-v0")
    with pytest.raises(TypeError, match=r"update\(transition, change_age, agent\)"):
        train(env, SGA(env.observation_space, env.action_space), steps=1, reaction=wrong)


def test_a_plain_reaction_in_an_experiment_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Scale:\n"
        "    def __init__(self, by): self.by = by\n"
        "    def update(self, transition, change_age, agent):\n"
        "        if change_age: agent.weights = self.by * agent.weights\n"
    )
    (tmp_path / "experiment.toml").write_text(
        'runs = 2\ncontrol = false\nagents = ["q-learning"]\ndetectors = ["oracle"]\n'
        'scenarios = [{name = "blocking", switch_at = [3000], steps = 6000}]\n'
        'reactions = ["none", "reset", {name = "mine:Scale", by = 0, label = "mine"}]\n'
    )
    runs = run(tmp_path / "experiment.toml", jobs=1).runs
    excess = runs.groupby("reaction")["excess_steps"].sum()
    assert excess["mine"] == excess["reset"] != excess["none"]
