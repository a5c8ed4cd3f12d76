"""The native vector env behind `gym.make_vec("SwitchMaze-v0", ...)`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gym_switchmaze.engine.building import resuming_clocks
from gym_switchmaze.engine.copies import Copies, Sight
from gym_switchmaze.engine.events import Switch
from gym_switchmaze.engine.observations import observation_space
from gym_switchmaze.env import SwitchMazeEnv, draw_lane, info_of, read_reset_options
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks
from gym_switchmaze.scenario.schedule import SEED_ONCE, SUSPICIOUS_REWINDS, RewindWatch
from gym_switchmaze.scenario.settings import MAX_EPISODE_STEPS, Settings, with_fixed_keywords


@with_fixed_keywords
class SwitchMazeVectorEnv(VectorEnv):
    """Equal, step for step, to a SyncVectorEnv of single envs, and takes their keywords.

    Parameters
    ----------
    num_envs
        How many copies. Copy i has the seed `seed + i`.
    max_episode_steps
        The time limit; -1 lifts it.
    autoreset_mode
        "NextStep", "SameStep" or "Disabled".
    shared_clock
        Whether one clock counts all the copies' steps or episodes.
    render_mode
        "ansi" or "rgb_array".

    Examples
    --------
    >>> envs = gym.make_vec("SwitchMaze-v0", 3, observation="position")
    >>> obs, infos = envs.reset(seed=0)
    >>> envs.step([0, 1, 3])[0].tolist()
    [0, 8, 1]

    References
    ----------
    docs/environment.md.
    """

    metadata = SwitchMazeEnv.metadata | {
        "render_modes": ["ansi", "rgb_array"],
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        *,
        max_episode_steps: int | None = MAX_EPISODE_STEPS,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        shared_clock: bool = False,
        render_mode: str | None = None,
        **keywords: Any,
    ) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            checks.one_of("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        if render_mode is not None:
            checks.one_of("render_mode", render_mode, self.metadata["render_modes"])
        mode = AutoresetMode(autoreset_mode)
        rewinds = RewindWatch(SUSPICIOUS_REWINDS, SEED_ONCE)
        self._copies = Copies(
            Settings.of(**keywords), num_envs, max_episode_steps, mode, shared_clock, rewinds
        )
        self._same_step = mode is AutoresetMode.SAME_STEP
        self.num_envs = self._copies.count
        self._everyone = np.ones(self.num_envs, bool)
        self.metadata = self.metadata | {"autoreset_mode": mode}
        self.render_mode = render_mode
        self.single_observation_space = observation_space(self.settings)
        self.single_action_space = gym.spaces.Discrete(4)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        options = read_reset_options(options, "reset_mask")
        mask = np.asarray(options.get("reset_mask", self._everyone))
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, got {mask!r}")
        self._copies.reset(seed, mask, options.get("keep_schedule", False))
        if isinstance(seed, int):
            super().reset(seed=seed)
        return self._copies.observations(), self._info(
            self._copies.batch.latest, ~self._everyone, mask
        )

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        copies = self._copies
        copies.step(actions)
        batch = copies.batch
        terminated, truncated = batch.terminated.copy(), batch.truncated.copy()
        info = self._info(batch.latest, terminated, self._everyone)
        if self._same_step:
            ended = terminated | truncated
            lanes = ended.nonzero()[0]
            if lanes.size:
                info["is_success"][:] = False  # the reset's info replaces the step's
                info["final_obs"] = final = np.empty(self.num_envs, object)
                final[lanes] = np.fromiter(copies.final_observations(lanes), object, lanes.size)
                info["final_info"] = self._info(batch.final, terminated, ended)
                info["_final_obs"], info["_final_info"] = ended, ended.copy()
        return copies.observations(), batch.reward.copy(), terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        world = self._copies.world
        return tuple(
            draw_lane(self.settings, world, lane, self.render_mode) for lane in range(self.num_envs)
        )

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Each copy's `layout`, `phase`, `position`, `clock`, `steps` or `switches`."""
        return tuple(self._copies.each(name))

    @property
    def settings(self) -> Settings:
        return self._copies.settings

    @property
    def clock(self) -> int:
        """The schedule's clock (the furthest, if not shared). Pass it as `start_at` to resume."""
        return int(resuming_clocks(self._copies.world).max())

    @property
    def switches(self) -> tuple[tuple[Switch, ...], ...]:
        """Each copy's true switches, timed in that copy's own steps and episodes."""
        return self._copies.switches

    def _info(self, sight: Sight, success: Array, mask: Array) -> dict[str, Any]:
        if mask is self._everyone:
            phase, switched = sight.phase.copy(), sight.switched.copy()
        else:
            phase, switched = sight.phase * mask, sight.switched & mask
        info = info_of(self._copies.settings, phase, switched, success.copy())
        info["_layout"] = info["_phase"] = info["_switched"] = info["_is_success"] = mask.copy()
        return info
