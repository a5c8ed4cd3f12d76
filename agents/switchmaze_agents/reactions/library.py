"""`recall`'s policies, one for each world, and what it does to the agent's."""

import math
from typing import NamedTuple

import numpy as np

from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime.rng import MASK, scramble, uniform
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.reactions.boost import Fading
from switchmaze_agents.reactions.shrink import shrink_weights

NOBODY = -1


@rule
class Library(NamedTuple):
    fading: Fading
    policies: PerLane  # [lane, world, weight]
    last_used: PerLane  # [lane, world]
    known: PerLane  # worlds in the library
    current: PerLane
    stream: PerLane
    # What `replace` is to do, in this order.
    to_shelve: PerLane
    to_fetch: PerLane
    to_cut: PerLane
    keep: PerLane
    noise: PerLane

    @classmethod
    def allocate(cls, lanes: int, capacity: int, weight_count: int) -> "Library":
        return cls(
            fading=Fading.allocate(lanes),
            policies=np.zeros((lanes, capacity, weight_count)),
            last_used=np.zeros((lanes, capacity), np.int64),
            known=np.full(lanes, 1),
            current=np.full(lanes, 0),
            stream=np.full(lanes, 0),
            to_shelve=np.full(lanes, NOBODY),
            to_fetch=np.full(lanes, NOBODY),
            to_cut=np.zeros(lanes, bool),
            keep=np.zeros(lanes),
            noise=np.zeros(lanes),
        )

    def shelve(self, steps: Steps, lane: int) -> None:
        """Keep the agent's policy as that of the current world."""
        self.to_shelve[lane] = self.current[lane]
        steps.ask_to_rewrite(lane)

    def fetch(self, steps: Steps, lane: int, world: int) -> None:
        """Move to a known world, and give the agent its policy."""
        self.current[lane] = self.to_fetch[lane] = world
        self.fading.end(steps, lane)
        steps.ask_to_rewrite(lane)

    def cut(self, steps: Steps, lane: int) -> None:
        """Cut the agent's policy back, and boost it."""
        self.to_cut[lane], self.fading.level[lane] = True, 1.0
        self.keep[lane], self.noise[lane] = self.fading.remedy[0].keep, 0.0
        steps.ask_to_rewrite(lane)

    def search(self, steps: Steps, lane: int) -> None:
        """Give the agent a policy drawn near the shelved one."""
        self.fetch(steps, lane, self.current[lane])
        self.cut(steps, lane)
        remedy = self.fading.remedy[0]
        self.keep[lane], self.noise[lane] = remedy.search_keep, remedy.search_noise

    def note_use(self, steps: Steps, lane: int) -> None:
        self.last_used[lane, self.current[lane]] = steps.time[lane]

    def enter_new_world(self, lane: int) -> None:
        """It takes an empty place, or else that of the world unused for longest."""
        last_used = self.last_used[lane]
        oldest = 0
        for world in range(len(last_used)):
            if last_used[world] < last_used[oldest]:
                oldest = world
        self.known[lane] = max(self.known[lane], oldest + 1)
        self.current[lane] = oldest

    def replace(self, steps: Steps, origin: Array) -> None:
        for lane in range(steps.active[0]):
            if not steps.rewrite[lane]:
                continue
            if self.to_shelve[lane] != NOBODY:
                for weight in range(len(origin)):
                    self.policies[lane, self.to_shelve[lane], weight] = steps.weights[weight, lane]
            if self.to_fetch[lane] != NOBODY:
                for weight in range(len(origin)):
                    steps.weights[weight, lane] = self.policies[lane, self.to_fetch[lane], weight]
            if self.to_cut[lane]:
                self.shrink_and_perturb(steps, lane, origin)
            steps.rewrite[lane] = self.to_cut[lane] or self.to_fetch[lane] != NOBODY
            self.to_shelve[lane] = self.to_fetch[lane] = NOBODY
            self.to_cut[lane] = False

    def shrink_and_perturb(self, steps: Steps, lane: int, origin: Array) -> None:
        largest = square = 0.0
        for weight in range(len(origin)):
            largest = max(largest, steps.weights[weight, lane])
            learned = steps.weights[weight, lane] - origin[weight]
            square += learned * learned / len(origin)
        shrink_weights(steps, lane, origin, self.keep[lane])
        # A reaction has no seed, so the time is what makes one run's noise differ from another's.
        self.stream[lane] = scramble(int(self.stream[lane] + steps.time[lane]) & MASK)
        hope = self.fading.remedy[0].hope * largest
        width = self.noise[lane] * math.sqrt(12 * square)  # of a uniform with that deviation
        for weight in range(len(origin)):
            noise = width * (uniform(self.stream, lane) - 0.5) if width else 0.0
            steps.weights[weight, lane] += hope + noise
