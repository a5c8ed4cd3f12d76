"""A Stable-Baselines3 model as the agent that detectors watch and reactions change."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import ConstantSchedule

from gym_switchmaze.rules import Array
from switchmaze_agents.reactions.remedy import DEEP
from switchmaze_agents.sb3.boosting import Booster

_TARGET = "_target."  # as in DQN's q_net_target.* and SAC's critic_target.*
#: A policy is not stuck until it has had this many rollouts.
LEAST_ROLLOUTS = 3


class PolicyAgent:
    """`weights` are the policy's parameters in one flat array, without its target networks."""

    def __init__(self, model: BaseAlgorithm, policy: Any = None) -> None:
        self.model = model
        self._policy: Any = policy or model.policy
        named = dict(self._policy.named_parameters())
        self._parameters = [value for name, value in named.items() if _TARGET not in name]
        self._targets = [
            (value, named[name.replace(_TARGET, ".")])
            for name, value in named.items()
            if _TARGET in name
        ]
        owners = self._policy.modules()
        self._optimizers: list[Any] = [
            each.optimizer for each in owners if getattr(each, "optimizer", None)
        ]
        self._assigned: Array | None = None
        self.rewrites = 0
        self.note_learning_rate()
        self.booster = Booster(model)
        #: What `recall` asks of an agent. On-policy, one update needs a whole rollout.
        self.env_copies = model.n_envs
        rollout = model.n_envs * getattr(model, "n_steps", 0)
        self.remedy = DEEP._replace(least_wait=max(DEEP.least_wait, LEAST_ROLLOUTS * rollout))

    def boost(self, learning: float, exploration: float) -> None:
        """Until the next call, learn `learning` times as fast, and explore more: from 0 to 1."""
        self.booster.set(learning, exploration)

    @property
    def weights(self) -> Array:
        return np.concatenate([each.detach().cpu().numpy().ravel() for each in self._parameters])

    @weights.setter
    def weights(self, weights: Array) -> None:
        """Replace them, and drop all that would pull them back: targets, momentum and replay."""
        flat = torch.tensor(np.asarray(weights)).ravel()
        sizes = [each.numel() for each in self._parameters]
        if len(flat) != sum(sizes):
            raise ValueError(f"the policy has {sum(sizes)} weights, but got {len(flat)}")
        with torch.no_grad():
            for parameter, values in zip(self._parameters, flat.split(sizes), strict=True):
                parameter.copy_(values.view_as(parameter))
            for target, source in self._targets:
                target.copy_(source)
        self.rewrites += 1
        for optimizer in self._optimizers:
            optimizer.state.clear()
        if isinstance(self.model, OnPolicyAlgorithm):
            self._assigned = flat.numpy()
        else:
            self.model.replay_buffer.reset()  # type: ignore[attr-defined]

    def untrained(self) -> "PolicyAgent":
        """This agent before any update, or a newly drawn one if it has already learned."""
        if not self.model._n_updates:
            return self
        model = self.model
        arguments = model.observation_space, model.action_space, model.lr_schedule
        # The model's own recipe: a policy's `_get_constructor_parameters` leaves some out.
        sde = {"use_sde": model.use_sde} if isinstance(model, OnPolicyAlgorithm) else {}
        return PolicyAgent(model, model.policy_class(*arguments, **sde | model.policy_kwargs))

    def undo_mixed_update(self) -> None:
        """After an update: discard it if the weights were replaced in the middle of its rollout."""
        if self._assigned is not None:
            self.weights = self._assigned
            self._assigned = None

    def note_learning_rate(self) -> None:
        self._rates = self.model.learning_rate, self._optimizer_rate()

    def keep_learning_rate(self) -> None:
        """Make a change since `note_learning_rate` last. SB3 would overwrite or ignore it."""
        setting, applied = self._rates
        if (rate := self._optimizer_rate()) != applied:
            self.model.learning_rate = rate
        if self.model.learning_rate is not setting:
            self.model._setup_lr_schedule()

    @contextmanager
    def keeping_exploration(self) -> Iterator[None]:
        """Make a change of DQN's `exploration_rate` last. SB3 rewrites it on every step."""
        model: Any = self.model
        before = getattr(model, "exploration_rate", None)
        yield
        if (rate := getattr(model, "exploration_rate", None)) != before:
            model.exploration_initial_eps = model.exploration_final_eps = rate
            model.exploration_schedule = ConstantSchedule(float(model.exploration_rate))

    def _optimizer_rate(self) -> float:
        return self._optimizers[0].param_groups[0]["lr"]
