"""The record of one run: its episodes, the true switches and each detector's alarms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze import Settings, Switch
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.part import label_of


class Alarms(NamedTuple):
    """One detector's alarms. Steps count from 1."""

    steps: Array
    #: For each alarm, the step at which the detector thinks the change began.
    onsets: Array
    #: The steps at which it tested for a change, or None for every step.
    tests: Array | None = None


@dataclass
class History:
    steps: int
    alarms: dict[str, Alarms]
    switches: tuple[Switch, ...] = ()
    #: The last step of each finished episode, and its total reward.
    episode_ends: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    episode_returns: Array = field(default_factory=lambda: np.zeros(0))
    #: The maze's settings, and the layout it began in. Without them no floors, shortest paths or
    #: default warm-up are known.
    maze: Settings | None = None
    first_layout: int = 0
    seed: int | None = None
    agent: str = ""
    reaction: str = "none"
    #: The agent's weights at the end, from `train_many(..., keep_weights=True)`.
    weights: Array | None = None
    #: For each switch, how many of the episodes came before it. Only needed if episodes overlap in
    #: time, as those of copies on one clock do.
    episodes_before: tuple[int, ...] | None = None
    #: Those copies' own histories, in which recovery is measured.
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
