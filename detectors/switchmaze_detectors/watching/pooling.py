"""Many copies as one run, with one switch and one alarm for each change."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gym_switchmaze import Switch
from gym_switchmaze.rules import Array
from switchmaze_detectors.watching.history import Alarms, Episodes, History


class AlarmPool:
    """Decides, without ground truth, which of the copies' alarms are about one change.

    An alarm repeats the pool's latest if its copy has not joined that one yet, and has not played
    a whole episode between it and the estimated onset. The episode running at the time does not
    count: a copy may be past the changed cells, or may not switch until its next reset.
    """

    def __init__(self) -> None:
        #: Each pooled alarm's timestep, and the change's age in one copy's steps.
        self.alarms: list[tuple[int, int]] = []
        self._latest = 0
        self._joined: set[int] = set()

    def is_news(self, lane: int, step: int, age: int, ends: Sequence[int], skipped: int) -> bool:
        """False if a copy's alarm only repeats the latest. Its `ends` lag by `skipped`."""
        onset, latest = step + 1 - age - skipped, self._latest - skipped
        ended = bisect_left(ends, onset) - bisect_left(ends, latest)
        if step == self._latest or (self._joined and lane not in self._joined and ended < 2):
            self._joined.add(lane)
            return False
        self._latest, self._joined = step, {lane}
        return True


class SwitchPool:
    """Groups the copies' switches: each joins the latest group if it enters the same layout."""

    def __init__(self) -> None:
        #: For each switch of the run: the episodes before it, and its index in each copy's list.
        self.groups: list[tuple[int, dict[int, int]]] = []
        self.timesteps: list[int] = []
        self._layout = -1

    def add(self, lane: int, switches: Sequence[Switch], timestep: int, episodes: int) -> None:
        """Add the last of a copy's `switches`, after that many of the run's steps and episodes."""
        if not self.groups or lane in self.groups[-1][1] or switches[-1].layout != self._layout:
            self.groups.append((episodes, {}))
            self.timesteps.append(timestep)
            self._layout = switches[-1].layout
        self.groups[-1][1][lane] = len(switches) - 1


def pooled(copies: Sequence[History], switches: SwitchPool, alarms: dict[str, Alarms]) -> History:
    """One history, in timesteps."""
    count = len(copies)
    firsts = tuple(
        _first(
            [copies[lane].switches[index] for lane, index in group.items()],
            timestep,
            episodes,
            count,
        )
        for (episodes, group), timestep in zip(switches.groups, switches.timesteps, strict=True)
    )
    columns = zip(*map(History.finished_episodes, copies), strict=True)
    episodes = Episodes(*map(np.concatenate, columns))
    lengths = episodes.lengths
    eras = np.concatenate([_eras(copy, lane, switches) for lane, copy in enumerate(copies)])
    order = _episode_order(copies, lengths, eras)
    return replace(
        copies[0],
        steps=sum(copy.steps for copy in copies),
        alarms=alarms,
        switches=firsts,
        floorless={
            index
            for index, (_, group) in enumerate(switches.groups)
            if all(each in (copies[lane].floorless or ()) for lane, each in group.items())
        },
        copies=copies,
        episodes_before=tuple(int((eras <= era).sum()) for era in range(len(firsts))),
        episode_ends=lengths[order].cumsum(),
        episode_returns=episodes.returns[order],
        episode_terminated=episodes.terminated[order],
    )


def _eras(copy: History, lane: int, switches: SwitchPool) -> Array:
    """For each of a copy's episodes, how many of the run's switches it ended after."""
    eras = np.zeros(len(copy.episode_ends), np.int64)
    firsts = copy.first_episodes()
    for era, (_, group) in enumerate(switches.groups, 1):
        if lane in group:
            eras[firsts[group[lane]] :] = era
    return eras


def _episode_order(copies: Sequence[History], lengths: Array, eras: Array) -> Array:
    """Episodes overlap in time, so they are laid end to end, which keeps their true lengths.

    Between switches they go by their start: short ones finish first, and would pass for a quick
    recovery. At the run's end they go by their finish, since only short ones start last and finish.
    """
    ends = np.concatenate([copy.episode_ends for copy in copies])
    oldest_unfinished = min(copy.episode_ends.max(initial=0) for copy in copies)
    times = np.where(ends > oldest_unfinished, ends, ends - lengths)
    return np.lexsort((times, eras))


def _first(switches: Sequence[Switch], timestep: int, episodes: int, count: int) -> Switch:
    """The run switches when its first copy does, and meets the change when any copy does."""
    first = switches[0]
    met = [each.step + each.floor for each in switches if each.floor is not None]
    floor = max(min(met) - first.step, 1) * count if met else None
    return first._replace(step=timestep, episode=episodes, floor=floor)
