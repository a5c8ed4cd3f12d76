"""A Gymnasium wrapper that runs detectors on any env, for loops of your own."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym

from gym_switchmaze import SwitchMazeEnv, Transition
from switchmaze_detectors.detector import AnyDetector
from switchmaze_detectors.watching.history import History
from switchmaze_detectors.watching.monitor import Monitor, abandon_episode, checked_detectors


class DetectorWrapper(gym.Wrapper):
    """Adds `alarm`, a bool, and `alarms`, the labels of the detectors that raised it, to `info`.

    Parameters
    ----------
    env
        Any Gymnasium env. It can mark its true switches for `history` with `info["switched"]`.
    detectors
        A list of objects with `update(transition, weights)`.
    weights
        A function that returns the agent's weights, for detectors that watch them.

    Examples
    --------
    >>> from switchmaze_detectors import Oracle
    >>> env = DetectorWrapper(gym.make("SwitchMaze-v0", clock="steps", switch_at=[1]), [Oracle()])
    >>> obs, info = env.reset(seed=0)
    >>> [env.step(0)[4]["alarms"] for _ in range(3)]
    [(), ('oracle',), ()]

    References
    ----------
    docs/integrations.md.
    """

    def __init__(
        self,
        env: gym.Env,
        detectors: Sequence[AnyDetector],
        weights: Callable[[], Any] | None = None,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(
                f"DetectorWrapper takes one Gymnasium env, got {env!r}; in a vector env, wrap each "
                "copy with detectors of its own"
            )
        if weights is not None and not callable(weights):
            raise TypeError("weights must be a function, such as lambda: agent.weights")
        super().__init__(env)
        self.detectors = checked_detectors(detectors)
        self._weights = weights
        self._monitor: Monitor | None = None
        self._obs: Any = None

    @property
    def history(self) -> History:
        """Every step since the wrapper was made, for `score`."""
        return self._started_monitor().history()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        layout = self._maze_layout()
        self._obs, info = self.env.reset(seed=seed, options=options)
        if self._monitor is None or not self._monitor.steps:
            self._monitor = Monitor(self.env, self.detectors)
        # A seeded reset can rewind the maze to another layout, and does not call that a switch.
        elif info.get("switched") or self._maze_layout() != layout:
            self._monitor.note_switch(info)
        self._monitor.end_episode()
        for detector in self.detectors:
            abandon_episode(detector)
        return self._obs, info | {"alarm": False, "alarms": ()}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        monitor = self._started_monitor()
        obs, reward, terminated, truncated, info = self.env.step(action)
        if info.get("switched"):
            monitor.note_switch(info)
        transition = Transition(self._obs, action, float(reward), obs, terminated, truncated)
        weights = self._weights() if self._weights and monitor.uses_weights else None
        alarms = tuple(monitor.observe(transition, weights))
        self._obs = obs
        return obs, reward, terminated, truncated, info | {"alarm": bool(alarms), "alarms": alarms}

    def _started_monitor(self) -> Monitor:
        if self._monitor is None:
            raise gym.error.ResetNeeded("call reset() on the DetectorWrapper first")
        return self._monitor

    def _maze_layout(self) -> Any:
        return self.unwrapped.layout if isinstance(self.unwrapped, SwitchMazeEnv) else None
