"""The record of one run: its episodes, the true switches and each detector's alarms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze import Settings, Switch
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.part import label_of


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
    episode_ends, episode_returns
        The last step of each finished episode, and its total reward.
    maze, first_layout
        The maze's settings, and the layout that it began in. Without them no floors, shortest paths
        or default warm-up are known.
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

    def first_episodes(self) -> list[int]:
        """For each switch, the index of the first episode that ended after it."""
        if self.episodes_before is not None:
            return list(self.episodes_before)
        steps = [switch.step for switch in self.switches]
        return self.episode_ends.searchsorted(steps, "right").tolist()

    @property
    def episode_lengths(self) -> Array:
        return np.diff(self.episode_ends, prepend=0)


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
