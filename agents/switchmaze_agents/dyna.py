"""Dyna-Q and Dyna-Q+ (Sutton and Barto, sections 8.2 and 8.3): Q-learning that also plans."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.rng import uniform
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.tabular import Table, TabularAgent

# In place of a next state.
UNKNOWN, TERMINAL = -2, -1


@rule
class DynaState(NamedTuple):
    table: Table
    stream: PerLane
    planning_steps: int
    kappa: float
    time: PerLane
    # The model, by pair = state * actions + action: the last outcome, and when it was seen.
    next_state: PerLane
    reward: PerLane
    tried_at: PerLane
    known: PerLane  # the pairs in the model, first
    known_count: PerLane

    def act(self, steps: Steps) -> None:
        self.table.act_with(steps, self.stream)

    def learn(self, steps: Steps) -> None:
        self.table.q_learn(steps)
        actions = self.table.values.shape[1]
        for lane in range(steps.active[0]):
            self.time[lane] += 1
            state = steps.obs[lane]
            pair = state * actions + steps.action[lane]
            if self.kappa and self.next_state[lane, pair] == UNKNOWN:
                # Dyna-Q+ plans with untried actions too, as zero-reward self-loops.
                for action in range(actions):
                    self.remember(lane, state * actions + action, state, 0.0, 0)
            next_state = TERMINAL if steps.terminated[lane] else steps.next_obs[lane]
            self.remember(lane, pair, next_state, steps.reward[lane], self.time[lane])
        # Lanes innermost: their chains of table look-ups overlap.
        for _ in range(self.planning_steps):
            for lane in range(steps.active[0]):
                self.plan(steps, lane)

    def remember(self, lane: int, pair: int, next_state: int, reward: float, time: int) -> None:
        if self.next_state[lane, pair] == UNKNOWN:
            self.known[lane, self.known_count[lane]] = pair
            self.known_count[lane] += 1
        self.next_state[lane, pair] = next_state
        self.reward[lane, pair] = reward
        self.tried_at[lane, pair] = time

    def plan(self, steps: Steps, lane: int) -> None:
        pair = self.known[lane, int(uniform(self.stream, lane) * self.known_count[lane])]
        reward = self.reward[lane, pair]
        if self.kappa:
            reward += self.kappa * math.sqrt(self.time[lane] - self.tried_at[lane, pair])
        next_state = self.next_state[lane, pair]
        future = 0.0 if next_state == TERMINAL else self.table.best(lane, next_state)
        state, action = divmod(pair, self.table.values.shape[1])
        self.table.move_toward(steps, lane, state, action, reward, future)

    def forget(self, steps: Steps) -> None:
        """Drop the model, or planning would restore the values that were just replaced."""
        for lane in range(steps.active[0]):
            if steps.rewrite[lane]:
                for index in range(self.known_count[lane]):
                    self.next_state[lane, self.known[lane, index]] = UNKNOWN
                self.known_count[lane] = 0


@dataclass(eq=False, kw_only=True)
class DynaQ(TabularAgent):
    """Q-learning that, after each real step, replays `planning_steps` remembered ones.

    Parameters
    ----------
    observation_space, action_space
        The env's. Observations are Discrete, or up to 20 zeros and ones; actions are Discrete.
    seed
        Of its own random stream.
    alpha, alpha_decay
        The step size, and a factor on it after each episode.
    gamma
        The discount.
    epsilon
        The chance of a uniformly random action.
    planning_steps
        Remembered steps replayed after each real one.

    Examples
    --------
    >>> from gymnasium.spaces import Discrete
    >>> from gym_switchmaze import Transition
    >>> agent = DynaQ(Discrete(2), Discrete(1), alpha=0.5, planning_steps=2)
    >>> agent.learn(Transition(0, 0, 8.0, 1, True, False))
    >>> agent.weights[0].tolist()  # halfway to 8, three times
    [7.0]

    References
    ----------
    Sutton and Barto, Reinforcement Learning: An Introduction, 2nd edition, section 8.2.
    """

    name = "dyna-q"

    planning_steps: int = 10

    def _check_settings(self) -> None:
        super()._check_settings()
        self.planning_steps = checks.whole("planning_steps", self.planning_steps, 0, 10**6)

    def _around(self, table: Table, streams: Array) -> DynaState:
        pairs = len(streams), math.prod(self.weight_shape)
        return DynaState(
            table=table,
            stream=streams,
            planning_steps=self.planning_steps,
            kappa=0.0,
            time=np.zeros_like(streams),
            next_state=np.full(pairs, UNKNOWN),
            reward=np.zeros(pairs),
            tried_at=np.zeros(pairs, np.int64),
            known=np.zeros(pairs, np.int64),
            known_count=np.zeros_like(streams),
        )


@dataclass(eq=False, kw_only=True)
class DynaQPlus(DynaQ):
    """Plans with the bonus `kappa` * sqrt(steps since the action was tried), and so re-explores.

    Parameters
    ----------
    observation_space, action_space
        The env's. Observations are Discrete, or up to 20 zeros and ones; actions are Discrete.
    seed
        Of its own random stream.
    alpha, alpha_decay
        The step size, and a factor on it after each episode.
    gamma
        The discount.
    epsilon
        The chance of a uniformly random action.
    planning_steps
        Remembered steps replayed after each real one.
    kappa
        The size of the bonus. Untried actions are modelled as self-loops with no reward.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import train
    >>> env = gym.make("SwitchMaze-v0", observation="position")
    >>> agent = DynaQPlus(env.observation_space, env.action_space, seed=0)
    >>> lengths = train(env, agent, episodes=30, seed=0).episode_lengths
    >>> int(lengths[0]), int(lengths[-1])  # the shortest path is 14
    (2500, 16)

    References
    ----------
    Sutton and Barto, Reinforcement Learning: An Introduction, 2nd edition, section 8.3.
    """

    name = "dyna-q-plus"

    kappa: float = 1e-3

    def _check_settings(self) -> None:
        super()._check_settings()
        self.kappa = checks.real("kappa", self.kappa, 0, ends=False)

    def _around(self, table: Table, streams: Array) -> DynaState:
        return super()._around(table, streams)._replace(kappa=self.kappa)
