"""`SwitchBandit-v0`: the smallest world whose odds can change."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from gym_switchmaze.runtime import checks


class BanditEnv(gym.Env):
    """Each pull is an episode. Arm a pays `payout` with the chance `chances[a]`, and else 0."""

    def __init__(self, chances: Sequence[float] = (0.8, 0.2), payout: float = 1.0) -> None:
        self.chances = [checks.real("each of chances", chance, 0, 1) for chance in chances]
        self.payout = checks.real("payout", payout)
        self.observation_space = gym.spaces.Discrete(1)
        self.action_space = gym.spaces.Discrete(len(self.chances))
        # Tables as toy text has them, from which the best return is found.
        self.initial_state_distrib = np.ones(1)
        arms = [[(p, 0, self.payout, True), (1 - p, 0, 0.0, True)] for p in self.chances]
        self.P = {0: dict(enumerate(arms))}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        return 0, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(self.chances):
            raise ValueError(f"the action {action!r} is not in {self.action_space}")
        return 0, self.payout * (self.np_random.random() < self.chances[action]), True, False, {}
