"""The interface of a reaction, and the base of the compiled ones."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.linking import Access
from gym_switchmaze.runtime.steps import ALARMS, BOOSTS, REWRITES
from switchmaze_agents.agent import Agent
from switchmaze_detectors.detector import Listener


class AnyReaction(Protocol):
    """All that a reaction of your own needs. It may also have `label`, `start` and `stop`.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from switchmaze_agents import QLearning, train
    >>> from switchmaze_detectors import Oracle
    >>> class Explore:
    ...     def update(self, transition, change_age, agent):
    ...         if change_age:
    ...             agent.epsilon = 0.5
    >>> env = gym.make("SwitchMaze-v0", clock="steps", switch_at=[10])
    >>> agent = QLearning(env.observation_space, env.action_space)
    >>> train(env, agent, [Oracle()], steps=20, reaction=Explore()).reaction, agent.epsilon
    ('Explore', 0.5)

    References
    ----------
    docs/reactions.md.
    """

    def update(self, transition: Transition, change_age: int, agent: Any) -> object:
        """See one step, after the agent has. `change_age` is 0 unless there is an alarm."""


def checked_reaction(reaction: Any) -> Any:
    if reaction is None:
        return None
    try:
        inspect.signature(reaction.update).bind("transition", "change_age", "agent")
    except (AttributeError, TypeError, ValueError):
        raise TypeError(
            "a reaction is an object with update(transition, change_age, agent), such as Reset(); "
            f"got {reaction!r}"
        ) from None
    return reaction


def notify(reaction: Any, event: str, agent: Any) -> None:
    """Call a reaction's `start` or `stop`, if it has one."""
    if hasattr(reaction, event):
        getattr(reaction, event)(agent)


@dataclass(eq=False)
class Reaction(Listener):
    """The base of reactions that are written as rules, and so also run in the compiled loop.

    A subclass's `allocate` returns a state with `origin`, the weights of an untrained agent, and
    two rules. `watch` sees every step and alarm, and may call `steps.ask_to_rewrite`. `replace`
    then changes `steps.weights` in the lanes that asked, or clears `steps.rewrite` where it only
    read them. `watch` may also boost the agent, through `steps.extra_learning` and
    `steps.extra_exploration`.

    Examples
    --------
    >>> import tempfile
    >>> from switchmaze_agents import Shrink
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Shrink(keep=0.5).save(f"{folder}/reaction.npz")
    ...     Reaction.load(f"{folder}/reaction.npz").label
    'shrink(keep=0.5)'

    References
    ----------
    docs/architecture.md.
    """

    #: Whether, with many copies of the env, it is given the steps of each in turn.
    pools_copies: ClassVar[bool] = False
    _rules = ("watch", "replace")
    _training, _copy = False, 0

    def start(self, agent: Any) -> None:
        """Meet the agent, before it trains. Its `weights` must be an array that can be assigned."""
        count = self._weight_count(agent)
        if self._steps is None:
            self._start(count)
            self.fit(self._state, agent)
        if count != len(self._steps.weights):
            raise ValueError(f"this {self.label} has already been used with another kind of agent")
        self.adapt(self._state, agent)
        self._training = True
        if self._is_boosting():
            self._boost(agent)

    def stop(self, agent: Any) -> None:
        """Training is over, so leave the agent unboosted. `start` takes up the boost again."""
        self._training = False
        if self._is_boosting():
            agent.boost(1.0, 0.0)

    def fit(self, state: Any, agent: Any) -> None:
        """Fill in the parts of a fresh state that depend on the agent."""
        if len(state.origin) and not isinstance(agent, Agent):  # ours begin at zero
            state.origin[:] = np.ravel(agent.weights)

    def adapt(self, state: Any, agent: Any) -> None:
        """Fill in what depends on the kind of agent and is not saved, each time training starts."""

    def update(self, transition: Transition, change_age: int, agent: Any) -> bool:
        """See one step; `change_age` is 0 or an alarm's. Returns True if it set the weights."""
        if not self._training:
            self.start(agent)
        steps, was_boosting = self._steps, self._is_boosting()
        steps.alarm[0] = change_age
        steps.alarm_count[0] = change_age > 0
        if self.uses_weights:
            steps.weights[:, 0] = np.ravel(agent.weights)
        self._feed(transition)
        if was_boosting or self._is_boosting():
            self._boost(agent)
        rewritten = False
        if steps.rewrite[0]:
            weights = np.asarray(agent.weights)
            steps.weights[:, 0] = weights.ravel()
            (replace,) = self._calls
            replace()
            if rewritten := bool(steps.rewrite[0]):
                agent.weights = steps.weights.reshape(weights.shape).astype(weights.dtype)
            steps.rewrite[0] = steps.rewrite_count[0] = 0
        return rewritten

    def update_copies(self, transitions: Sequence[Transition], change_age: int, agent: Any) -> None:
        """See one step of each copy of the env. `change_age` is in the steps of one."""
        for self._copy, transition in enumerate(transitions):
            self.update(transition, 0 if self._copy else change_age * len(transitions), agent)
        self._copy = 0

    def fresh_state(self, lanes: int, weight_count: int) -> Any:
        state = super().fresh_state(lanes, weight_count)
        if np.shape(getattr(state, "origin", ())) != (weight_count,):
            raise TypeError(
                f"the state of {self.label} needs the field `origin: Array`, allocated as "
                "np.zeros(weight_count)"
            )
        return state

    def _weight_count(self, agent: Any) -> int:
        if getattr(agent, "weights", None) is None:
            raise ValueError(f"{self.label} replaces the agent's weights, but it has none")
        return np.size(agent.weights)

    def _is_boosting(self) -> bool:
        return bool(self._steps.extra_learning.item(0) or self._steps.extra_exploration.item(0))

    def _boost(self, agent: Any) -> None:
        agent.boost(1 + self._steps.extra_learning.item(0), self._steps.extra_exploration.item(0))

    def _attributes(self) -> dict[str, Any]:
        return {key: value for key, value in super()._attributes().items() if key != "_training"}

    def _access(self, rule_name: str) -> Access:
        if rule_name == "watch":
            return Access(self._readable() + ALARMS, REWRITES + BOOSTS)
        # By now the clock may have moved on to the next episode.
        return Access({*self._readable(), *ALARMS} - {"episode_start"}, ("weights", *REWRITES))

    def _arrays(self) -> Any:
        yield from super()._arrays()
        if self._state is not None:
            yield "origin", self._state.origin
            yield from ((f"steps.{name}", getattr(self._steps, name)) for name in BOOSTS)

    def _from_format_1(self, arrays: dict[str, Array]) -> dict[str, Array]:
        started = self._state is not None
        return arrays | {f"steps.{name}": np.zeros(1) for name in BOOSTS if started}
