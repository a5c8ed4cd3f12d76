"""Recognises a continuous world that has been met before, by a network of `auto`'s for each."""

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.rng import scramble
from switchmaze_detectors.continuous import network
from switchmaze_detectors.continuous.dynamics import Shape
from switchmaze_detectors.continuous.network import Network
from switchmaze_detectors.continuous.residuals import HUGE
from switchmaze_detectors.continuous.training import train

#: A network learns from this many steps, drawn evenly from the latest stay in its world,
SAMPLE = 4096
#: if there are at least this many,
LEAST_SAMPLE = 128
#: in this many of `auto`'s trainings.
TRAININGS = 3
#: A world fits if the median error of each output is within this many of its network's spreads.
MOST_ERROR = 2.0
#: Another world that fits must do so this many nats a step better than the current one.
MARGIN = 0.5


def shape_of(transition: Transition) -> Shape:
    try:
        return Shape.of(transition)
    except ValueError as error:
        raise ValueError(f"recall tells worlds apart as auto does, and {error}") from None


class Networks:
    def __init__(self, shape: Shape, capacity: int) -> None:
        self.shape, self.inputs, self.outputs = shape, sum(shape), shape.observed + 1
        self.weights = np.tile(network.first_weights(self.inputs, self.outputs), (capacity, 1))
        #: By world and column. Scales of zero mark a world that has no network yet.
        self.centres, self.scales = np.zeros((2, capacity, self.inputs + self.outputs))
        self.sample = np.zeros((SAMPLE, self.inputs + self.outputs))
        self.times = np.zeros(SAMPLE, np.int64)
        self.count = np.zeros(1, np.int64)

    def store(self, transition: Transition) -> None:
        row = np.empty(self.inputs + self.outputs)
        self.shape.load(transition, row[: self.inputs], row[self.inputs :], "recall")
        count = self.count.item()
        slot = count if count < SAMPLE else scramble(count) % (count + 1)  # Vitter's reservoir
        if slot < SAMPLE:
            self.sample[slot], self.times[slot] = row, count
        self.count[0] += 1

    def learn(self, world: int, change_age: int) -> None:
        """Train a world's network on the steps from before the change, and start a new sample."""
        count = self.count.item()
        rows = self.sample[:count][self.times[:count] <= count - change_age]
        self.count[0] = 0
        if len(rows) < LEAST_SAMPLE:
            return
        if not self.scales[world].any():
            self.centres[world] = rows.mean(axis=0)
            # A column that has been constant is left in its own units.
            self.scales[world] = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1)
        x, y = self._scaled(world, rows)
        for training in range(TRAININGS):
            train(self.weights[world], x, y, count + training)

    def forget(self, world: int) -> None:
        self.weights[world] = network.first_weights(self.inputs, self.outputs)
        self.scales[world] = 0

    def recognise(self, current: int) -> int | None:
        """The world that the sample comes from, or None if it is new."""
        losses = {}
        for world in np.flatnonzero(self.scales.any(axis=1)).tolist():
            errors, spreads = self._errors(world, self.sample[: self.count.item()])
            if np.median(errors, axis=0).max() <= MOST_ERROR:
                nats = np.log(spreads * self.scales[world, self.inputs :]) + np.hypot(1, errors)
                losses[world] = np.median(nats.sum(axis=1)) - MARGIN * (world == current)
        return min(losses, key=losses.__getitem__, default=None)

    def _scaled(self, world: int, rows: Array) -> tuple[Array, Array]:
        scaled = np.clip((rows - self.centres[world]) / self.scales[world], -HUGE, HUGE)
        x, y = np.hsplit(scaled.astype(np.float32), [self.inputs])
        return x, y

    def _errors(self, world: int, rows: Array) -> tuple[Array, Array]:
        """The size of each output's error, in the network's spreads; and those."""
        net = Network.around(self.weights[world], self.inputs, self.outputs)
        x, y = self._scaled(world, rows)
        means, spreads = network.predict(net, x)
        return np.abs(y - means) / spreads, spreads
