"""Opens `recall`'s checkpoints of format 1.

They hold counts under another hash, and not the transitions themselves. So the counts wait here,
and each moves to its present cell when its transition next occurs.
"""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime.rng import MASK, scramble
from gym_switchmaze.runtime.symbols import symbol_of
from switchmaze_agents.reactions.contexts import CELLS, MOST_COUNT, Contexts, cells_of
from switchmaze_agents.reactions.remedy import Remedy

_NAMES = {
    "contexts.situations": "inherited.situations",
    "contexts.outcomes": "inherited.outcomes",
    **{name: f"library.{name}" for name in ("policies", "last_used", "known", "current")},
    "shelve": "library.to_shelve",
    "fetch": "library.to_fetch",
    "shrink": "library.to_cut",
    "patience": "backed_off",
}


def renamed(old: dict[str, Array]) -> dict[str, Array]:
    """The stored arrays under their present names, with the delayed transitions counted."""
    arrays = {_NAMES.get(name, name): array.copy() for name, array in old.items()}
    for name in "keep", "hope", "delayed", "delayed_count":
        del arrays[name]
    arrays["backed_off"] /= Remedy().patience
    delayed = old["delayed"][0, : old["delayed_count"][0]]
    for name, cells in zip(("situations", "outcomes"), delayed.T, strict=True):
        np.add.at(arrays[f"inherited.{name}"][0, :, old["current"][0]], cells, 1)
        arrays[f"inherited.{name}"][..., -1] = 0  # a running trial's
    return arrays


class Inherited:
    def __init__(self, contexts: Contexts) -> None:
        self.situations, self.outcomes = np.zeros_like([contexts.situations, contexts.outcomes])

    def arrays(self) -> Iterator[tuple[str, Array]]:
        yield from (
            ("inherited.situations", self.situations),
            ("inherited.outcomes", self.outcomes),
        )

    def hand_over(self, contexts: Contexts, transition: Transition) -> None:
        """Move the counts of a transition that is about to be used."""
        obs, action, next_obs = (symbol_of(transition[at]) for at in (0, 1, 3))
        terminated = bool(transition.terminated)
        step: Any = SimpleNamespace(obs=[obs], action=[action], next_obs=[next_obs])
        step.reward, step.terminated = [transition.reward], [terminated]
        with np.errstate(over="ignore"):  # hashes wrap
            cells = cells_of(step, 0)
        situation = scramble((scramble(obs & MASK) + action + 1) & MASK)
        outcome = scramble((situation + 2 * next_obs + terminated) & MASK)
        for old, new in (
            (self.situations[0, situation % CELLS], contexts.situations[0, cells[0]]),
            (self.outcomes[0, outcome % CELLS], contexts.outcomes[0, cells[1]]),
        ):
            if old.any():
                new[:] = np.minimum(new + old * ~contexts.overwritten[0], MOST_COUNT)
                old[:] = 0
