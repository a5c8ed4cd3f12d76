"""One step of the test: predict it, see how familiar it is, and add its errors to the sums."""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, Scratch, rule
from switchmaze_detectors.continuous.network import WIDTH, Network, activation, spread_of

#: A step counts by the share of its nearest stored steps that are old, to this power.
NEIGHBOURS, FAMILIAR_POWER = 16, 8
#: The network's mean error at this many of the old ones is its own bias, and is taken off.
WITNESSES = 8
#: No input lies further out than this, in standard deviations.
FURTHEST = 10.0
HUGE = 1e6  # for outputs, so that single precision can square their errors
#: An error's usual size is a mean over this many steps, plus a floor, in the network's spreads.
SIZE_STEPS, LEAST_SIZE = 500, 0.6
#: Errors are clipped at this many usual sizes.
CLIP = 3.0
#: How fast, and how far, the filter that makes errors independent follows their correlation.
FILTER_RATE, MOST_CARRY = 0.02, 0.9
#: Inputs are clipped at this many standard deviations, and also taken less their recent mean.
INPUT_CLIP, RECENT_STEPS = 0.7, 25
#: A sum's memory, and that of its usual square.
SUM_STEPS, USUAL_STEPS = 250, 8192
#: The floor under a sum's usual square, and under the errors' recent square.
LEAST_SQUARE = 0.5


@rule
class Trail(NamedTuple):
    """What is kept for each copy of the env, and its step."""

    x: Scratch  # the observation and action
    y: Scratch  # the observation's change, and the reward
    recent: PerLane
    carried: PerLane  # by output: what the filter keeps of earlier errors
    last: PerLane
    blame: PerLane  # the sums, over this copy's steps alone

    @classmethod
    def allocate(cls, inputs: int, outputs: int) -> "Trail":
        x, y, recent, carried, last = (
            np.zeros(n) for n in (inputs, outputs, inputs, outputs, outputs)
        )
        return cls(x, y, recent, carried, last, np.zeros((outputs, 2 * inputs + 2), np.float32))


@rule
class Residuals(NamedTuple):
    """It has one lane, so its arrays have no axis for lanes."""

    observed: int  # the inputs before the action's
    familiar_power: int
    most_carry: float
    witnesses: int
    damps: bool
    outliers: bool
    network: Network
    stored: PerLane  # [step, inputs then outputs], as a ring
    scaled: PerLane  # [input, step]
    centre: PerLane  # by input, then output
    scale: PerLane  # 0 for an input that has been constant
    counts: PerLane  # steps stored, steps tested, and how many steps ago a stored one is old
    size: PerLane  # by output
    carry: PerLane
    burst: PerLane  # the weighted errors' recent square
    excess: PerLane  # the usual logarithm of how far an error passes the clip
    sums: PerLane  # [output, feature]
    squares: PerLane
    strongest: PerLane  # the highest sum over its usual level, and its flat index
    features: Scratch  # the last is for outliers
    layers: Scratch
    errors: Scratch  # [0] of the latest prediction, and [1] the bias
    known: Scratch  # by stored step: whether the present network's errors on it are in the next
    known_errors: Scratch
    distances: Scratch
    nearest: Scratch  # [0] distances and [1] ages

    def store(self, trail: Trail) -> None:
        slot, inputs = self.counts[0] % USUAL_STEPS, len(trail.x)
        for at in range(inputs):
            self.stored[slot, at] = trail.x[at]
            self.scaled[at, slot] = self.standard(trail.x[at], at, FURTHEST)
        for at in range(len(trail.y)):
            self.stored[slot, inputs + at] = trail.y[at]
        self.known[slot] = False
        self.counts[0] += 1

    def standard(self, value: float, column: int, most: float) -> float:
        return clipped((value - self.centre[column]) * self.scale[column], most)

    def test(self, trail: Trail) -> None:
        inputs, features, point = len(trail.x), self.features, self.layers[1, WIDTH:]
        for at in range(inputs):
            value = point[at] = self.standard(trail.x[at], at, FURTHEST)
            trail.recent[at] += (value - trail.recent[at]) / RECENT_STEPS
            features[1 + at] = clipped((value - trail.recent[at]) / INPUT_CLIP, 1.0)
            features[1 + inputs + at] = clipped(value / INPUT_CLIP, 1.0)
        features[0] = 1.0
        weight = self.familiarity(trail, point[:inputs])
        self.find_bias(trail)
        self.predict(trail.x, trail.y, self.errors[0])
        self.counts[1] += 1
        self.strongest[0] = 0.0
        for at in range(len(trail.y)):
            error = self.whitened(trail, at, self.errors[0, at] - self.errors[1, at])
            excess = min(math.log(abs(error) / CLIP), CLIP) if abs(error) > CLIP else 0.0
            excess -= self.excess[at]
            self.excess[at] += weight * excess / min(self.counts[1] / 4 + 1, USUAL_STEPS)
            error = clipped(error, CLIP)
            features[-1] = CLIP / 2 * excess / error if abs(error) > 1e-9 else 0.0
            # One stumble gives a burst of errors, whereas a change goes on.
            self.burst[at] += ((weight * error) ** 2 - self.burst[at]) / RECENT_STEPS
            usual = LEAST_SQUARE + (self.burst[at] if self.damps else LEAST_SQUARE)
            self.add(trail, at, np.float32(weight * error * math.sqrt(2 / SUM_STEPS / usual)))
        self.store(trail)

    def predict(self, x: Array, y: Array, errors: Array) -> None:
        """Leave the network's errors on a step, in its spreads, in `errors`."""
        inputs, outputs = len(x), len(y)
        hidden, top = self.layers[0, :WIDTH], self.layers[1, : WIDTH + inputs]
        output = self.layers[2, : 2 * outputs]
        for at in range(inputs):
            top[WIDTH + at] = self.standard(x[at], at, FURTHEST)
        affine(top[WIDTH:], self.network.first, hidden)
        for unit in range(WIDTH):
            hidden[unit] = activation(hidden[unit])[0]
        affine(hidden, self.network.second, top[:WIDTH])
        for unit in range(WIDTH):
            top[unit] = activation(top[unit])[0]
        affine(top, self.network.last, output)
        for at in range(outputs):
            error = self.standard(y[at], inputs + at, HUGE) - output[at]
            errors[at] = error / spread_of(output[outputs + at])

    def find_bias(self, trail: Trail) -> None:
        """Leave in `errors[1]` the mean error on the nearest old steps."""
        bias, heard, inputs = self.errors[1], 0, len(trail.x)
        bias[:] = 0
        for age in self.nearest[1]:
            if age > self.counts[2] and heard < self.witnesses:
                slot = (self.counts[0] - int(age)) % USUAL_STEPS
                step, errors = self.stored[slot], self.known_errors[slot]
                if not self.known[slot]:
                    self.known[slot] = True
                    self.predict(step[:inputs], step[inputs:], errors)
                heard += 1
                for at in range(len(bias)):
                    bias[at] += (clipped(errors[at], CLIP) - bias[at]) / heard

    def familiarity(self, trail: Trail, point: Array) -> float:
        """Near 0 where the agent is new or lingers, since one error of the model would repeat."""
        count = self.counts[0]
        distances = self.distances[: min(count, len(self.stored))]
        distances[:] = 0
        for at in range(len(point)):
            if self.scale[at]:
                column, own = self.scaled[at], point[at]
                for slot in range(len(distances)):
                    distances[slot] += (column[slot] - own) * (column[slot] - own)
            elif at >= self.observed and trail.x[at] != self.centre[at]:
                return 0.0  # an action that the network has never seen
        near, ages = self.nearest[0], self.nearest[1]
        near[:], ages[:] = np.inf, 0
        furthest = near[-1]
        for slot in range(len(distances) - 1, -1, -1):
            if distances[slot] < furthest:
                place = NEIGHBOURS - 1
                while place and near[place - 1] > distances[slot]:
                    near[place], ages[place] = near[place - 1], ages[place - 1]
                    place -= 1
                near[place], ages[place] = (
                    distances[slot],
                    (count - 1 - slot) % USUAL_STEPS + 1,
                )
                furthest = near[-1]
        old = 0
        for place in range(NEIGHBOURS):
            old += ages[place] > self.counts[2]
        return (old / NEIGHBOURS) ** self.familiar_power

    def whitened(self, trail: Trail, at: int, error: float) -> float:
        """Sensor noise cancels between steps and a model's bias repeats; the filter undoes both."""
        error += self.carry[at] * trail.carried[at]
        size = self.size[at] + LEAST_SIZE
        self.size[at] += (min(abs(error), CLIP * size) - self.size[at]) / min(
            self.counts[1] / 4 + 1, SIZE_STEPS
        )
        trail.carried[at] = error if abs(error) < CLIP * size else 0.0
        share = clipped(error / size / CLIP, 1.0)
        carry = self.carry[at] - FILTER_RATE * share * trail.last[at]
        self.carry[at], trail.last[at] = clipped(carry, self.most_carry), share
        return error / size

    def add(self, trail: Trail, at: int, error: np.float32) -> None:
        sums, squares, blame, features = (
            self.sums[at],
            self.squares[at],
            trail.blame[at],
            self.features,
        )
        keep = np.float32(1 - 1 / SUM_STEPS)
        fading = np.float32(1 / min(self.counts[1] + 2 * SUM_STEPS, USUAL_STEPS))
        ratios = self.distances[: len(sums)]
        for feature in range(len(sums)):
            sums[feature] = keep * sums[feature] + features[feature] * error
            blame[feature] = keep * blame[feature] + features[feature] * error
            square, usual = (
                sums[feature] * sums[feature],
                squares[feature] + np.float32(LEAST_SQUARE),
            )
            squares[feature] += fading * (square - squares[feature])
            ratios[feature] = square / usual
        ratios[-1] *= self.outliers and sums[-1] > 0  # fewer only mean a better model
        for feature in range(len(sums)):
            if ratios[feature] > self.strongest[0]:
                self.strongest[0], self.strongest[1] = ratios[feature], at * len(sums) + feature


@rule
def clipped(value: float, most: float) -> float:
    return min(max(value, -most), most)


@rule
def affine(inputs: Array, matrix: Array, into: Array) -> None:
    for column in range(len(into)):
        into[column] = matrix[len(inputs), column]
    whole = len(inputs) // 4 * 4
    for row in range(0, whole, 4):  # four at once, since storing the sums is the slowest part
        a, b, c, d = inputs[row], inputs[row + 1], inputs[row + 2], inputs[row + 3]
        w, x, y, z = matrix[row], matrix[row + 1], matrix[row + 2], matrix[row + 3]
        for at in range(len(into)):
            into[at] += (a * w[at] + b * x[at]) + (c * y[at] + d * z[at])
    for row in range(whole, len(inputs)):
        weights, value = matrix[row], inputs[row]
        for column in range(len(into)):
            into[column] += value * weights[column]
