"""Runs detectors on any Gymnasium vector env."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from gymnasium import error
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from gym_switchmaze.runtime.symbols import owned
from switchmaze_detectors.detector import AnyDetector
from switchmaze_detectors.watching.feeds import Ending, VectorStep, row
from switchmaze_detectors.watching.history import History
from switchmaze_detectors.watching.ownership import check_weights, checked_detectors
from switchmaze_detectors.watching.recorder import Recorder
from switchmaze_detectors.watching.truth import NS_GYM, Info, Source

_TRUTH = "switched", "phase", "layout", NS_GYM


class VectorDetectorWrapper(VectorWrapper):
    """Runs detectors on all the copies of a vector env, in any autoreset mode.

    `Auto` and `Surprise` pool the copies' experience and evidence, and other detectors watch each
    copy apart. Either way one change gives one alarm. It adds two arrays to `infos`, set for the
    copy that raised it: `alarm`, and `alarms`, which has tuples of the detectors' labels.

    Parameters
    ----------
    env
        Any Gymnasium vector env.
    detectors
        A list of objects with `update(transition, weights)`.
    weights
        A function that returns the agent's weights, for detectors that watch them.
    trace
        Whether `history` keeps the detectors' statistics, for `plot`.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_detectors import Oracle
    >>> envs = gym.make_vec("SwitchMaze-v0", 2, clock="steps", switch_at=[1])
    >>> envs = VectorDetectorWrapper(envs, [Oracle()])
    >>> obs, infos = envs.reset(seed=0)
    >>> [envs.step([0, 0])[4]["alarm"].tolist() for _ in range(2)]
    [[False, False], [True, False]]

    References
    ----------
    docs/integrations.md.
    """

    def __init__(
        self,
        env: VectorEnv,
        detectors: Sequence[AnyDetector],
        weights: Callable[[], Any] | None = None,
        *,
        trace: bool = False,
    ) -> None:
        if not isinstance(env, VectorEnv):
            raise TypeError(f"VectorDetectorWrapper takes a Gymnasium vector env, got {env!r}")
        check_weights(weights)
        super().__init__(env)
        self.detectors, self._weights = checked_detectors(detectors), weights
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        in_step = self._mode is not AutoresetMode.NEXT_STEP
        self._recorder = Recorder(self.detectors, self.num_envs, in_step=in_step, trace=trace)
        self._obs: Any = None
        self._ended: dict[int, Ending] = {}
        self._no_labels = np.empty(self.num_envs, object)
        self._no_labels.fill(())

    @property
    def history(self) -> History:
        """All the copies as one run, timed in the steps of them all; `copies` has each one's."""
        if self._obs is None:
            raise error.ResetNeeded("call reset() on the VectorDetectorWrapper first")
        self._settle()
        copies = self._recorder.histories()
        return self._recorder.pooled_history(copies) if self.num_envs > 1 else copies[0]

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask")
        if self._obs is not None and (mask is None or seed is not None):
            self._settle()
        obs, infos = self.env.reset(seed=seed, options=options)
        each, lanes = (
            self._split(infos),
            range(self.num_envs) if mask is None else np.flatnonzero(mask),
        )
        if mask is None or self._obs is None:
            self._recorder.begin(self._sources(), each, seed is not None and self._obs is None)
        for lane in map(int, lanes):
            self._recorder.reset(each[lane] if mask is not None else {}, lane)
            self._ended.pop(lane, None)
        self._obs = owned(obs)
        return obs, self._with_alarms(infos, {})

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._obs is None:
            raise error.ResetNeeded("call reset() on the VectorDetectorWrapper first")
        taken = np.array(actions) if isinstance(actions, list) else owned(actions)
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        before, self._obs, each = self._obs, owned(obs), self._split(infos)
        idle, self._ended = self._ended if self._mode is AutoresetMode.NEXT_STEP else {}, {}
        ended = np.flatnonzero(np.logical_or(terminated, truncated)).tolist()
        same_step = ended and self._mode is AutoresetMode.SAME_STEP
        finals = self._split(infos.get("final_info", {})) if same_step else []
        for lane in ended:
            flags = bool(terminated[lane]), bool(truncated[lane])
            if same_step:
                self._ended[lane] = Ending(owned(infos["final_obs"][lane]), *flags, each[lane])
                each[lane] = finals[lane]
            else:
                self._ended[lane] = Ending(row(self._obs, lane), *flags, None)
        step = VectorStep(
            before,
            taken,
            np.asarray(rewards, float).tolist(),
            self._obs,
            each,
            self._ended,
            idle=idle,
        )
        weights = self._weights() if self._weights and self._recorder.uses_weights else None
        news = self._recorder.step_all(step, weights)
        return obs, rewards, terminated, truncated, self._with_alarms(infos, news)

    def close(self, **keywords: Any) -> None:
        if self._obs is not None:
            self._settle()
        super().close(**keywords)

    def _with_alarms(self, infos: dict[str, Any], news: Mapping[str, int]) -> dict[str, Any]:
        alarm, labels = np.zeros(self.num_envs, bool), self._no_labels.copy()
        for label in news:
            lane = self._recorder.raisers[label]
            alarm[lane], labels[lane] = True, (*labels[lane], label)
        everyone = np.ones(self.num_envs, bool)
        return infos | {"alarm": alarm, "_alarm": everyone, "alarms": labels, "_alarms": everyone}

    def _split(self, infos: Mapping[str, Any]) -> list[Info]:
        """The ground truth in each copy's info."""
        each: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for key in filter(infos.__contains__, _TRUTH):
            values, present = infos[key], np.asarray(infos.get(f"_{key}", [True] * len(each)))
            if isinstance(values, Mapping):
                values = np.any([values[name] for name in values if name[0] != "_"], axis=0)
            for info, value, has in zip(each, values.tolist(), present.tolist(), strict=True):
                if has:
                    info[key] = value
        return [*each]

    def _settle(self) -> None:
        if not self.env.unwrapped.closed:
            self._recorder.settle(self._sources())

    def _sources(self) -> list[Source]:
        core: Any = self.env.unwrapped
        plain = core is self.env  # a vector wrapper may alter the rewards
        if isinstance(core, SyncVectorEnv):
            sources = map(Source.of, core.envs)
            return [each._replace(true_returns=plain and each.true_returns) for each in sources]

        @cache
        def column(name: str) -> Sequence[Any]:
            # Asking a worker for an attribute that it lacks would kill it.
            if not isinstance(core, AsyncVectorEnv) or all(core.call("has_wrapper_attr", name)):
                try:
                    return core.get_attr(name)
                except AttributeError:
                    pass
            return [getattr(core, name) if name == "spec" else None] * self.num_envs

        def read(lane: int, name: str) -> Any:
            return column(name)[lane]

        return [Source(partial(read, lane), None, plain) for lane in range(self.num_envs)]
