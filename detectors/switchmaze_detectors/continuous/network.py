"""A small network that predicts each output's mean and spread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime.compiler import jit

#: Units in each of its two layers.
WIDTH = 48
#: No spread is below this share of the output's own.
LEAST_SPREAD = 0.002
MOST_LOG_SPREAD = 4.0
_thread_pools = cache(ThreadpoolController)
_setting_threads = Lock()  # or one thread might restore another's limit for good


@rule
class Network(NamedTuple):
    """Each matrix has a last row of biases. The last also takes the inputs themselves."""

    first: PerLane
    second: PerLane
    last: PerLane

    @classmethod
    def around(cls, flat: Array, inputs: int, outputs: int) -> "Network":
        shapes = cls.shapes(inputs, outputs)
        parts = np.split(flat, np.cumsum([rows * columns for rows, columns in shapes])[:-1])
        return cls(*(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)))

    @staticmethod
    def shapes(inputs: int, outputs: int) -> list[tuple[int, int]]:
        return [(inputs + 1, WIDTH), (WIDTH + 1, WIDTH), (WIDTH + inputs + 1, 2 * outputs)]


def first_weights(inputs: int, outputs: int) -> Array:
    flat = np.zeros(
        sum(rows * columns for rows, columns in Network.shapes(inputs, outputs)), np.float32
    )
    network, rng = Network.around(flat, inputs, outputs), np.random.default_rng(0)
    network.first[:] = rng.normal(size=network.first.shape)
    network.first[:-1] *= np.sqrt(2 / inputs)
    network.second[:-1] = rng.normal(size=(WIDTH, WIDTH)) / np.sqrt(WIDTH)
    return flat


@rule
def activation(value: Array) -> tuple[Array, Array]:
    """A smooth ramp, and its slope."""
    root = np.sqrt(np.float32(1) + value * value)
    ramp = (value + root) * np.float32(0.5)
    return ramp, ramp / root


@rule
def spread_of(output: Array) -> Array:
    return np.exp(np.minimum(output, np.float32(MOST_LOG_SPREAD))) + np.float32(LEAST_SPREAD)


class Pass:
    """The network's values on a batch of inputs, each with the batch's axis last."""

    def __init__(self, net: Network, size: int) -> None:
        self.net = net
        #: The inputs of the second and last layers. Each ends in ones, for the biases.
        self.hidden, self.top = (np.ones((len(each), size), np.float32) for each in net[1:])
        self.x = self.top[WIDTH:]
        self.slopes = [*np.zeros((2, WIDTH, size), np.float32)]
        self.output = np.zeros((net.last.shape[1], size), np.float32)
        self._layers = [
            (net.first.T, self.x, self.hidden[:WIDTH], self.slopes[0]),
            (net.second.T, self.hidden, self.top[:WIDTH], self.slopes[1]),
        ]

    def forward(self) -> None:
        """From `x` to `output`."""
        for matrix, inputs, units, slopes in self._layers:
            jit(activate)(matrix.dot(inputs, units), slopes)
        self.net.last.T.dot(self.top, self.output)


@rule
def activate(units: Array, slopes: Array) -> None:
    for unit in range(len(units)):
        for row in range(units.shape[1]):
            units[unit, row], slopes[unit, row] = activation(units[unit, row])


@contextmanager
def one_thread() -> Iterator[None]:
    """On such small matrices more threads only spin, and their number would change the rounding."""
    with _setting_threads, _thread_pools().limit(limits=1, user_api="blas"):
        yield


@one_thread()
def predict(net: Network, x: Array) -> tuple[Array, Array]:
    """Each row's means and spreads."""
    values = Pass(net, len(x))
    values.x[:-1] = x.T
    values.forward()
    means, raw_spreads = np.hsplit(values.output.T, 2)
    return means, spread_of(raw_spreads)
