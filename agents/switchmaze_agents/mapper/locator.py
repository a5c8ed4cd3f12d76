"""Where the agent is: a Bayes filter over a few guesses, while the map is still being made.

Each guess is a cell with its likeliest trail of the last few steps. Those steps' views are
*pending*: a guess is judged on the map plus the pending views as its own trail places them. A view
joins the map only later, where the best guess then puts it, so one slip seldom smears the map.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from gym_switchmaze.rules import Array, PerLane, Scratch, rule
from switchmaze_agents.mapper.chart import NAT, Chart
from switchmaze_agents.mapper.noise import STAYED, Noise

GUESSES = 12
#: Views stay pending for at most this many steps, and for the fewest when all guesses agree.
MOST_PENDING, FEWEST_PENDING = 12, 2
#: A guess this much less likely than the best is dropped.
NEGLIGIBLE = 1e-4
#: The maze may have changed, so the map counts for at most this much evidence a cell.
TRUST = 28
#: Evidence beyond this makes no difference.
CERTAIN = 12 * NAT
#: The chance of either sight in a cell never seen. At 1/2, a walk down a new corridor would look
#: less likely than slipping on the spot.
UNSEEN = 0.7
#: The chance that an episode ends away from the known goal, or fails to end on it.
GOAL_MOVED = 0.02
#: The chances a step of entering, and of leaving, a region where the map is out of date.
STALE_BEGINS = 0.001
STALE_ENDS = 0.05


@rule
class Successors(NamedTuple):
    """Working space for one step of the filter: the cells that the guesses may have led to."""

    keys: Scratch  # twice the cell, plus 1 if the map is stale there
    chances: Scratch  # summed over the guesses that lead here
    parents: Scratch  # the guess that contributes most
    shares: Scratch  # its contribution

    def include(self, count: int, key: int, chance: float, parent: int) -> int:
        """Add to the first `count` successors, and return how many there now are."""
        index = 0
        while index < count and self.keys[index] != key:
            index += 1
        if index == count:
            self.keys[index] = key
            self.chances[index] = self.shares[index] = 0.0
        self.chances[index] += chance
        if chance > self.shares[index]:
            self.shares[index] = chance
            self.parents[index] = parent
        return max(count, index + 1)

    def likeliest(self, count: int) -> int:
        best = 0
        for index in range(1, count):
            if self.chances[index] > self.chances[best]:
                best = index
        return best


@rule
class Locator(NamedTuple):
    wall_chances: Array  # by evidence + CERTAIN
    successors: Successors
    old_trails: Scratch
    noise: Noise
    guesses: PerLane  # how many; the best comes first
    chances: PerLane  # [guess], relative to the best
    stale: PerLane  # [guess]: 1 if it takes the map to be out of date here, and ignores it
    pending: PerLane  # how many views; 0 between episodes
    trails: PerLane  # [guess, age]: the cell that many steps ago
    views: PerLane  # [age]
    actions: PerLane  # [age]: the one that led to that view

    @classmethod
    def allocate(cls, lanes: int) -> Self:
        ages, outcomes = MOST_PENDING + 1, GUESSES * 2 * (STAYED + 1)
        return cls(
            wall_chances=expit(np.arange(-CERTAIN, CERTAIN + 1) / NAT),
            successors=Successors(*(np.zeros(outcomes, kind) for kind in (np.int64, float) * 2)),
            old_trails=np.zeros((GUESSES, ages), np.int64),
            noise=Noise.allocate(lanes),
            guesses=np.zeros(lanes, np.int64),
            chances=np.zeros((lanes, GUESSES)),
            stale=np.zeros((lanes, GUESSES), np.int64),
            pending=np.zeros(lanes, np.int64),
            trails=np.zeros((lanes, GUESSES, ages), np.int64),
            views=np.zeros((lanes, ages), np.int64),
            actions=np.zeros((lanes, ages), np.int64),
        )

    def position(self, lane: int) -> int:
        return self.trails[lane, 0, 0]

    def is_sure(self, lane: int) -> bool:
        for guess in range(1, self.guesses[lane]):
            if self.trails[lane, guess, 0] != self.position(lane):
                return False
        return True

    def continues(self, lane: int, view: int) -> bool:
        """Whether `view` is the one that the running episode last gave."""
        return self.pending[lane] > 0 and self.views[lane, 0] == view

    def start_on(self, lane: int, cell: int, view: int) -> None:
        self.guesses[lane] = self.pending[lane] = 1
        self.chances[lane, 0] = 1.0
        self.stale[lane, 0] = 0
        self.trails[lane, 0, 0] = cell
        self.views[lane, 0] = view

    def lay_trail(self, chart: Chart, lane: int, guess: int, weight: int) -> None:
        """Put a guess's pending views on the chart's overlay. The opposite weight lifts them."""
        for age in range(self.pending[lane]):
            cell = self.trails[lane, guess, age]
            chart.lay_over(cell, self.views[lane, age], weight)

    def track(
        self, chart: Chart, lane: int, action: int, view: int, goal: int, terminated: bool
    ) -> None:
        """Update the guesses after a step."""
        outcome = self.noise.reckon(lane, self.views[lane, 0], action, view)
        if self.noise.wary[lane]:
            count = self.weigh_successors(chart, lane, action, view, goal, terminated)
        else:  # dead reckoning is exact, and a stale map could only mislead
            cell = self.position(lane)
            cell = cell if outcome == STAYED else chart.moved(cell, outcome)
            count = self.successors.include(0, 2 * cell, 1.0, 0)
        self.keep_likeliest(lane, count)
        for age in range(self.pending[lane], 0, -1):
            self.views[lane, age] = self.views[lane, age - 1]
            self.actions[lane, age] = self.actions[lane, age - 1]
        self.views[lane, 0] = view
        self.actions[lane, 0] = action
        self.pending[lane] += 1

    def weigh_successors(
        self, chart: Chart, lane: int, action: int, view: int, goal: int, terminated: bool
    ) -> int:
        """Fill `successors` with each way that the step may have gone, and return their count."""
        slip, flip = self.noise.slip_rate(lane), self.noise.flip_rate(lane)
        weight = self.noise.view_weight(lane)
        count, best = 0, 0.0
        for guess in range(self.guesses[lane]):
            self.lay_trail(chart, lane, guess, weight)
            origin, was_stale = self.trails[lane, guess, 0], self.stale[lane, guess]
            for switch in range(2):
                stale = was_stale ^ switch
                trust = 0 if stale else TRUST
                switching = STALE_ENDS if was_stale else STALE_BEGINS
                prior = self.chances[lane, guess] * (switching if switch else 1 - switching)
                blocked = 0.0
                # The intended move comes first, as it most often sets `best`.
                for turn in range(STAYED + 1 if prior > best * NEGLIGIBLE else 0):
                    cell, chance = origin, blocked
                    if turn < STAYED:
                        cell = chart.moved(origin, action ^ turn)
                        tried = prior * (slip / 4 + (1 - slip) * (turn == 0))
                        wall = self.wall_chances[CERTAIN + self.belief(chart, lane, cell, trust)]
                        blocked += tried * wall
                        chance = tried * (1 - wall)
                    if (cell == goal) != terminated:
                        chance *= GOAL_MOVED
                    if chance > best * NEGLIGIBLE:
                        chance *= self.likelihood(chart, lane, cell, trust, view, flip)
                        best = max(best, chance)
                        count = self.successors.include(count, 2 * cell + stale, chance, guess)
            self.lay_trail(chart, lane, guess, -weight)
        return count

    def belief(self, chart: Chart, lane: int, cell: int, trust: int) -> int:
        evidence = min(max(chart.evidence[lane, cell], -trust), trust) + chart.overlay[cell]
        return min(max(evidence, -CERTAIN), CERTAIN)

    def likelihood(
        self, chart: Chart, lane: int, cell: int, trust: int, view: int, flip: float
    ) -> float:
        """The chance of seeing `view` from `cell`."""
        product = 1.0
        for bit in range(8):
            evidence = self.belief(chart, lane, chart.viewed(cell, bit), trust)
            as_seen = self.wall_chances[CERTAIN + (evidence if view >> bit & 1 else -evidence)]
            product *= flip + as_seen * (1 - 2 * flip) if evidence else UNSEEN
        return product

    def keep_likeliest(self, lane: int, count: int) -> None:
        """Make the likeliest successors the new guesses."""
        successors = self.successors
        for guess in range(self.guesses[lane]):
            for age in range(self.pending[lane]):
                self.old_trails[guess, age] = self.trails[lane, guess, age]
        best = successors.chances[successors.likeliest(count)]
        for guess in range(min(count, GUESSES)):
            index = successors.likeliest(count)
            if successors.chances[index] < best * NEGLIGIBLE:
                break
            self.guesses[lane] = guess + 1
            self.chances[lane, guess] = successors.chances[index] / best
            successors.chances[index] = 0.0
            self.trails[lane, guess, 0] = successors.keys[index] >> 1
            self.stale[lane, guess] = successors.keys[index] & 1
            for age in range(self.pending[lane]):
                self.trails[lane, guess, age + 1] = self.old_trails[successors.parents[index], age]

    def settle(self, chart: Chart, lane: int, ended: bool) -> int:
        """Move old views to the map, or all if the episode `ended`. Counts the cells changed."""
        keep = 0 if ended else FEWEST_PENDING if self.is_sure(lane) else MOST_PENDING
        changed, weight = 0, self.noise.view_weight(lane)
        for age in range(self.pending[lane] - 1, keep - 1, -1):
            cell, view = self.trails[lane, 0, age], self.views[lane, age]
            changed += chart.record(lane, cell, view, weight)
            self.pending[lane] = age
            if age:
                outcome = 0
                while (
                    outcome < STAYED and chart.moved(cell, outcome) != self.trails[lane, 0, age - 1]
                ):
                    outcome += 1
                action, next_view = self.actions[lane, age - 1], self.views[lane, age - 1]
                self.noise.count_step(lane, view, action, outcome, next_view)
        return changed
