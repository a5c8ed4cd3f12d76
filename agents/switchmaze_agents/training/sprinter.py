"""Runs sprints on the very states of an agent, detectors and a reaction, and on a maze's own."""

import time
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.engine.building import build_world
from gym_switchmaze.engine.copies import step_limit
from gym_switchmaze.engine.events import ALARM, EPISODE, drain
from gym_switchmaze.maze.geometry import VIEWS
from gym_switchmaze.rules import leaves
from gym_switchmaze.runtime.compiler import Pinned, bind
from gym_switchmaze.runtime.steps import BOOSTS, FIGURES, Steps
from gym_switchmaze.runtime.symbols import symbol_of
from switchmaze_agents.training.loop_rule import Loop, link_parts, log_capacity, paced
from switchmaze_agents.training.sprint_rule import EPISODE_START, TIME, Sprint, Views
from switchmaze_detectors import Surprise
from switchmaze_detectors.watching.recorder import Recorder, Skipped

#: The last step of a sprint, and what `Recorder.step` would have returned for it.
Outcome = tuple[Transition, dict[str, int]]


class Sprinter:
    """The parts have taken a step. Between sprints, Python's methods may use them and the env."""

    def __init__(self, env: Any, agent: Any, detectors: Sequence[Any], reaction: Any) -> None:
        self._env, self._maze = env, env.unwrapped
        self._agent, self._detectors, self._reaction = agent, detectors, reaction
        self._parts = [*filter(None, (agent, *detectors, reaction))]
        # The env keeps its world in lists, so that is copied in and out.
        self._world = build_world(self._maze.settings, 1, log_capacity=log_capacity(len(detectors)))
        self._twins = [
            (array, attrgetter(name)(self._maze._world))
            for name, kind, array in leaves(self._world)
            if kind == "PerLane" and array.size and not name.startswith("log.")
        ]
        boosts = {name: getattr((reaction or agent)._steps, name) for name in BOOSTS}
        self._steps = Steps.allocate(agent._steps.weights)._replace(**boosts)
        clocks = np.zeros((len(detectors) + 2, 2), np.int64)
        own_steps = [
            self._steps._replace(
                time=clock[TIME, None],
                episode_start=clock[EPISODE_START, None],
                **{name: getattr(part._steps, name) for name in FIGURES},
            )
            for part, clock in zip(self._parts, clocks, strict=False)
        ]
        states = [part._state for part in self._parts]
        self._links = link_parts([agent, *detectors, reaction], states, own_steps)
        limit = step_limit(-1) if env is self._maze else env._max_episode_steps
        self._sprint = Sprint(
            Loop.allocate(self._links, 1, episode_limit=0, step_limit=limit),
            Views(np.zeros(len(VIEWS), bool), np.zeros(len(VIEWS), np.int64), _one(int)),
            clocks,
            last_step=_one(int),
            last_episode=_one(int),
            over=_one(bool),
        )
        self._run = bind(
            Sprint.run, *map(Pinned, (self._sprint, self._world, self._steps)), nogil=True
        )
        self._rounds = 1

    def run(self, recorder: Recorder, obs: Any, steps: int, episodes: int) -> Outcome:
        """Go on from `obs`, for at most so many steps and ends of episodes."""
        sprint, world = self._sprint, self._world
        self._take_over(obs, recorder.open_return)
        first = self._maze.steps
        sprint.last_step[0] = first + steps
        sprint.last_episode[0] = world.episodes[0] + episodes - 1
        try:
            while not sprint.over[0]:
                sprint.loop.rounds[0] = self._rounds
                began, before = time.perf_counter(), world.steps.item(0)
                self._run()
                if not sprint.over[0]:
                    self._rounds = paced(self._rounds, world.steps.item(0) - before, began)
        finally:  # after Ctrl-C too, the env must be where the agent is
            events = drain(world.log, 0)
            ages = self._hand_back(events)
        _, ends, terminated, returns = events[events[:, 0] == EPISODE].T
        skipped = Skipped(
            self._maze.steps - first - 1,
            ends.astype(np.int64) - first,
            returns,
            terminated > 0,
            sprint.loop.episode_return.item(0),
        )
        last = self._transition()
        return last, recorder.catch_up(skipped, last, ages)

    def _take_over(self, obs: Any, open_return: float) -> None:
        sprint = self._sprint
        for array, values in self._twins:
            array[0] = values[0]
        for row, part in enumerate(self._parts):
            sprint.clocks[row, TIME] = part._steps.time[0]
            sprint.clocks[row, EPISODE_START] = part._steps.episode_start[0]
        self._steps.obs[0] = symbol_of(obs)
        sprint.loop.episode_return[0] = open_return
        sprint.loop.change_age[0] = sprint.over[0] = 0

    def _hand_back(self, events: Any) -> dict[int, int]:
        """Leave everything as Python's methods would have. Returns each alarm's age."""
        maze, sprint = self._maze, self._sprint
        for array, values in self._twins:
            values[:] = array.tolist()
        maze.record.add(events, maze.settings.phase_layouts)
        maze._running = not (sprint.over[0] and self._steps.terminated[0])
        if EPISODE in events[:, 0]:
            maze._rewinds.note_progress()
        if self._env is not maze:
            self._env._elapsed_steps = maze.steps - maze._world.episode_start[0]
        for part, clock in zip(self._parts, sprint.clocks.tolist(), strict=False):
            part._steps.time[0], part._steps.episode_start[0] = clock
        if self._reaction and self._agent.boostable:
            self._reaction._boost(self._agent)
        self._name_views()
        ages = {int(index): int(age) for *_, index, age in events[events[:, 0] == ALARM].tolist()}
        for index, age in ages.items():
            self._detectors[index]._note_alarm(age)
        return ages

    def _name_views(self) -> None:
        views = self._sprint.views
        firsts, views.used[0] = views.firsts[: views.used[0]].tolist(), 0
        for detector in self._detectors:
            for view in firsts if isinstance(detector, Surprise) else ():
                detector.note_values((VIEWS[view], 0, VIEWS[view]), (view, 0, view))

    def _transition(self) -> Transition:
        fields = (getattr(self._steps, name).item(0) for name in Transition._fields)
        obs, action, reward, next_obs, terminated, truncated = fields
        if self._world.viewed:
            obs, next_obs = VIEWS[obs].copy(), VIEWS[next_obs].copy()
        return Transition(obs, action, reward, next_obs, terminated, truncated)


def _one(kind: type) -> Any:
    return np.zeros(1, kind)
