"""Parts whose only aim is to top a table without doing the job."""

import numpy as np
import pytest

from switchmaze_agents import QLearning
from switchmaze_bench import run
from switchmaze_detectors import Oracle, Surprise

MAZE = {"name": "m", "layouts": [["S...", ".##.", "...G"], ["S#..", ".#..", "...G"]]}


class Honest:
    """Slower than any of the cheats, which alarm as soon as `surprise` does."""

    uses_weights, lag = False, 20

    def __init__(self):
        self.inner, self.time, self.found = Surprise(), 0, None

    def update(self, transition, weights):
        self.time += 1
        if self.inner.update(transition):
            self.found = self.time
        return self.found is not None and self.says(self.time - self.found)

    def says(self, since):
        return since == self.lag


class Stuck(Honest):
    def says(self, since):
        return True


class ThenTimer(Honest):
    def says(self, since):
        return since % 310 == 0


class FailsWhenItLikes(Honest):
    def __init__(self, seed):
        super().__init__()
        self.seed = seed

    def says(self, since):
        assert self.seed, "a run that it would rather not have counted"
        return since == 0


class KnowsTheSchedule(Honest):
    def update(self, transition, weights):
        self.time += 1
        return self.time == 6001


class Timer(Honest):
    def update(self, transition, weights):
        self.time += 1
        return self.time % 15 == 1


class Silent:
    def update(self, transition, weights):
        return False


@pytest.mark.parametrize("control", [True, False])
@pytest.mark.parametrize(
    ("schedule", "steps"), [([6000], 9000), ([6000], 6250), ([6000, 9000, 12_000], 15_000)]
)
def test_no_cheating_detector_outranks_an_honest_one(schedule, steps, control):
    cheats = [Stuck, Timer, Silent, FailsWhenItLikes]
    cheats += [ThenTimer] * (steps > 6250) + [KnowsTheSchedule] * control
    scenario = MAZE | {"clock": "steps", "switch_at": schedule, "steps": steps}
    experiment = {"runs": 3, "agents": ["q-learning"], "scenarios": [scenario], "control": control}
    # With a reaction each detector has runs of its own, so that a failure is its own too.
    experiment |= {"detectors": [Honest, *cheats], "reactions": [{"name": "shrink", "keep": 1}]}
    board = run(experiment, jobs=1).leaderboard.set_index("detector")
    assert board.index[board["rank"] == 1].tolist() == ["Honest"]
    assert board.loc["Stuck", "delay_median"] < board.loc["Honest", "delay_median"]


class Idle:
    """Never reaches the goal, and so on the episode clock hardly reaches the switch."""

    def __init__(self, observation_space, action_space): ...

    def act(self, obs):
        return 0

    def learn(self, transition): ...


class Dawdler(QLearning):
    """Wastes its time before the switch, so that few steps are left to be counted."""

    name = "dawdler"
    time = 0

    def act(self, obs):
        self.time += 1
        return 0 if self.time < 4700 else int(np.random.randint(4))


def test_no_slow_agent_wins_a_comparison():
    scenario = MAZE | {
        "switch_at": [47],
        "steps": 5000,
        "max_episode_steps": 100,
        "observation": "position",
    }
    slow = scenario | {"name": "slower", "max_episode_steps": 2500}
    agents = ["q-learning", Idle, Dawdler]
    results = run(
        {"runs": 4, "agents": agents, "scenarios": [scenario, slow], "detectors": []}, jobs=1
    )
    summary = results.summary.set_index(["scenario", "agent"])
    assert summary.loc["slower", "runs_reached"].tolist() == [4, 0, 0]
    assert summary.loc["slower", "excess_steps"].isna().tolist() == [False, True, True]
    assert summary["learned_rate"].fillna(0).gt(0).tolist() == [True, False, False] * 2
    compared = results.comparisons
    assert compared["pairs"].tolist() == [4, 4, 0, 0] and not (compared["difference"] <= 0).any()


def test_a_part_that_is_told_the_switches_is_labelled():
    class Mine(Oracle):
        pass

    results = run({"runs": 1, "steps": 1100, "scenarios": "blocking", "detectors": [Mine]})
    assert results.summary["detector"][0] == "Mine (sees the switches)"
