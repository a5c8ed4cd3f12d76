"""A block of lanes for the compiled loop: fills them with runs, and reads histories back out."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze import Layout, Settings
from gym_switchmaze.engine.building import build_world, seed_noise
from gym_switchmaze.engine.events import ALARM, EPISODE, SWITCH, drain, switches_in
from gym_switchmaze.maze.geometry import MOVES
from gym_switchmaze.rules import Array, lane_arrays
from gym_switchmaze.runtime.compiler import Pinned, bind
from gym_switchmaze.runtime.part import label_of
from gym_switchmaze.runtime.steps import Steps
from switchmaze_agents.agent import Agent, seed_agent
from switchmaze_agents.reactions.reaction import Reaction
from switchmaze_agents.sga import VECTOR
from switchmaze_agents.training.loop_rule import ACT, Loop, link_parts, log_capacity, paced
from switchmaze_detectors import Detector, History
from switchmaze_detectors.watching.history import alarms_of, distinct_labels
from switchmaze_detectors.watching.truth import past_of

#: Five vectors of 8. SGA's state for this many runs fits a core's first-level cache.
LANES = 40
#: A block of states larger than the first has one vector of lanes, so that what they touch stays in
#: the cache. Past the second it has one lane, to save memory.
CACHED_BYTES, MOST_BYTES = 2**16, 2**23


@dataclass(frozen=True)
class Recipe:
    """What the runs of a block have in common. The parts serve only as settings."""

    agent: Agent
    detectors: Sequence[Detector]
    reaction: Reaction | None
    episodes: int
    step_limit: int
    keep_weights: bool

    def allocate(self, lanes: int) -> tuple[list[Any], Array]:
        """The states of the agent, the detectors and any reaction, and the agent's weights."""
        state, weights = self.agent.fresh_state(lanes)
        states = [state, *(each.fresh_state(lanes, len(weights)) for each in self.detectors)]
        if self.reaction is not None:
            states.append(self.reaction.fresh_state(lanes, len(weights)))
            self.reaction.fit(states[-1], self.agent)
            self.reaction.adapt(states[-1], self.agent)
        return states, weights


class Run(NamedTuple):
    maze: Settings
    seed: int
    steps: int  # at most


class Block:
    """Trains runs whose mazes differ at most in their layouts."""

    def __init__(self, recipe: Recipe, runs: Sequence[Run]) -> None:
        self.recipe, self.runs = recipe, runs
        self.labels = distinct_labels(recipe.detectors)
        fresh = [array for state in recipe.allocate(1)[0] for _, array in lane_arrays(state)]
        size = sum(array.nbytes for array in fresh)
        lanes = LANES if size <= CACHED_BYTES else VECTOR if size <= MOST_BYTES else 1
        self.first_slots: dict[int, int] = {}
        layouts: list[Layout] = []
        for maze, _, _ in runs:
            if self.first_slots.setdefault(id(maze), len(layouts)) == len(layouts):
                layouts += maze.phase_layouts
        capacity = log_capacity(len(recipe.detectors))
        self.world = build_world(runs[0].maze, lanes, layouts=layouts, log_capacity=capacity)
        states, weights = recipe.allocate(lanes)
        self.agent_state = states[0]
        self.steps = Steps.allocate(weights)._replace(
            time=self.world.steps, episode_start=self.world.episode_start
        )
        self._link(states, lanes)
        part_arrays = [array for state in states for _, array in lane_arrays(state)]
        self.refills = list(zip(part_arrays, (array[0] for array in fresh), strict=True))
        own = (self.world, self.steps, self.loop)
        self.refills += [(array, 0) for _, array in lane_arrays(self.steps)]
        self.last_step = np.zeros(lanes, np.int64)
        self.arrays = [self.last_step, *part_arrays]
        self.arrays += [array for state in own for _, array in lane_arrays(state)]

    def histories(self, stopped: Callable[[], bool]) -> Iterator[tuple[int, History]]:
        """Yield each run's index and history as it finishes, until done or `stopped()`."""
        world, loop = self.world, self.loop
        waiting = iter(range(len(self.runs)))
        # For each active lane: its run, and the events drained so far.
        running: list[tuple[int, list[Array]]] = []
        for lane, index in zip(range(len(loop.finished)), waiting, strict=False):
            running.append((index, []))
            self._fill(lane, index)
        most_rounds = 1
        while running and not stopped():
            active = self.steps.active[0] = len(running)
            self._begin()
            loop.rounds[0] = min(most_rounds, (self.last_step - world.steps)[:active].min())
            began, steps_before = time.perf_counter(), world.steps[0]
            self._run_rounds()
            most_rounds = paced(most_rounds, world.steps[0] - steps_before, began)
            done = loop.finished[:active] | (world.steps == self.last_step)[:active]
            # Last lane first, so that closing a gap never moves a lane still to be looked at.
            for lane in np.flatnonzero(done | (world.log.used[:active] > loop.log_limit))[::-1]:
                index, events = running[lane]
                events.append(drain(world.log, lane))
                if not done[lane]:
                    continue
                yield index, self._history(lane, index, np.concatenate(events))
                if (index := next(waiting, -1)) >= 0:
                    running[lane] = index, []
                    self._fill(lane, index)
                else:
                    running[lane] = running[-1]
                    running.pop()
                    for array in self.arrays if lane < len(running) else ():
                        array[lane] = array[len(running)]

    def _link(self, states: list[Any], lanes: int) -> None:
        """Compile each part's rules, and list their addresses for the loop."""
        recipe = self.recipe
        parts = [recipe.agent, *recipe.detectors, recipe.reaction]
        self._links = link_parts(parts, states, [self.steps] * len(parts))
        self.loop = Loop.allocate(self._links, lanes, recipe.episodes, recipe.step_limit)
        arguments = Pinned(self.loop), Pinned(self.world), Pinned(self.steps)
        self._begin = bind(Loop.begin, *arguments)
        self._run = bind(Loop.run, *arguments, nogil=True)

    def _run_rounds(self) -> None:
        try:
            self._run()
        except Exception as error:
            self._links[self.loop.calling[0]].blame(error)
            raise
        if self.loop.checked[ACT]:
            for action in self.steps.action[: self.steps.active[0]].tolist():
                if action not in range(len(MOVES)):
                    raise self.recipe.agent.stray_action(action)

    def _fill(self, lane: int, index: int) -> None:
        maze, seed, self.last_step[lane] = self.runs[index]
        for array, fresh in self.refills:
            array[lane] = fresh
        seed_agent(self.agent_state, lane, seed)
        seed_noise(self.world, lane, seed)
        self.world.timetable.seed(lane, seed)
        self.world.first_slot[lane] = self.first_slots[id(maze)]
        self.world.phase_count[lane] = len(maze.phase_layouts)
        self.loop.finished[lane] = True

    def _history(self, lane: int, index: int, events: Array) -> History:
        recipe, (maze, seed, _) = self.recipe, self.runs[index]
        weights = self.steps.weights[:, lane]
        if not np.isfinite(weights).all():
            raise FloatingPointError(
                f"the weights of {recipe.agent.label} overflowed (seed {seed})"
            )
        total, layouts = int(self.world.steps[lane]), maze.phase_layouts
        is_episode = events[:, 0] == EPISODE
        _, ends, terminated, returns = events.compress(is_episode, axis=0).T
        ends, events = ends.astype(np.int64), events.compress(~is_episode, axis=0)
        _, step, detector_index, age = events[events[:, 0] == ALARM].T
        alarms = {}
        for number, detector in enumerate(recipe.detectors):
            own = detector_index == number
            alarms[self.labels[number]] = alarms_of(detector, step[own], age[own], ends, total)
        # A run that ends with an episode has been reset once more than `train` would reset it.
        switches = tuple(each for each in switches_in(events, layouts) if each.step < total)
        timetable = self.world.timetable
        made = np.count_nonzero(events[:, 0] == SWITCH)
        first = int(timetable.passed[lane] - made) % len(layouts)
        phases = pairwise([first, *(switch.layout for switch in switches)])
        return History(
            steps=total,
            alarms=alarms,
            switches=switches,
            episode_ends=ends,
            episode_returns=returns.copy(),
            maze=maze,
            first_layout=first,
            seed=seed,
            weights=weights.reshape(recipe.agent.weight_shape).copy()
            if recipe.keep_weights
            else None,
            agent=label_of(recipe.agent),
            reaction=label_of(recipe.reaction) if recipe.reaction else "none",
            episode_terminated=terminated > 0,
            floorless={number for number, pair in enumerate(phases) if not maze.has_floor(*pair)},
            open_return=float(self.loop.episode_return[lane]) if total not in ends[-1:] else 0.0,
            past=past_of(maze.schedule),
        )
