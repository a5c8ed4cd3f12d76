"""The latest transition of every lane: all that a compiled agent, detector or reaction sees."""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule

# Groups of fields, for saying what a rule may use.
CLOCK = "active", "time", "episode_start"
OUTCOME = "reward", "terminated", "truncated", "ended_count", "ended"
SYMBOLS = "obs", "action", "next_obs"
ALARMS = "alarm", "alarm_count"
FIGURES = "statistic", "threshold"
REWRITES = "rewrite", "rewrite_count"
BOOSTS = "extra_learning", "extra_exploration"


@rule
class Steps(NamedTuple):
    active: Array  # [0]: lanes below this are running
    obs: PerLane  # symbols; see `symbol_of`
    action: PerLane
    reward: PerLane
    next_obs: PerLane
    terminated: PerLane
    truncated: PerLane
    time: PerLane  # steps so far, this one included
    episode_start: PerLane  # `time` when the running episode began
    weights: Array  # [weight, lane]: the agent's own, after learning from this step
    ended_count: Array  # [0]: how many lanes just ended an episode
    ended: Array  # those lanes, first
    alarm_count: Array  # [0]: how many lanes have an alarm
    alarm: PerLane  # 0, or the estimated age of the change
    statistic: PerLane  # of a detector's latest test
    threshold: PerLane
    rewrite_count: Array  # [0]: in how many lanes a reaction is replacing the weights
    rewrite: PerLane
    extra_learning: PerLane  # a reaction asks for 1 + this times the learning rate
    extra_exploration: PerLane  # and for this share of the way to acting at random
    switched: PerLane  # GROUND TRUTH, for a detector with `sees_switches`

    @classmethod
    def allocate(cls, weights: Array) -> "Steps":
        """Steps for as many lanes as `weights` has columns."""
        lanes = weights.shape[1]
        fields = {name: np.zeros(lanes, np.int64) for name in cls._fields}
        fields |= {name: np.zeros(1, np.int64) for name in fields if name.endswith("_count")}
        flags = "terminated", "truncated", "rewrite", "switched"
        fields |= {name: np.zeros(lanes, bool) for name in flags}
        fields |= {"active": np.array([lanes]), "reward": np.zeros(lanes), "weights": weights}
        fields |= {"statistic": np.zeros(lanes), "threshold": np.full(lanes, np.inf)}
        return cls(**fields | {name: np.zeros(lanes) for name in BOOSTS})

    def episode_length(self, lane: int) -> int:
        return self.time[lane] - self.episode_start[lane]

    def raise_alarm(self, lane: int, age: int) -> None:
        """Report a change that seems to have begun `age` steps ago, counting this step as 1."""
        self.alarm_count[0] += self.alarm[lane] == 0
        self.alarm[lane] = max(age, 1)

    def passes(self, lane: int, statistic: float, threshold: float) -> bool:
        """Make a test, and keep its figures for anyone who looks."""
        self.statistic[lane], self.threshold[lane] = statistic, threshold
        return statistic > threshold

    def ask_to_rewrite(self, lane: int) -> None:
        self.rewrite_count[0] += not self.rewrite[lane]
        self.rewrite[lane] = True
