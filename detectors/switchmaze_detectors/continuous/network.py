"""A small network that predicts each output's mean and spread, trained in NumPy."""

from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule

#: Units in each of its two layers.
WIDTH = 48
#: A training has this many steps for each output, counting at least and at most that many.
STEPS_PER_OUTPUT, OUTPUTS_COUNTED = 16, (6, 24)
#: Its rate is this times the root of that count: few outputs leave capacity to fit mere noise.
LEARNING_RATE, BATCH = 3e-3, 128
#: No spread is below this share of the output's own.
LEAST_SPREAD = 0.002
_MOST_LOG_SPREAD = 4.0
#: The mean of z² / sqrt(1 + z²) for a standard normal z, at which a spread is right.
_BALANCE = 0.6
_MOST_PULL = 5.0
#: Adam's steps shrink along axes whose squared slope is below this share of the mean.
_DAMPING = 0.01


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
    """Go on from the weights in `flat`, by Adam in the principal axes of each layer's inputs.

    The inputs lie close to a few directions, in which plain Adam would spend most of its steps.
    """
    sizes, rng = (x.shape[1], y.shape[1]), np.random.default_rng(seed)
    counted = int(np.clip(y.shape[1], *OUTPUTS_COUNTED))
    turned, move, mean, square = np.zeros((4, len(flat)), np.float32)
    net, slopes, moves = (Network.around(each, *sizes) for each in (flat, turned, move))
    x = _with_ones(x)
    batches = rng.integers(len(x), size=(STEPS_PER_OUTPUT * counted, BATCH))
    sample = batches[:4].ravel()
    axes = [np.linalg.eigh(left.T @ left)[1] for left, _ in _factors(net, x[sample], y[sample])]
    for step, rows in enumerate(batches, 1):
        factors = _factors(net, x[rows], y[rows])
        for (left, right), own, slope in zip(factors, axes, slopes, strict=True):
            np.matmul((left @ own).T, right, out=slope)
        mean += 0.1 * (turned - mean)
        square += max(0.01, 1 / step) * (turned * turned - square)
        share = step / len(batches)  # the rate rises, holds, and falls to nothing
        rate = LEARNING_RATE * counted**0.5 * min(10 * share, 1, 2 - 2 * share)
        np.divide(rate * mean, np.sqrt(square + _DAMPING * square.mean()) + 1e-8, out=turned)
        for own, slope, layer in zip(axes, slopes, moves, strict=True):
            np.matmul(own, slope, out=layer)
        flat -= move


def predict(net: Network, x: Array) -> tuple[Array, Array]:
    """Each row's means and spreads."""
    means, raw_spreads = np.hsplit(_forward(net, _with_ones(x))[-1], 2)
    return means, spread_of(raw_spreads)


def _with_ones(x: Array) -> Array:
    return np.column_stack([x, np.ones(len(x), np.float32)])


def _forward(net: Network, x: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Each hidden layer's values and slopes, and then the output."""
    hidden, first_slope = activation(x @ net.first)
    hidden = np.concatenate([hidden, x[:, -1:]], axis=1)
    top, second_slope = activation(hidden @ net.second)
    top = np.concatenate([top, x], axis=1)
    return hidden, first_slope, top, second_slope, top @ net.last


def _factors(net: Network, x: Array, y: Array) -> list[tuple[Array, Array]]:
    """Each layer's inputs, and the loss's slopes at its outputs. `x` ends in a column of ones.

    The loss is robust, since contacts and wrapping angles are jumps.
    """
    outputs = y.shape[1]
    hidden, first_slope, top, second_slope, output = _forward(net, x)
    spread = spread_of(output[:, outputs:])
    z = (y - output[:, :outputs]) / spread
    sign = z / np.sqrt(1 + z * z)
    widening = (_BALANCE - np.minimum(sign * z, _MOST_PULL)) * (1 - LEAST_SPREAD / spread)
    widening[output[:, outputs:] > _MOST_LOG_SPREAD] = _BALANCE  # or the weights grow without end
    precision = 1 / spread  # on one scale for all outputs, or the easiest would drown the rest
    pull = np.concatenate(
        [-sign * precision * (_MOST_PULL / precision.mean(axis=0)), widening], axis=1
    )
    second = pull @ net.last[:WIDTH].T * second_slope
    return [(x, second @ net.second[:-1].T * first_slope), (hidden, second), (top, pull)]
