"""How hard to cut back and to boost each kind of agent. docs/reactions.md has the figures."""

from typing import Any, NamedTuple

import numpy as np

from gym_switchmaze.rules import Array
from switchmaze_agents.agent import Agent
from switchmaze_agents.policy_search import PolicySearch
from switchmaze_agents.sga import SGA
from switchmaze_agents.tabular import TabularAgent


class Remedy(NamedTuple):
    """The defaults are cautious, for an agent of which nothing is known."""

    #: A cut keeps this share of what the weights have learned,
    keep: float = 0.4
    #: and adds this share of the largest.
    hope: float = 0.0
    #: A policy is stuck once it has missed this many goals at its best rate so far,
    patience: float = 600.0
    #: and has had this many steps.
    least_wait: float = 0.0
    #: In a new world, this many stuck policies are first replaced by one near the best so far,
    searches: int = 0
    #: with this much patience,
    search_patience: float = 60.0
    #: keeping this share of the best,
    search_keep: float = 0.7
    #: and adding noise of this many times its size.
    search_noise: float = 0.7
    #: A boost multiplies the learning rate by this,
    learning: float = 1.0
    #: goes this share of the way to acting at random,
    exploration: float = 0.0
    #: and halves in this many steps.
    half_life: float = 2000.0
    #: Whether a boost follows every change of world, and not only a cut.
    eager: bool = False

    def record(self) -> Array:
        """As rules read it."""
        return np.array([tuple(self)], (np.record, [(name, float) for name in self._fields]))


#: Scaling would not alter a table's choices, so it restarts from a faint hope. Tried actions fade
#: below that, so the agent explores in an orderly way, yet real rewards soon outweigh it.
TABLE = Remedy(keep=0.0, hope=1e-3, learning=5.0)
#: SGA's gradient often leads it to a dead end, and so frequent, noisy restarts pay.
LINEAR = Remedy(least_wait=1000.0, searches=1000, learning=4.0, eager=True)
#: Nor would scaling alter which action scores highest in `policy-search`.
AFRESH = Remedy(keep=0.0)
#: A cut costs a network its running rollout or its replay, so it first gets time to learn.
DEEP = Remedy(patience=40.0, least_wait=6000.0, learning=10.0, exploration=0.05, half_life=30_000.0)


def remedy_for(agent: Any) -> Remedy:
    if isinstance(own := getattr(agent, "remedy", None), Remedy):
        return own
    kinds = {TabularAgent: TABLE, SGA: LINEAR, PolicySearch: AFRESH}
    return next((kinds[kind] for kind in kinds if isinstance(agent, kind)), Remedy())


def is_boostable(agent: Any) -> bool:
    return agent.boostable if isinstance(agent, Agent) else callable(getattr(agent, "boost", None))
