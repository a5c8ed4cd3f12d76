"""The maze as a native Stable-Baselines3 VecEnv."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from gym_switchmaze import MAX_EPISODE_STEPS, Layout, Settings, Switching
from gym_switchmaze.engine.building import resuming_clocks
from gym_switchmaze.engine.copies import Copies
from gym_switchmaze.engine.observations import observation_space
from gym_switchmaze.env import draw_lane, info_of, read_reset_options
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks
from gym_switchmaze.scenario.schedule import RewindWatch
from gym_switchmaze.scenario.settings import cannot_set, with_fixed_keywords
from switchmaze_agents.sb3.other_envs import copies_of

ENV_IDS = ("SwitchMaze-v0", "gym_switchmaze:SwitchMaze-v0")
_USUAL = {"switched": False, "is_success": False, "TimeLimit.truncated": False}
_REWOUND = (
    "Stable-Baselines3 seeds the env for each model that is made or loaded, and a seeded reset "
    "rewinds the schedule, so this loop never sees a switch. Make a new env with "
    'start_at=env.clock, or call env.set_options({"keep_schedule": True}) before each learn().'
)


def make_vec_env(*arguments: Any, env_kwargs: dict[str, Any] | None = None, **keywords: Any) -> Any:
    """`make_vec_env(n_envs=1, seed=None, shared_clock=True, **env_keywords)`.

    As in Stable-Baselines3's function, the env id may come first and the keywords in `env_kwargs`.
    Another env's id goes with `phases` and the other keywords of `Switching`.
    """
    env_id = keywords.pop("env_id", ENV_IDS[0])
    if arguments and isinstance(arguments[0], str):
        env_id, arguments = arguments[0], arguments[1:]
    if env_id in ENV_IDS:
        return SwitchMazeVecEnv(*arguments, **keywords, **(env_kwargs or {}))  # type: ignore[misc]
    if "phases" not in keywords:
        raise ValueError(
            f"this make_vec_env builds {ENV_IDS[0]}, or an env with `phases`; for a plain "
            f"{env_id!r} use Stable-Baselines3's own, which DetectorCallback also works with"
        )
    return _switching_copies(
        partial(gym.make, env_id, **(env_kwargs or {})), *arguments, **keywords
    )


def _switching_copies(
    make: Callable[[], gym.Env],
    n_envs: int = 1,
    seed: int | None = None,
    *,
    shared_clock: bool = True,
    **switching: Any,
) -> VecEnv:
    count = checks.whole("n_envs", n_envs, 1)
    env = copies_of(lambda: Switching(make(), **switching), count, shared_clock)
    if seed is not None:
        env.seed(checks.seed(seed))
    return env


@with_fixed_keywords
class SwitchMazeVecEnv(VecEnv):
    """Copies of the maze, with the episode statistics that a `Monitor` would add.

    It takes the single env's keywords too.

    Parameters
    ----------
    n_envs, seed
        How many copies. Copy i has the seed `seed + i`.
    shared_clock
        Whether one clock counts as SB3's timesteps do. Without it, this equals a DummyVecEnv of
        single envs, step for step.
    max_episode_steps
        The time limit; -1 lifts it.
    render_mode
        "rgb_array" or None.

    Examples
    --------
    >>> env = SwitchMazeVecEnv(4, seed=0, clock="steps")
    >>> obs = env.reset()
    >>> obs, rewards, dones, infos = env.step(np.zeros(4, int))
    >>> env.clock
    4

    References
    ----------
    docs/sb3.md.
    """

    def __init__(
        self,
        n_envs: int = 1,
        seed: int | None = None,
        *,
        shared_clock: bool = True,
        max_episode_steps: int | None = MAX_EPISODE_STEPS,
        render_mode: str | None = "rgb_array",
        **keywords: Any,
    ) -> None:
        if render_mode is not None:
            checks.one_of("render_mode", render_mode, ["rgb_array"])
        self.render_mode = render_mode
        self.copies = Copies(
            Settings.of(**keywords),
            n_envs,
            max_episode_steps,
            AutoresetMode.SAME_STEP,
            shared_clock,
            RewindWatch(2, _REWOUND),
        )
        super().__init__(
            self.copies.count, observation_space(self.settings), gym.spaces.Discrete(4)
        )
        #: For an evaluation env: gives the phase that every copy takes at `reset`.
        self.phase_to_follow: Callable[[], int] | None = None
        self._returns = np.zeros(self.num_envs)
        self._episode_starts = [0] * self.num_envs
        self._steps = 0
        self._began = time.time()
        if seed is not None:
            self.seed(checks.seed(seed))

    @property
    def settings(self) -> Settings:
        return self.copies.settings

    @property
    def clock(self) -> int:
        """The schedule's clock (the furthest, if not shared). Pass it as `start_at` to resume."""
        return int(resuming_clocks(self.copies.world).max())

    @property
    def phase(self) -> int:
        """The phase of the copy that is furthest through the schedule."""
        world = self.copies.world
        return int(world.phase[world.timetable.passed.argmax()])

    @property
    def layout(self) -> Layout:
        return self.settings.phase_layouts[self.phase]

    def reset(self) -> Array:
        keep = {bool(read_reset_options(each).get("keep_schedule")) for each in self._options}
        if len(keep) > 1:
            raise ValueError("keep_schedule must be the same for every copy")
        self.copies.reset(self._seeds, keep_schedule=keep.pop())
        if self.phase_to_follow is not None:
            self.env_method("switch", self.phase_to_follow())
            self.copies.reset()
        self._reset_seeds()
        self._reset_options()
        for lane in range(self.num_envs):
            self._begin_episode(lane)
        return self.copies.observations()

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        copies, batch = self.copies, self.copies.batch
        copies.step(self._actions)
        self._steps += 1
        self._returns += batch.reward
        phases, paired = batch.latest.phase.tolist(), not copies.settings.shares_layout
        # Copying a dict takes half as long as building one.
        usual = {phase: {"layout": phase * paired, "phase": phase, **_USUAL} for phase in {*phases}}
        infos = [usual[phase].copy() for phase in phases]
        for lane in batch.latest.switched.nonzero()[0].tolist():
            infos[lane]["switched"] = True
        dones = batch.terminated | batch.truncated
        lanes = dones.nonzero()[0]
        if lanes.size:
            for lane, obs in zip(lanes.tolist(), copies.final_observations(lanes), strict=True):
                infos[lane] = self._final_info(lane, obs)
                self._begin_episode(lane)
        return copies.observations(), batch.reward.astype(np.float32), dones, infos

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Each copy's value of what the single env calls `attr_name`."""
        if attr_name in ("render_mode", "observation_space", "action_space", "metadata"):
            values = [getattr(self, attr_name)] * self.num_envs
        else:
            values = self.copies.each(attr_name)
        return [values[lane] for lane in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(cannot_set(attr_name))

    def env_method(
        self, method_name: str, *arguments: Any, indices: VecEnvIndices = None, **keywords: Any
    ) -> list[Any]:
        methods: dict[str, Callable[..., Any]] = {
            "switch": self.copies.switch,
            "render": self._draw,
        }
        if method_name not in methods:
            raise AttributeError(
                f"env_method can call {' or '.join(methods)} on the copies, not {method_name!r}"
            )
        method = methods[method_name]
        return [method(lane, *arguments, **keywords) for lane in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        # This is how SB3 asks whether infos hold episode statistics.
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def get_images(self) -> list[Any]:
        return self.env_method("render")

    def close(self) -> None:
        """There is nothing to release."""

    def _final_info(self, lane: int, obs: Any) -> dict[str, Any]:
        batch = self.copies.batch
        at_goal = batch.terminated.item(lane)
        phase, switched = batch.final.phase.item(lane), batch.final.switched.item(lane)
        return {
            **info_of(self.settings, phase, switched, at_goal),
            "TimeLimit.truncated": not at_goal,
            "terminal_observation": obs,
            "episode": {
                "r": self._returns.item(lane),
                "l": self._steps - self._episode_starts[lane],
                "t": time.time() - self._began,
            },
        }

    def _begin_episode(self, lane: int) -> None:
        latest = self.copies.batch.latest
        self._returns[lane] = 0
        self._episode_starts[lane] = self._steps
        phase, switched = latest.phase.item(lane), latest.switched.item(lane)
        self.reset_infos[lane] = info_of(self.settings, phase, switched, False)

    def _draw(self, lane: int) -> Any:
        return draw_lane(self.settings, self.copies.world, lane, "rgb_array")
