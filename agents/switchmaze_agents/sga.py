"""Stochastic gradient ascent (Kimura et al. 1995), as in equations 1-7 of Yamamoto et al."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gym_switchmaze.rules import Array, LanesLast, PerLane, aligned_zeros, rule
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.rng import uniform
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.agent import Agent
from switchmaze_agents.spaces import discrete_index

#: Past this, a sigmoid is within rounding of 0 or 1. Clamping keeps the policy's total above 0.
LARGEST_LOGIT = 36.0
#: Lanes are worked on in whole vectors of this many.
VECTOR = 8


@rule
def sigmoid(logit: float) -> float:
    """1 / (1 + exp(-logit)) within a relative 1e-10, in arithmetic that vectorises.

    exp(y) is close to P(y) / P(-y), its Padé approximant, and exp(logit) = exp(logit / 64) ** 64.
    """
    y = min(max(logit, -LARGEST_LOGIT), LARGEST_LOGIT) * (1 / 64)
    square = y * y
    even = 1.0 + square * (1 / 9 + square * (1 / 1008))
    odd = y * (1 / 2 + square * (1 / 72 + square * (1 / 30240)))
    rising, falling = even + odd, even - odd
    for _ in range(6):
        rising *= rising
        falling *= falling
    return rising / (rising + falling)


@rule
class SGAState(NamedTuple):
    alpha: float
    gamma: float
    baseline: float
    stream: PerLane
    # One record, whose arrays have their shapes in its type: the compiler can then unroll the
    # loops over inputs and actions, and vectorise those over lanes.
    net: LanesLast

    def act(self, steps: Steps) -> None:
        """Act on the maze's view codes."""
        net = self.net[0]
        for lane in range(self.width(steps)):
            code = steps.obs[lane]
            for i in range(len(net.inputs)):
                net.inputs[i, lane] = 1.0 if code >> i & 1 else 0.0
        self.act_on_inputs(steps)

    def act_on_inputs(self, steps: Steps) -> None:
        """Equation 6: choose action j with chance f_j / F."""
        self.evaluate(steps)
        net = self.net[0]
        streams = self.stream[: self.width(steps)]  # drawing vectorises only alone, over a slice
        for lane in range(len(streams)):
            net.draw[lane] = uniform(streams, lane)
        for lane in range(self.width(steps)):
            left = net.draw[lane] * net.total[lane]
            action = 0
            for j in range(len(net.outputs) - 1):
                left -= net.outputs[j, lane]
                action += left >= 0
            steps.action[lane] = action

    def evaluate(self, steps: Steps) -> None:
        """Equation 5: f_j = sigmoid(sum_i x_i w_ij), and their total F."""
        net = self.net[0]
        for j in range(len(net.outputs)):
            for lane in range(self.width(steps)):
                logit = 0.0
                for i in range(len(net.inputs)):
                    logit += net.inputs[i, lane] * net.weights[i, j, lane]
                net.outputs[j, lane] = logit * (1 - steps.extra_exploration[lane])
        for lane in range(self.width(steps)):
            total = 0.0
            for j in range(len(net.outputs)):
                net.outputs[j, lane] = sigmoid(net.outputs[j, lane])
                total += net.outputs[j, lane]
            net.total[lane] = total

    def learn(self, steps: Steps) -> None:
        """Learn from the inputs last evaluated."""
        net = self.net[0]
        for lane in range(self.width(steps)):
            alpha = self.alpha * (1 + steps.extra_learning[lane])
            net.rate[lane] = alpha * (steps.reward[lane] - self.baseline)
            share = 1.0 / net.total[lane]
            for j in range(len(net.outputs)):
                # Equation 7, simplified: e_ij = x_i (1 - f_j) ([j = a] - f_j / F).
                output = net.outputs[j, lane]
                net.slope[j, lane] = (1 - output) * ((steps.action[lane] == j) - output * share)
        traces = net["trace"]  # to NumPy, `net.trace` is a method
        for i in range(len(net.inputs)):
            for lane in range(self.width(steps)):
                given, rate = net.inputs[i, lane], net.rate[lane]
                for j in range(len(net.outputs)):
                    eligibility = given * net.slope[j, lane]
                    trace = eligibility + self.gamma * traces[i, j, lane]  # equation 2
                    traces[i, j, lane] = trace
                    net.weights[i, j, lane] += rate * trace  # equations 3 and 4

    def learn_from_inputs(self, steps: Steps) -> None:
        self.evaluate(steps)
        self.learn(steps)

    def forget(self, steps: Steps) -> None:
        net = self.net[0]
        for lane in range(steps.active[0]):
            if steps.rewrite[lane]:
                for i in range(len(net.inputs)):
                    for j in range(len(net.outputs)):
                        net["trace"][i, j, lane] = 0.0

    def width(self, steps: Steps) -> int:
        """The active lanes, rounded up to whole vectors: idle lanes cost less than a ragged end."""
        lanes = len(self.net[0].total)
        return (
            lanes if lanes == 1 else min((steps.active[0] + VECTOR - 1) // VECTOR * VECTOR, lanes)
        )


@dataclass(eq=False, kw_only=True)
class SGA(Agent):
    """A policy-gradient agent with one sigmoid unit an action, no bias, and an eligibility trace.

    SGA stands for stochastic gradient ascent. Box observations are flattened, and Discrete ones are
    one-hot.

    Parameters
    ----------
    observation_space, action_space
        The env's. Actions must be Discrete.
    seed
        Of its own random stream.
    alpha
        The learning rate.
    gamma
        The decay of the trace, which survives the end of an episode.
    baseline
        The paper's b, which is taken off each reward.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import train
    >>> env = gym.make("SwitchMaze-v0")
    >>> agent = SGA(env.observation_space, env.action_space, seed=0)
    >>> lengths = train(env, agent, episodes=1500, seed=0).episode_lengths
    >>> int(lengths[0]), int(lengths[-1])  # the shortest path is 14
    (113, 30)

    References
    ----------
    Yamamoto, Yamaguchi, Saito and Nakanishi, "A recognition method of environmental change on
    reinforcement learning", equations 1 to 7, after Kimura et al. (1995).
    """

    name = "sga"
    compiled_observations = ("local",)
    boostable = True
    _rules = ("act_on_inputs", "learn_from_inputs")
    _looks_ahead = False

    alpha: float = 0.05
    gamma: float = 0.9
    baseline: float = 0.01

    @property
    def weight_shape(self) -> tuple[int, int]:
        return self._input_count, self.action_count

    def allocate(self, lanes: int) -> tuple[SGAState, Array]:
        inputs, actions = self.weight_shape
        shapes = {
            "weights": (inputs, actions),
            "trace": (inputs, actions),
            "inputs": (inputs,),
            "outputs": (actions,),
            "slope": (actions,),
            "total": (),
            "draw": (),
            "rate": (),
        }
        record = [(name, np.float64, (*shape, lanes)) for name, shape in shapes.items()]
        net = aligned_zeros((1,), np.dtype((np.record, np.dtype(record, align=True))))
        state = SGAState(self.alpha, self.gamma, self.baseline, np.zeros(lanes, np.int64), net)
        return state, net["weights"].reshape(-1, lanes)

    def _check_settings(self) -> None:
        space = self.observation_space
        if not isinstance(space, spaces.Box | spaces.MultiBinary | spaces.Discrete):
            raise ValueError(f"sga needs Box, MultiBinary or Discrete observations, got {space}")
        self._input_count = spaces.flatdim(space)
        self._one_hot = isinstance(space, spaces.Discrete)
        self.alpha = checks.real("alpha", self.alpha, 0)
        self.gamma = checks.real("gamma", self.gamma, 0, 1)
        self.baseline = checks.real("baseline", self.baseline)

    def _start(self) -> None:
        super()._start()
        self._inputs = self._state.net["inputs"].reshape(-1)

    def _encode(self, obs: Any) -> int:
        """An observation may be any numbers, so it goes straight to the inputs."""
        inputs = self._inputs
        if self._one_hot:
            inputs[:] = 0
            inputs[discrete_index(obs, self.observation_space)] = 1
            return 0
        values = np.asarray(obs)
        if values.size != len(inputs):
            raise ValueError(f"sga takes observations of {len(inputs)} numbers, got {obs!r}")
        inputs[:] = values.ravel()
        if not math.isfinite(inputs.dot(inputs)):
            raise ValueError(f"an observation must hold finite numbers, got {obs!r}")
        return 0
