"""OUR REIMPLEMENTATIONS of two published kinds of detector, to hold `auto` against."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.symbols import symbol_of
from switchmaze_detectors.continuous.dynamics import flat, flat_action


@dataclass(eq=False, kw_only=True)
class _Cusum:
    """Adds up each step's `evidence`, and starts a new model when that passes the `threshold`."""

    threshold: float = math.inf
    uses_weights = False

    def __post_init__(self) -> None:
        if self.threshold != math.inf:
            checks.real("threshold", self.threshold, 0)
        self.evidence = self.statistic = 0.0
        self._forget()

    def update(self, transition: Transition, weights: Any = None) -> bool:
        self.evidence = self._weigh(transition)
        self.statistic = max(self.statistic + self.evidence, 0.0)
        if self.statistic < self.threshold:
            return False
        self.__post_init__()
        return True

    def _forget(self) -> None:
        raise NotImplementedError

    def _weigh(self, transition: Transition) -> float:
        raise NotImplementedError


@dataclass(eq=False, kw_only=True)
class CountRatio(_Cusum):
    """The likelihood ratio of the last `window` steps' counts against all the earlier ones.

    After RL-CD (da Silva et al. 2006) and R-BOCPD (Alami, Mahfoud and Moulines 2023). Each outcome
    has `prior` counts in the long model, which in turn is the prior of the short one.
    """

    label = "count-ratio (our reimplementation)"
    threshold: float = 20.0
    window: int = 200
    prior: float = 0.5

    def _forget(self) -> None:
        self._old: Counter[Any] = Counter()
        self._new: Counter[Any] = Counter()
        self._kinds: Counter[Any] = Counter()
        self._recent: list[tuple[Any, Any]] = []

    def _weigh(self, transition: Transition) -> float:
        old, new = self._old, self._new
        context = symbol_of(transition.obs), symbol_of(transition.action)
        outcome = *context, symbol_of(transition.next_obs), transition.reward
        evidence = 0.0
        if old[context]:
            kinds = self._kinds[context] + 1
            chance = (old[outcome] + self.prior) / (old[context] + self.prior * kinds)
            evidence = math.log((new[outcome] / chance + kinds) / (new[context] + kinds))
        self._recent.append((context, outcome))
        new[context], new[outcome] = new[context] + 1, new[outcome] + 1
        if len(self._recent) > self.window:
            context, outcome = self._recent.pop(0)
            self._kinds[context] += not old[outcome]
            for key in context, outcome:
                old[key], new[key] = old[key] + 1, new[key] - 1
        return evidence


@dataclass(eq=False, kw_only=True)
class GaussianEnsemble(_Cusum):
    """An ensemble of Gaussian networks with a CUSUM, after MBCD (Alegre, Bazzan and da Silva 2021).

    The ensemble's mixture is one diagonal Gaussian. Its rival is the same Gaussian centred `shift`
    deviations from the outcome, so a step's evidence is (z² - shift²) / 2, over all the outputs.
    The networks are far smaller than the paper's, and train for `epochs` batches every `interval`.
    """

    label = "gaussian-ensemble (our reimplementation)"
    threshold: float = 1000.0
    shift: float = 2.0
    members: int = 5
    width: int = 48
    interval: int = 250
    epochs: int = 120
    seed: int = 0

    def _forget(self) -> None:
        self._rng = np.random.default_rng(self.seed)
        self._rows: list[Array] = []
        self._layers: list[Array] = []
        #: The mean squared standard score of the latest step's outputs.
        self.square = 0.0

    def _weigh(self, transition: Transition) -> float:
        obs = flat(transition.obs)
        x = np.concatenate([obs, flat_action(transition.action)])
        self._rows.append(np.concatenate([x, flat(transition.next_obs) - obs, [transition.reward]]))
        evidence = 0.0
        if len(self._rows) > 4 * self.interval:
            row = ((self._rows[-1] - self._centre) / self._scale).astype(np.float32)
            *_, mean, log_variance = self._forward(row[None, None, : len(x)])
            variance = np.exp(log_variance).mean(axis=0) + mean.var(axis=0)
            squares = (row[len(x) :] - mean.mean(axis=0)) ** 2 / variance
            self.square = float(squares.mean())
            evidence = squares.size * (self.square - self.shift**2) / 2
        if len(self._rows) % self.interval == 0:
            self._train(len(x))
        return evidence

    def _forward(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """Each member's two hidden layers, means and logarithms of variances."""
        values = [x]
        for layer in self._layers:
            output = values[-1] @ layer[:, :-1] + layer[:, -1:]
            values.append(np.maximum(output, 0))
        mean, log_variance = np.split(output, 2, axis=-1)
        return values[1], values[2], mean, np.clip(log_variance, -10, 0.5)  # the paper's bounds

    def _train(self, inputs: int) -> None:
        """Adam on the Gaussian likelihood, each member with batches of its own."""
        rows, rng = np.array(self._rows), self._rng
        self._centre, self._scale = (
            rows.mean(axis=0),
            np.where(np.ptp(rows, axis=0), rows.std(axis=0), 1),
        )
        rows = ((rows - self._centre) / self._scale).astype(np.float32)
        if not self._layers:
            sizes = inputs, self.width, self.width, 2 * (rows.shape[1] - inputs)
            for fan_in, fan_out in pairwise(sizes):
                shape = self.members, fan_in + 1, fan_out
                self._layers.append(rng.normal(0, fan_in**-0.5, shape).astype(np.float32))
            self._moments = [np.zeros((2, *layer.shape), np.float32) for layer in self._layers]
            self._updates = 0
        for epoch in range(self.epochs):
            x, y = np.split(rows[rng.integers(len(rows), size=(self.members, 64))], [inputs], -1)
            *hidden, mean, log_variance = self._forward(x)
            pull = (mean - y) * np.exp(-log_variance)
            widen = (1 - pull * (mean - y)) / 2
            widen *= ((log_variance > -10) | (widen < 0)) & ((log_variance < 0.5) | (widen > 0))
            pull, self._updates = np.concatenate([pull, widen], -1), self._updates + 1
            rate = 4e-3 * (1 - epoch / self.epochs)
            for layer, (first, second), below in zip(
                self._layers[::-1], self._moments[::-1], [*hidden[::-1], x], strict=True
            ):
                slope = np.concatenate([below.mT @ pull, pull.sum(axis=1, keepdims=True)], 1)
                pull = pull @ layer[:, :-1].mT * (below > 0)
                first += 0.1 * (slope - first)
                second += max(0.01, 1 / self._updates) * (slope * slope - second)
                layer -= rate * first / (np.sqrt(second) + 1e-8)
