"""Runs any detectors beside a Gymnasium env, and records the `History`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from gym_switchmaze import Switch, SwitchMazeEnv, Transition
from switchmaze_detectors.detector import AnyDetector, Detector, tell_of_switch
from switchmaze_detectors.watching.history import History, alarms_of, distinct_labels


class Monitor:
    """Create it just after the env's first reset, then pass it every `info` and transition."""

    def __init__(self, env: gym.Env, detectors: Sequence[AnyDetector]) -> None:
        self.detectors = checked_detectors(detectors)
        self.labels = distinct_labels(self.detectors)
        self.uses_weights = any(getattr(each, "uses_weights", True) for each in self.detectors)
        self.steps = 0
        self._alarms: list[dict[int, int]] = [{} for _ in self.detectors]  # age by step
        self._episode_ends: list[int] = []
        self._episode_returns: list[float] = []
        self._return = 0.0
        self._switches: list[Switch] = []
        self._maze = env.unwrapped if isinstance(env.unwrapped, SwitchMazeEnv) else None
        if self._maze is not None:
            self._steps_before = self._maze.steps
            self._first_layout = self._maze.settings.layouts.index(self._maze.layout)

    def note_switch(self, info: dict[str, Any]) -> None:
        """Call when `info["switched"]` is true: after a reset, or before the step's `observe`."""
        episode = len(self._episode_ends)
        self._switches.append(Switch(self.steps, episode, info.get("layout", -1), 0, None))
        for detector in self.detectors:
            tell_of_switch(detector)

    def observe(self, transition: Transition, weights: Any) -> dict[str, int]:
        """Feed one step. Returns the change's estimated age by the label of each that alarmed."""
        self.steps += 1
        self._return += transition.reward
        alarmed = {}
        for index, detector in enumerate(self.detectors):
            if detector.update(transition, weights):
                alarmed[self.labels[index]] = age = getattr(detector, "change_age", 1)
                self._alarms[index][self.steps] = age
        if transition.terminated or transition.truncated:
            self.end_episode()
        return alarmed

    def end_episode(self) -> None:
        """Close the running episode, if it has any steps."""
        if self.steps > (self._episode_ends[-1] if self._episode_ends else 0):
            self._episode_ends.append(self.steps)
            self._episode_returns.append(self._return)
            self._return = 0.0

    def history(self, **labels: Any) -> History:
        ends = np.array(self._episode_ends, np.int64)
        alarms = {
            label: alarms_of(detector, list(raised), list(raised.values()), ends, self.steps)
            for label, detector, raised in zip(
                self.labels, self.detectors, self._alarms, strict=True
            )
        }
        returns = np.array(self._episode_returns, np.float64)
        history = History(self.steps, alarms, tuple(self._switches), ends, returns, **labels)
        # A wrapper that repeats actions puts the maze's own record on another time scale.
        if self._maze is not None and self._maze.steps - self._steps_before == self.steps:
            history.maze, history.first_layout = self._maze.settings, self._first_layout
            every = self._maze.switches
            true = every[len(every) - len(self._switches) :]
            history.switches = tuple(
                switch._replace(step=seen.step, episode=seen.episode)
                for switch, seen in zip(true, self._switches, strict=True)
            )
        return history


def abandon_episode(detector: object) -> None:
    """Tell a built-in detector that its next transition follows a reset in mid-episode."""
    if isinstance(detector, Detector) and detector._steps is not None:
        detector._steps.episode_start[0] = detector._steps.time[0]


def checked_detectors(detectors: Sequence[Any]) -> list[Any]:
    if isinstance(detectors, str) or not isinstance(detectors, Sequence):
        raise TypeError(f"detectors must be a list, such as [StepAngle()]; got {detectors!r}")
    for detector in detectors:
        if isinstance(detector, type) or not hasattr(detector, "update"):
            raise TypeError(
                "a detector is an object with update(transition, weights), such as StepAngle(); "
                f"got {detector!r}"
            )
    if len({id(detector) for detector in detectors}) < len(detectors):
        raise ValueError("the same detector object is listed twice, and would see each step twice")
    return list(detectors)
