"""Trains the network, with products of matrices in NumPy and the rest compiled."""

import numpy as np

from gym_switchmaze.rules import Array, rule
from gym_switchmaze.runtime.compiler import jit
from switchmaze_detectors.continuous.network import (
    LEAST_SPREAD,
    MOST_LOG_SPREAD,
    WIDTH,
    Network,
    Pass,
    one_thread,
    spread_of,
)

#: A training has this many steps for each output, counting at least and at most that many.
STEPS_PER_OUTPUT, OUTPUTS_COUNTED = 16, (6, 24)
#: Its rate is this times the root of that count: few outputs leave capacity to fit mere noise.
LEARNING_RATE, BATCH = 3e-3, 128
#: The mean of z² / sqrt(1 + z²) for a standard normal z, at which a spread is right.
_BALANCE = 0.6
_MOST_PULL = 5.0
#: Adam's steps shrink along axes whose squared slope is below this share of the mean.
_DAMPING = 0.01


@one_thread()
def train(flat: Array, x: Array, y: Array, seed: int) -> None:
    """Go on from the weights in `flat`, by Adam in the principal axes of each layer's inputs.

    The inputs lie close to a few directions, in which plain Adam would spend most of its steps.
    """
    sizes, rng = (x.shape[1], y.shape[1]), np.random.default_rng(seed)
    counted = int(np.clip(y.shape[1], *OUTPUTS_COUNTED))
    batches = rng.integers(len(x), size=(STEPS_PER_OUTPUT * counted, BATCH))
    x, y = np.ascontiguousarray(x), np.ascontiguousarray(y)
    plain, turned, mean, square = np.zeros((4, len(flat)), np.float32)
    net, plains, turneds = (Network.around(each, *sizes) for each in (flat, plain, turned))
    sample, batch = Gradient(net, 4 * BATCH), Gradient(net, BATCH)
    sample.find(x, y, batches[:4].ravel())
    axes = [np.linalg.eigh(inputs @ inputs.T)[1] for inputs, _ in sample.factors]
    layers = [*zip(batch.factors, axes, plains, turneds, strict=True)]
    mean_square = 0.0
    for step, rows in enumerate(batches, 1):
        batch.find(x, y, rows)
        for (inputs, pulls), own, slope, turned_slope in layers:
            own.T.dot(inputs.dot(pulls.T, slope), turned_slope)
        share = step / len(batches)  # the rate rises, holds, and falls to nothing
        rate = LEARNING_RATE * counted**0.5 * min(10 * share, 1, 2 - 2 * share)
        fading = max(0.01, 1 / step)
        mean_square += fading * (float(turned.dot(turned)) / len(flat) - mean_square)
        jit(adam)(turned, mean, square, rate, fading, _DAMPING * mean_square)
        for _, own, move, turned_move in layers:
            own.dot(turned_move, move)
        flat -= plain


class Gradient(Pass):
    def __init__(self, net: Network, size: int) -> None:
        super().__init__(net, size)
        self._y = np.zeros((len(self.output) // 2, size), np.float32)
        self._pulls = first, second = [*np.zeros((2, WIDTH, size), np.float32)]
        #: Each layer's inputs, and the loss's slopes at its outputs.
        self.factors = (self.x, first), (self.hidden, second), (self.top, self.output)

    def find(self, x: Array, y: Array, rows: Array) -> None:
        """Fill in the `factors`, for these rows."""
        jit(gather)(x, rows, self.x)
        jit(gather)(y, rows, self._y)
        self.forward()
        jit(turn_into_pulls)(self.output, self._y)
        first, second = self._pulls
        self.net.last[:WIDTH].dot(self.output, second)
        second *= self.slopes[1]
        self.net.second[:WIDTH].dot(second, first)
        first *= self.slopes[0]


@rule
def gather(table: Array, rows: Array, into: Array) -> None:
    for at in range(len(rows)):
        row = table[rows[at]]
        for column in range(len(row)):
            into[column, at] = row[column]


@rule
def turn_into_pulls(output: Array, y: Array) -> None:
    """Replace the output by the loss's slopes at it, and use up `y`.

    The loss is robust, since contacts and wrapping angles are jumps.
    """
    one, balance = np.float32(1), np.float32(_BALANCE)
    for at in range(len(y)):
        means, widths, precisions = output[at], output[len(y) + at], y[at]
        total = np.float32(0)
        for row in range(len(means)):
            means[row] = y[at, row] - means[row]
            precisions[row] = one / spread_of(widths[row])
            total += precisions[row]
        # All outputs pull on one scale, or the easiest would drown the rest.
        scale = np.float32(_MOST_PULL * len(means)) / total
        for row in range(len(means)):
            z = means[row] * precisions[row]
            sign = z / np.sqrt(one + z * z)
            means[row] = -sign * precisions[row] * scale
            widening = balance - min(sign * z, np.float32(_MOST_PULL))
            widening *= one - np.float32(LEAST_SPREAD) * precisions[row]
            # Past the cap it is pulled back, or the weights would grow without end.
            widths[row] = balance if widths[row] > MOST_LOG_SPREAD else widening


@rule
def adam(
    slopes: Array, mean: Array, square: Array, rate: float, fading: float, floor: float
) -> None:
    """Replace the slopes by a step's moves."""
    for at in range(len(slopes)):
        mean[at] += np.float32(0.1) * (slopes[at] - mean[at])
        square[at] += np.float32(fading) * (slopes[at] * slopes[at] - square[at])
        usual = np.sqrt(square[at] + np.float32(floor)) + np.float32(1e-8)
        slopes[at] = np.float32(rate) * mean[at] / usual
