"""A small network that predicts each output's mean and spread, trained in NumPy."""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule

#: Units in each of its two layers.
WIDTH = 48
#: A training is this many of Adam's steps, on batches of this size, at this rate.
TRAINING_STEPS, BATCH, LEARNING_RATE = 400, 128, 4e-3
#: No spread is below this share of the output's own.
LEAST_SPREAD = 0.002
_MOST_LOG_SPREAD = 4.0
#: The mean of z² / sqrt(1 + z²) for a standard normal z, at which a spread is right.
_BALANCE = 0.6
_MOST_PULL = 5.0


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
    return np.exp(np.minimum(output, np.float32(_MOST_LOG_SPREAD))) + np.float32(LEAST_SPREAD)


def train(flat: Array, x: Array, y: Array, seed: int) -> None:
    """Go on from the weights in `flat`. The loss is robust, since contacts and wraps are jumps."""
    inputs, outputs = x.shape[1], y.shape[1]
    gradient, mean, square = np.zeros((3, len(flat)), np.float32)
    net, slopes = (Network.around(each, inputs, outputs) for each in (flat, gradient))
    hidden, top = (
        np.ones((BATCH, WIDTH + 1), np.float32),
        np.ones((BATCH, len(net.last)), np.float32),
    )
    batch, pull = top[:, WIDTH:], np.empty((BATCH, 2 * outputs), np.float32)
    batches = np.random.default_rng(seed).integers(len(x), size=(TRAINING_STEPS, BATCH))
    for step, rows in enumerate(batches, 1):
        batch[:, :-1] = x[rows]
        hidden[:, :-1], first_slope = activation(batch @ net.first)
        top[:, :WIDTH], second_slope = activation(hidden @ net.second)
        output = top @ net.last
        spread = spread_of(output[:, outputs:])
        z = (y[rows] - output[:, :outputs]) / spread
        sign = z / np.sqrt(1 + z * z)
        pull[:, :outputs] = -sign / np.sqrt(spread)
        pull[:, outputs:] = (_BALANCE - np.minimum(sign * z, _MOST_PULL)) * (
            1 - LEAST_SPREAD / spread
        )
        second = pull @ net.last[:WIDTH].T * second_slope
        first = second @ net.second[:-1].T * first_slope
        for left, right, into in zip(
            (batch, hidden, top), (first, second, pull), slopes, strict=True
        ):
            np.matmul(left.T, right, out=into)
        mean += 0.1 * (gradient - mean)
        square += max(0.01, 1 / step) * (gradient * gradient - square)
        share = step / TRAINING_STEPS  # the rate rises, holds, and falls to nothing
        flat -= LEARNING_RATE * min(20 * share, 1, 2 - 2 * share) * mean / (np.sqrt(square) + 1e-8)
