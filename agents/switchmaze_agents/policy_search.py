"""A cheap learner for continuous worlds."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks
from switchmaze_agents.agent import MAX_WEIGHTS


@dataclass(eq=False)
class PolicySearch:
    """Random search over linear policies, for continuous observations and any actions.

    Each *trial*, an episode at most, runs the weights plus or minus a random direction. After
    `directions` such pairs it steps along those that paid more.

    Parameters
    ----------
    observation_space, action_space
        The env's. Observations are flattened; actions are Discrete, or a bounded Box.
    seed
        Of its own random stream.
    alpha, spread
        The size of a step, and of a trial's change of the weights.
    noise
        The standard deviation added to each action's score, or to an action scaled to ±1.
    directions, trial_steps
        Pairs of trials for each step; the most steps in a trial.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import train
    >>> env = gym.make("CartPole-v1")
    >>> agent = PolicySearch(env.observation_space, env.action_space, seed=0)
    >>> bool(train(env, agent, steps=10_000, seed=0).episode_returns[-10:].mean() > 200)
    True

    References
    ----------
    Mania, Guy and Recht (2018), "Simple random search provides a competitive approach to
    reinforcement learning", with noise on the actions added.
    """

    name = "policy-search"

    observation_space: spaces.Space
    action_space: spaces.Space
    _: KW_ONLY
    seed: int | None = None
    alpha: float = 0.05
    spread: float = 0.1
    noise: float = 0.15
    directions: int = 2
    trial_steps: int = 1000

    def __post_init__(self) -> None:
        for name in ("alpha", "spread", "noise"):
            setattr(self, name, checks.real(name, getattr(self, name), 0))
        for name in ("directions", "trial_steps"):
            setattr(self, name, checks.whole(name, getattr(self, name), 1))
        actions: Any = self.action_space
        self._discrete = isinstance(actions, spaces.Discrete)
        if not (self._discrete or (isinstance(actions, spaces.Box) and actions.is_bounded())):
            raise ValueError(f"{self.name} needs Discrete or bounded Box actions, got {actions}")
        inputs, outputs = spaces.flatdim(self.observation_space), spaces.flatdim(actions)
        if inputs * outputs > MAX_WEIGHTS:
            raise ValueError(f"{self.name} takes at most {MAX_WEIGHTS:,} weights")
        self._rng = np.random.default_rng(None if self.seed is None else checks.seed(self.seed))
        self._sums, self._count = np.zeros((2, inputs)), 0
        self._mean, self._scale = np.zeros(inputs), np.ones(inputs)
        self.weights = np.zeros((outputs, inputs))
        self.boost(1.0, 0.0)

    @property
    def weights(self) -> Array:
        """`[action, input]`. Assigning them starts the trials afresh."""
        return self._weights

    @weights.setter
    def weights(self, values: Array) -> None:
        self._weights = np.array(values, np.float64)
        self._tried = self._rng.standard_normal((self.directions, *self._weights.shape))
        self._returns: list[float] = []
        self._begin_trial()

    def boost(self, learning: float, exploration: float) -> None:
        """Until the next call, take steps `learning` times as long, and add to the noise."""
        self._pace, self._extra_noise = learning, exploration

    def act(self, obs: Any) -> Any:
        flat = obs if isinstance(self.observation_space, spaces.Box) else self._flattened(obs)
        self._seen.append(inputs := np.array(flat, np.float64).ravel())
        scores = self._policy @ (inputs - self._mean)
        scores += self._rng.normal(0, self.noise + self._extra_noise, len(scores))
        space: Any = self.action_space
        if self._discrete:
            return int(scores.argmax() + space.start)
        share = (1 + np.minimum(np.maximum(scores, -1), 1).reshape(space.shape)) / 2
        return (space.low + share * (space.high - space.low)).astype(space.dtype)

    def learn(self, transition: Transition) -> None:
        self._return += transition.reward
        if transition.terminated or transition.truncated or len(self._seen) >= self.trial_steps:
            self._returns.append(self._return)
            self._sums += np.sum(self._seen, axis=0), np.square(self._seen).sum(axis=0)
            self._count += len(self._seen)
            if len(self._returns) < 2 * self.directions:
                self._begin_trial()
            else:
                self._take_step()

    def _flattened(self, obs: Any) -> Any:
        return spaces.flatten(self.observation_space, obs)

    def _begin_trial(self) -> None:
        direction, negated = divmod(len(self._returns), 2)
        nudge = (-1) ** negated * self.spread * self._tried[direction]
        self._policy = (self._weights + nudge) / self._scale
        self._return = 0.0
        self._seen: list[Array] = []

    def _take_step(self) -> None:
        self._mean, squares = self._sums / max(self._count, 1)
        deviations = np.sqrt(np.maximum(squares - self._mean**2, 0))
        self._scale = np.where(deviations > 1e-8, deviations, 1)
        returns = np.reshape(self._returns, (-1, 2))
        gains = (returns[:, 0] - returns[:, 1]) / (self.directions * returns.std() or 1)
        self.weights = self._weights + self._pace * self.alpha * np.tensordot(gains, self._tried, 1)
