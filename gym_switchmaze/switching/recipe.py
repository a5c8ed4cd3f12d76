"""Any changing env as a value that can be sent to a worker, as `Settings` is for the maze."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from gym_switchmaze.scenario.schedule import Schedule
from gym_switchmaze.switching.wrapper import Switching


@dataclass(frozen=True)
class EnvRecipe:
    """With no `phases` the env is left as it is, and may report changes of its own."""

    env: str | EnvSpec
    env_keywords: Mapping[str, Any] = field(default_factory=dict)
    phases: Sequence[Any] = ()
    schedule: Schedule = field(default_factory=Schedule)
    #: Called first, to register the env.
    prepare: Callable[[], Any] | None = None

    def make(self) -> gym.Env:
        if self.prepare is not None:
            self.prepare()
        try:
            env = gym.make(self.env, **self.env_keywords)
        except gym.error.Error as error:
            raise ValueError(str(error)) from error
        return Switching(env, self.phases, **self.schedule.keywords()) if self.phases else env

    def held_in(self, phase: int) -> "EnvRecipe":
        """The env that stays in one phase."""
        still = Schedule(clock=self.schedule.clock)
        return replace(self, phases=self.phases[phase : phase + 1], schedule=still)
