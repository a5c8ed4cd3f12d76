"""The record of one run: its episodes, the true switches and each detector's alarms."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze import Settings, Switch
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.part import label_of
from gym_switchmaze.scenario.schedule import Schedule
from gym_switchmaze.switching.outline import Outline
from switchmaze_detectors.watching.trace import Trace

#: Performance is judged over this many episodes.
RECENT_EPISODES = 10


class Alarms(NamedTuple):
    """One detector's alarms. Steps count from 1.

    Attributes
    ----------
    steps
        When it alarmed.
    onsets
        For each alarm, the step at which the detector thinks the change began.
    tests
        The steps at which it tested for a change, or None for every step.

    Examples
    --------
    >>> alarms = Alarms(steps=np.array([1004]), onsets=np.array([1002]))
    >>> (alarms.steps - alarms.onsets).tolist()
    [2]

    References
    ----------
    docs/scoring.md.
    """

    steps: Array
    onsets: Array
    tests: Array | None = None


class Episodes(NamedTuple):
    """Finished episodes. Each belongs to the phase in which it ended."""

    lengths: Array
    returns: Array
    terminated: Array
    layouts: Array

    def then(self, later: "Episodes") -> "Episodes":
        return Episodes(*map(np.concatenate, zip(self, later, strict=True)))


class Past(NamedTuple):
    """What came before a history that continues a run. Its steps count back from 0."""

    clock: int = 0
    steps: int = 0
    switched: bool = False
    latest_switch: int | None = None
    #: For each detector that saw the latest switch: its first alarm since, or None.
    first_alarms: Mapping[str, int | None] = {}  # never written to
    recent: Episodes | None = None


@dataclass
class History:
    """The record of one run, which `score` takes.

    Attributes
    ----------
    steps
        The run's length.
    alarms
        `Alarms` by each detector's label.
    switches
        A `Switch` for each true change.
    episode_ends, episode_returns, episode_terminated
        The last step of each finished episode, its total reward, and whether it terminated.
    floorless
        The indices of the switches that can have no floor; by default all, unless on the maze.
    past
        What came before, if this continues a run.
    maze, first_layout
        The maze's settings, and the layout or phase that the run began in.
    outline
        In place of `maze`, for a `Switching` env: its schedule and its best returns.
    traces
        For a run with `trace=True`: each detector's `steps`, `statistic` and `threshold`, by label.
    open_return
        The rewards so far of an unfinished last episode.
    true_returns, reward_threshold
        False if a wrapper may have altered the env's returns; the return that counts as solving it.
    seed, agent, reaction
        Labels for tables.
    weights
        The agent's at the end, from `train_many(..., keep_weights=True)`.
    copies, episodes_before
        For copies on one clock, whose episodes overlap in time: their own histories, in which
        recovery is measured, and for each switch how many of the episodes came before it.

    Examples
    --------
    >>> History(steps=30, alarms={}, episode_ends=np.array([14, 30])).episode_lengths.tolist()
    [14, 16]

    References
    ----------
    docs/scoring.md.
    """

    steps: int
    alarms: dict[str, Alarms]
    switches: tuple[Switch, ...] = ()
    episode_ends: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    episode_returns: Array = field(default_factory=lambda: np.zeros(0))
    maze: Settings | None = None
    first_layout: int = 0
    seed: int | None = None
    agent: str = ""
    reaction: str = "none"
    weights: Array | None = None
    episodes_before: tuple[int, ...] | None = None
    copies: Sequence["History"] = ()
    episode_terminated: Array | None = None
    floorless: Collection[int] | None = None
    past: Past = field(default_factory=Past)
    outline: Outline | None = None
    traces: dict[str, Trace] = field(default_factory=dict)
    open_return: float = 0.0
    true_returns: bool = True
    reward_threshold: float | None = None

    @property
    def scenario(self) -> str:
        settings = self.maze or self.outline
        return settings.name if settings else ""

    @property
    def schedule(self) -> Schedule | None:
        settings = self.maze or self.outline
        return settings.schedule if settings else None

    def is_met(self, index: int) -> bool:
        """Whether the agent met a switch. One that can have no floor counts as met."""
        floorless = self.maze is None if self.floorless is None else index in self.floorless
        return floorless or self.switches[index].floor is not None

    def finished_episodes(self) -> Episodes:
        count = len(self.episode_ends)
        layouts = [self.first_layout, *(switch.layout for switch in self.switches)]
        bounds = np.array([0, *self.first_episodes(), count])
        return Episodes(
            self.episode_lengths,
            self.episode_returns if len(self.episode_returns) else np.full(count, np.nan),
            np.ones(count, bool) if self.episode_terminated is None else self.episode_terminated,
            np.array(layouts).repeat(bounds[1:] - bounds[:-1]),
        )

    def as_past(self) -> Past:
        """This history, as the past of one that goes on from its end. The clock is not known."""
        past, recent = self.past, self.finished_episodes()
        latest, firsts = past.latest_switch, dict(past.first_alarms)
        if self.switches:
            latest, firsts = self.switches[-1].step, dict.fromkeys(self.alarms)
        for label in firsts.keys() & self.alarms.keys():
            if firsts[label] is None:
                steps = self.alarms[label].steps
                firsts[label] = next(iter(steps[steps > latest].tolist()), None)

        def back(step: int | None) -> int | None:
            return None if step is None else step - self.steps

        recent = past.recent.then(recent) if past.recent else recent
        return Past(
            steps=past.steps + self.steps,
            switched=past.switched or bool(self.switches),
            latest_switch=back(latest),
            first_alarms={label: back(step) for label, step in firsts.items()},
            recent=Episodes(*(column[-RECENT_EPISODES:].copy() for column in recent)),
        )

    def first_episodes(self) -> list[int]:
        """For each switch, the index of the first episode that ended after it."""
        if self.episodes_before is not None:
            return list(self.episodes_before)
        steps = [switch.step for switch in self.switches]
        return self.episode_ends.searchsorted(steps, "right").tolist()

    @property
    def episode_lengths(self) -> Array:
        lengths = np.array(self.episode_ends)  # np.diff takes several times as long
        lengths[1:] -= self.episode_ends[:-1]
        return lengths


def alarms_of(detector: Any, steps: Any, ages: Any, episode_ends: Array, total: int) -> Alarms:
    """Collect a detector's alarms, given their steps and the change's estimated age at each."""
    steps = np.asarray(steps, np.int64)
    tests = detector.test_steps(episode_ends, total) if hasattr(detector, "test_steps") else None
    return Alarms(steps, steps + 1 - np.asarray(ages, np.int64), tests)


def distinct_labels(detectors: Sequence[object]) -> list[str]:
    """Each detector's label, numbered from its second use on."""
    labels = [label_of(detector) for detector in detectors]
    repeats = [labels[:index].count(label) for index, label in enumerate(labels)]
    return [f"{label} #{n + 1}" if n else label for label, n in zip(labels, repeats, strict=True)]
