"""The base of the compiled reactions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.runtime.linking import Access
from gym_switchmaze.runtime.steps import ALARMS, REWRITES
from switchmaze_agents.agent import Agent
from switchmaze_detectors.detector import Listener


@dataclass(eq=False)
class Reaction(Listener):
    """The base of reactions that are written as rules, and so also run in the compiled loop.

    A subclass's `allocate` returns a state with `origin`, the weights of an untrained agent, and
    two rules. `watch` sees every step and alarm, and may call `steps.ask_to_rewrite`. `replace`
    then changes `steps.weights` in the lanes that asked, or clears `steps.rewrite` where it only
    read them.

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

    _rules = ("watch", "replace")

    def start(self, agent: Any) -> None:
        """Meet the agent, before it trains. Its `weights` must be an array that can be assigned."""
        if getattr(agent, "weights", None) is None:
            raise ValueError(f"{self.label} replaces the agent's weights, but it has none")
        if self._steps is None:
            self._start(np.size(agent.weights))
            self.fit(self._state, agent)
        if np.size(agent.weights) != len(self._steps.weights):
            raise ValueError(f"this {self.label} has already been used with another kind of agent")

    def fit(self, state: Any, agent: Any) -> None:
        """Fill in the parts of a fresh state that depend on the agent."""
        if not isinstance(agent, Agent):  # ours begin at zero, however trained they are now
            state.origin[:] = np.ravel(agent.weights)

    def update(self, transition: Transition, change_age: int, agent: Any) -> bool:
        """See one step; `change_age` is 0 or an alarm's. Returns True if it changed the agent."""
        if self._state is None:
            self.start(agent)
        steps = self._steps
        steps.alarm[0] = change_age
        steps.alarm_count[0] = change_age > 0
        if self.uses_weights:
            steps.weights[:, 0] = np.ravel(agent.weights)
        self._feed(transition, "watch")
        rewritten = False
        if steps.rewrite[0]:
            weights = np.asarray(agent.weights)
            steps.weights[:, 0] = weights.ravel()
            self._calls["replace"]()
            if rewritten := bool(steps.rewrite[0]):
                agent.weights = steps.weights.reshape(weights.shape).astype(weights.dtype)
            steps.rewrite[0] = steps.rewrite_count[0] = 0
        return rewritten

    def fresh_state(self, lanes: int, weight_count: int) -> Any:
        state = super().fresh_state(lanes, weight_count)
        if np.shape(getattr(state, "origin", ())) != (weight_count,):
            raise TypeError(
                f"the state of {self.label} needs the field `origin: Array`, allocated as "
                "np.zeros(weight_count)"
            )
        return state

    def _access(self, rule_name: str) -> Access:
        if rule_name == "watch":
            return Access(self._readable() + ALARMS, REWRITES)
        # By now the clock may have moved on to the next episode.
        return Access({*self._readable(), *ALARMS} - {"episode_start"}, ("weights", *REWRITES))

    def _arrays(self) -> Any:
        yield from super()._arrays()
        if self._state is not None:
            yield "origin", self._state.origin
