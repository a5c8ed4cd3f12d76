"""Q-learning and SARSA (Sutton and Barto, sections 6.4 and 6.5), on a table of action values."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_switchmaze.rules import Array, LanesLast, PerLane, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.rng import uniform
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.agent import Agent
from switchmaze_agents.spaces import (
    binary_index,
    is_binary,
    state_count,
    state_index,
)

MAX_BINARY_INPUTS = 20
NOTHING = -1


@rule
class Table(NamedTuple):
    alpha: PerLane
    alpha_decay: float
    gamma: float
    epsilon: float
    values: LanesLast  # [state, action, lane]

    def best(self, lane: int, state: int) -> float:
        best = self.values[state, 0, lane]
        for action in range(1, self.values.shape[1]):
            best = max(best, self.values[state, action, lane])
        return best

    def choose(self, steps: Steps, lane: int, state: int, draw: float) -> int:
        """The ε-greedy action for a uniform `draw`, which also breaks ties."""
        actions = self.values.shape[1]
        epsilon = self.epsilon + (1 - self.epsilon) * steps.extra_exploration[lane]
        if draw < epsilon:
            return min(int(draw / epsilon * actions), actions - 1)
        best = self.best(lane, state)
        ties = 0
        for action in range(actions):
            ties += self.values[state, action, lane] == best
        skip = min(int((draw - epsilon) / (1 - epsilon) * ties), ties - 1)
        chosen = 0
        for action in range(actions - 1):
            skip -= self.values[state, action, lane] == best
            chosen += skip >= 0
        return chosen

    def move_toward(
        self, steps: Steps, lane: int, state: int, action: int, reward: float, future: float
    ) -> None:
        error = reward + self.gamma * future - self.values[state, action, lane]
        alpha = min(self.alpha[lane] * (1 + steps.extra_learning[lane]), 1.0)
        self.values[state, action, lane] += alpha * error

    def decay_alpha(self, steps: Steps) -> None:
        if self.alpha_decay < 1:
            for lane in range(steps.active[0]):
                if steps.terminated[lane] | steps.truncated[lane]:
                    self.alpha[lane] *= self.alpha_decay

    def act_with(self, steps: Steps, streams: Array) -> None:
        for lane in range(steps.active[0]):
            steps.action[lane] = self.choose(steps, lane, steps.obs[lane], uniform(streams, lane))

    def q_learn(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            # A truncated episode could have gone on, so only termination ends the future.
            future = 0.0 if steps.terminated[lane] else self.best(lane, steps.next_obs[lane])
            self.move_toward(
                steps, lane, steps.obs[lane], steps.action[lane], steps.reward[lane], future
            )
        self.decay_alpha(steps)


@rule
class QLearningState(NamedTuple):
    table: Table
    stream: PerLane

    def act(self, steps: Steps) -> None:
        self.table.act_with(steps, self.stream)

    def learn(self, steps: Steps) -> None:
        self.table.q_learn(steps)

    def forget(self, steps: Steps) -> None:
        pass


@rule
class SarsaState(NamedTuple):
    table: Table
    stream: PerLane
    # SARSA learns from the action it will take next, so `learn` commits to that action.
    planned_state: PerLane
    planned_action: PerLane

    def act(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            state = steps.obs[lane]
            if self.planned_state[lane] == state:
                steps.action[lane] = self.planned_action[lane]
            else:
                steps.action[lane] = self.table.choose(
                    steps, lane, state, uniform(self.stream, lane)
                )
            self.planned_state[lane] = NOTHING

    def learn(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            future = 0.0
            if not steps.terminated[lane]:
                state = steps.next_obs[lane]
                action = self.table.choose(steps, lane, state, uniform(self.stream, lane))
                future = self.table.values[state, action, lane]
                self.planned_state[lane] = NOTHING if steps.truncated[lane] else state
                self.planned_action[lane] = action
            self.table.move_toward(
                steps, lane, steps.obs[lane], steps.action[lane], steps.reward[lane], future
            )
        self.table.decay_alpha(steps)

    def forget(self, steps: Steps) -> None:
        for lane in range(steps.active[0]):
            if steps.rewrite[lane]:
                self.planned_state[lane] = NOTHING


@dataclass(eq=False, kw_only=True)
class TabularAgent(Agent):
    """ε-greedy on a table that starts at zero and serves as `weights`, `[state, action]`.

    A state is a Discrete observation, a tuple or dict of them, or zeros and ones read as bits.
    After each episode the step size `alpha` is multiplied by `alpha_decay`.
    """

    boostable = True

    alpha: float = 0.1
    gamma: float = 0.95
    epsilon: float = 0.1
    alpha_decay: float = 1.0

    @property
    def weight_shape(self) -> tuple[int, int]:
        return self._state_count, self.action_count

    def allocate(self, lanes: int) -> tuple[Any, Array]:
        table = Table(
            alpha=np.full(lanes, self.alpha),
            alpha_decay=self.alpha_decay,
            gamma=self.gamma,
            epsilon=self.epsilon,
            values=np.zeros((*self.weight_shape, lanes)),
        )
        return self._around(table, np.zeros(lanes, np.int64)), table.values.reshape(-1, lanes)

    def _around(self, table: Table, streams: Array) -> Any:
        """The rule state that holds this table and these random streams."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        space = self.observation_space
        if count := state_count(space):
            self._bits, self._state_count = 0, count
        elif is_binary(space) and math.prod(space.shape or ()) <= MAX_BINARY_INPUTS:
            self._bits = math.prod(space.shape or ())
            self._state_count = 2**self._bits
        else:
            raise ValueError(
                f"{self.name} needs Discrete observations, or at most {MAX_BINARY_INPUTS} binary "
                f"ones; got {space}"
            )
        from_zero = isinstance(space, spaces.Discrete) and not space.start
        self._own_symbols = count if from_zero and type(self)._encode is TabularAgent._encode else 0
        self.alpha = checks.real("alpha", self.alpha, 0, 1)
        self.alpha_decay = checks.real("alpha_decay", self.alpha_decay, 0, 1)
        self.gamma = checks.real("gamma", self.gamma, 0, 1)
        self.epsilon = checks.real("epsilon", self.epsilon, 0, 1)

    def _encode(self, obs: Any) -> int:
        if not self._bits:
            return state_index(obs, self.observation_space)
        return binary_index(obs, self._bits, self.name)


class QLearning(TabularAgent):
    """Moves Q(s, a) toward r + gamma max Q(s', ·).

    It is ε-greedy on a table that starts at zero and serves as `weights`, `[state, action]`.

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

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import train
    >>> env = gym.make("SwitchMaze-v0", observation="position")
    >>> agent = QLearning(env.observation_space, env.action_space, seed=0)
    >>> lengths = train(env, agent, episodes=200, seed=0).episode_lengths
    >>> int(lengths[0]), int(lengths[-1])  # the shortest path is 14
    (512, 18)

    References
    ----------
    Sutton and Barto, Reinforcement Learning: An Introduction, 2nd edition, section 6.5.
    """

    name = "q-learning"

    def _around(self, table: Table, streams: Array) -> QLearningState:
        return QLearningState(table, streams)


class Sarsa(TabularAgent):
    """Moves Q(s, a) toward r + gamma Q(s', a'), where a' is the action it then takes.

    It is ε-greedy on a table that starts at zero and serves as `weights`, `[state, action]`.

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

    Examples
    --------
    >>> from gym_switchmaze import Transition
    >>> from gymnasium.spaces import Discrete
    >>> agent = Sarsa(Discrete(2), Discrete(1), alpha=0.5, gamma=0.5)
    >>> agent.weights = [[0.0], [4.0]]
    >>> agent.learn(Transition(0, 0, 1.0, 1, False, False))
    >>> agent.weights.tolist()
    [[1.5], [4.0]]

    References
    ----------
    Sutton and Barto, Reinforcement Learning: An Introduction, 2nd edition, section 6.4.
    """

    name = "sarsa"

    def _around(self, table: Table, streams: Array) -> SarsaState:
        return SarsaState(table, streams, np.full_like(streams, NOTHING), np.zeros_like(streams))
