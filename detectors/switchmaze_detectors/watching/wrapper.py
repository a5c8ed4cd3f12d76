"""A Gymnasium wrapper that runs detectors on any env, for loops of your own."""

import inspect
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from gym_switchmaze import Transition
from gym_switchmaze.runtime.symbols import owned
from gym_switchmaze.switching.outline import layers_of
from switchmaze_detectors.detector import AnyDetector
from switchmaze_detectors.logs.writing import LogWriter
from switchmaze_detectors.watching.history import History
from switchmaze_detectors.watching.ownership import check_weights, checked_detectors
from switchmaze_detectors.watching.recorder import Recorder
from switchmaze_detectors.watching.truth import Source

_QUIET = {"alarm": False, "alarms": ()}


class _Blueprint(list):
    """Detectors as they were when a wrapper was made. Each env built from its spec copies them."""


class DetectorWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds `alarm`, a bool, and `alarms`, the labels of the detectors that raised it, to `info`.

    Parameters
    ----------
    env
        Any Gymnasium env. It can mark its true switches for `history` with `info["switched"]`.
    detectors
        A list of objects with `update(transition, weights)`.
    weights
        A function that returns the agent's weights, for detectors that watch them.
    trace
        Whether `history` keeps the detectors' statistics, for `plot`.
    log
        A new CSV file for every transition, which `replay` reads. It is whole after `close`.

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
        *,
        trace: bool = False,
        log: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(
                f"DetectorWrapper takes one Gymnasium env, got {env!r}; for a vector env, use "
                "VectorDetectorWrapper, or wrap each copy"
            )
        check_weights(weights)
        if isinstance(detectors, _Blueprint):
            detectors = deepcopy(detectors)
        self.detectors = checked_detectors(detectors)
        blueprint = _Blueprint(self.detectors)
        with suppress(TypeError):  # one that cannot be copied still runs; only the spec is lost
            blueprint = deepcopy(blueprint)
        gym.utils.RecordConstructorArgs.__init__(
            self, detectors=blueprint, weights=weights, trace=trace, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        self._weights, self._trace = weights, trace
        self._log = None if log is None else LogWriter(log)
        self._recorder: Recorder | None = None
        self._autoresets = [each for each in layers_of(env) if type(each) is gym.wrappers.Autoreset]
        self._obs: Any = None
        self._last_word = _QUIET  # of the episode that has just ended

    @property
    def history(self) -> History:
        """Every step since the wrapper was made, for `score`."""
        recorder = self._started_recorder()
        recorder.settle([Source.of(self.env)])
        return recorder.histories()[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        recorder, source = self._recorder, Source.of(self.env)
        if recorder is not None:
            recorder.settle([source])
        obs, info = self.env.reset(seed=seed, options=options)
        self._obs = owned(obs)
        if recorder is None or (seed is not None and not recorder.steps):
            self._recorder = Recorder(self.detectors, trace=self._trace, log=self._log)
            self._recorder.begin([source], [info], seeded=seed is not None and recorder is None)
            self._recorder.reset({})
        else:
            recorder.reset(info)
        word, self._last_word = self._last_word, _QUIET
        return obs, info | (word if word["alarm"] and _in_same_step_autoreset() else _QUIET)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        recorder = self._started_recorder()
        resetting = any(each.autoreset for each in self._autoresets) if self._autoresets else False
        before, taken = self._obs, owned(action)
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._obs = owned(obs)
        if resetting:  # that call was spent on a reset, and is no transition
            recorder.reset(info)
            return obs, reward, terminated, truncated, info | _QUIET
        transition = Transition(before, taken, float(reward), self._obs, terminated, truncated)
        weights = self._weights() if self._weights and recorder.uses_weights else None
        alarms = recorder.step(transition, info, weights)
        word = {"alarm": True, "alarms": tuple(alarms)} if alarms else _QUIET
        self._last_word = word if terminated or truncated else _QUIET
        return obs, reward, terminated, truncated, info | word

    def close(self) -> None:
        if self._log is not None:
            self._log.close()
        super().close()

    def _started_recorder(self) -> Recorder:
        if self._recorder is None:
            raise gym.error.ResetNeeded("call reset() on the DetectorWrapper first")
        return self._recorder


def _in_same_step_autoreset() -> bool:
    """Whether the caller will show this reset's `info` in place of the last step's.

    Gymnasium does not tell an env its vector's mode, and in the other modes a repeat would count
    the alarm twice. The mode is on the stack: in SyncVectorEnv, or in an async worker.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("gymnasium.vector"):
            names = vars(frame.f_locals["self"]) if "self" in frame.f_locals else frame.f_locals
            return names.get("autoreset_mode") is AutoresetMode.SAME_STEP
    return False
