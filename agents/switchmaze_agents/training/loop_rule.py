"""The compiled training loop: `train`'s loop, over a block of lanes."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.engine.building import EVENTS_PER_STEP
from gym_switchmaze.engine.events import ALARM, EPISODE
from gym_switchmaze.engine.world import World
from gym_switchmaze.rules import Array, PerLane, rule
from gym_switchmaze.runtime.compiler import call_address
from gym_switchmaze.runtime.linking import Link
from gym_switchmaze.runtime.steps import Steps

# The rows of `Loop.calls`. Detectors follow.
ACT, LEARN, FORGET, WATCH, REPLACE, FIRST_DETECTOR = range(6)
_LOG_EVENTS = 2048
# Returning to Python this often keeps Ctrl-C responsive, however slow the agent.
_PAUSE_SECONDS = 0.05


@rule
class Loop(NamedTuple):
    calls: Array  # [call] = the addresses of a part's rule, state and steps; 0 for no reaction
    checked: Array  # [call]: whether it is a user's rule, whose outputs are not taken on trust
    calling: Array  # [0]: the latest call, to blame for an exception
    any_switched: Array  # [0]: whether `steps.switched` needs clearing
    episode_limit: int
    step_limit: int  # of an episode
    log_limit: int  # a lane with more events might overflow its log in the next round
    rounds: Array  # [0]: the most steps that `run` may take
    episode_return: PerLane
    change_age: Array  # by lane: the oldest change that any detector has just reported
    finished: PerLane

    @classmethod
    def allocate(cls, links: list[Any], lanes: int, episode_limit: int, step_limit: int) -> "Loop":
        """It holds only the addresses of the `links`, so they must outlive it."""
        return cls(
            calls=np.array([link.addresses() if link else (0, 0, 0) for link in links]),
            checked=np.array([bool(link and link.checked) for link in links]),
            calling=np.zeros(1, np.int64),
            any_switched=np.zeros(1, bool),
            episode_limit=episode_limit,
            step_limit=step_limit,
            log_limit=_LOG_EVENTS,
            rounds=np.zeros(1, np.int64),
            episode_return=np.zeros(lanes),
            change_age=np.zeros(lanes, np.int64),
            finished=np.zeros(lanes, bool),
        )

    def begin(self, world: World, steps: Steps) -> None:
        """Start a run in each active lane that is marked as finished."""
        for lane in range(steps.active[0]):
            if self.finished[lane]:
                self.finished[lane] = False
                world.rewind(lane)
                self.start_episode(world, steps, lane)

    def run(self, world: World, steps: Steps) -> None:
        """Step every lane until one finishes or needs its log emptied, or `rounds` run out."""
        for _ in range(self.rounds[0]):
            self.call(ACT)
            if self.checked[ACT] and self.has_stray_action(steps):
                return
            if world.is_calm(steps.active[0]):
                pause = self.step_world(world, steps, True)
            else:
                pause = self.step_world(world, steps, False)
            self.call(LEARN)
            pause |= self.detect(world, steps)
            if self.any_switched[0]:
                steps.switched[:] = self.any_switched[0] = False
            pause |= self.finish_round(world, steps)
            if pause:
                return

    def finish_round(self, world: World, steps: Steps) -> bool:
        if self.calls[WATCH, 0]:
            self.react(steps)
        for lane in range(steps.active[0]):
            steps.obs[lane] = steps.next_obs[lane]
            self.episode_return[lane] += steps.reward[lane]
        pause = False
        for index in range(steps.ended_count[0]):
            pause |= self.end_episode(world, steps, steps.ended[index])
        return pause

    def call(self, row: int) -> None:
        self.calling[0] = row
        call_address(self.calls[row, 0], self.calls[row, 1], self.calls[row, 2])

    def has_stray_action(self, steps: Steps) -> bool:
        stray_bits = 0
        for lane in range(steps.active[0]):
            stray_bits |= steps.action[lane] >> 2
        return stray_bits != 0

    def step_world(self, world: World, steps: Steps, calm: bool) -> bool:
        ended = 0
        pause = False
        for lane in range(steps.active[0]):
            symbol, reward, at_goal, switched = world.step(lane, steps.action[lane], calm)
            truncated = world.steps[lane] - world.episode_start[lane] >= self.step_limit
            steps.next_obs[lane] = symbol
            steps.reward[lane] = reward
            steps.terminated[lane] = at_goal
            steps.truncated[lane] = truncated
            steps.ended[ended] = lane  # without a branch, which would often be mispredicted
            ended += at_goal | truncated
            if switched:
                steps.switched[lane] = self.any_switched[0] = True
                pause |= world.log.used[lane] > self.log_limit
        steps.ended_count[0] = ended
        return pause

    def detect(self, world: World, steps: Steps) -> bool:
        pause = False
        for row in range(FIRST_DETECTOR, len(self.calls)):
            self.call(row)
            if steps.alarm_count[0] or self.checked[row]:
                steps.alarm_count[0] = 0
                for lane in range(steps.active[0]):
                    age = steps.alarm[lane]
                    if age:
                        steps.alarm[lane] = 0
                        self.change_age[lane] = max(self.change_age[lane], age)
                        world.log.add(lane, ALARM, world.steps[lane], row - FIRST_DETECTOR, age)
                        pause |= world.log.used[lane] > self.log_limit
        return pause

    def react(self, steps: Steps) -> None:
        alarms = 0
        for lane in range(steps.active[0]):
            steps.alarm[lane] = self.change_age[lane]
            alarms += self.change_age[lane] > 0
        steps.alarm_count[0] = alarms
        self.call(WATCH)
        for lane in range(steps.active[0] if self.checked[WATCH] else 0):
            steps.rewrite_count[0] |= steps.rewrite[lane]
        if steps.rewrite_count[0]:
            self.call(REPLACE)
            self.call(FORGET)
        if alarms or steps.rewrite_count[0]:
            steps.alarm_count[0] = steps.rewrite_count[0] = 0
            for lane in range(steps.active[0]):
                steps.alarm[lane] = self.change_age[lane] = 0
                steps.rewrite[lane] = False

    def end_episode(self, world: World, steps: Steps, lane: int) -> bool:
        terminated = 1 if steps.terminated[lane] else 0
        world.log.add(lane, EPISODE, world.steps[lane], terminated, self.episode_return[lane])
        if world.episodes[lane] + 1 == self.episode_limit:
            self.finished[lane] = True
            return True
        self.start_episode(world, steps, lane)
        return world.log.used[lane] > self.log_limit

    def start_episode(self, world: World, steps: Steps, lane: int) -> None:
        steps.obs[lane], switched = world.reset(lane)
        if switched:
            steps.switched[lane] = self.any_switched[0] = True
        self.episode_return[lane] = 0.0


def link_parts(parts: Sequence[Any], states: Sequence[Any], steps: Sequence[Steps]) -> list[Any]:
    """A link or None for each row. The parts are an agent, detectors, and a reaction or None."""

    def links(index: int, *names: str) -> list[Link | None]:
        part = parts[index]
        return [part and Link(part, name, states[index], steps[index]) for name in names]

    detectors = [link for index in range(1, len(parts) - 1) for link in links(index, "update")]
    return links(0, "act", "learn", "forget") + links(-1, "watch", "replace") + detectors


def log_capacity(detector_count: int) -> int:
    return _LOG_EVENTS + 2 * (EVENTS_PER_STEP + 1 + detector_count)


def paced(rounds: int, taken: int, began: float) -> int:
    """The next limit on rounds. Under the last, it has `taken` that many since the time `began`."""
    pace = taken / max(time.perf_counter() - began, 1e-6)
    return min(1 + int(pace * _PAUSE_SECONDS), 4 * rounds)
