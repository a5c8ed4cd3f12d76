"""Keeps one run's detectors from another's."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from gym_switchmaze.runtime.part import Part, label_of

# By the id of each part that has been in a run: the part, and the claim of its latest run.
_used: WeakValueDictionary[int, Any] = WeakValueDictionary()
_claims: WeakValueDictionary[int, "Claim"] = WeakValueDictionary()


class Claim:
    """One run's hold on its parts. It lasts until another run takes one of them."""

    def __init__(self, parts: Iterable[Any]) -> None:
        self._parts = [part for part in parts if part is not None]
        #: The label of a part that another run has taken, or "".
        self.lost = ""

    def renew(self) -> None:
        self.lost = ""
        for part in self._parts:
            if (holder := _claims.get(id(part), self)) is not self:
                holder.lost = label_of(part)
            _claims[id(part)] = self
            with suppress(TypeError):  # a class with slots
                _used[id(part)] = part

    def warn_of_memories(self) -> None:
        """For a seeded run, which is meant to be independent of any other."""
        for part in self._parts:
            remembers = part.remembers if isinstance(part, Part) else getattr(part, "__dict__", {})
            if remembers and _used.get(id(part)) is part:
                afresh = "its `fresh()`" if isinstance(part, Part) else "a new one"
                warnings.warn(
                    f"this {label_of(part)} has been in an earlier run and remembers that run's "
                    f"last world, so a new seeded run looks like a change to it. To start afresh, "
                    f"pass {afresh}; to go on from the earlier run, leave out the seed.",
                    stacklevel=4,
                )

    def error(self) -> ValueError:
        return ValueError(
            f"the same {self.lost} object watches two envs at once, and would take their steps for "
            "one stream. Make new detectors for each copy, inside the function that makes its env"
        )


def checked_detectors(detectors: Sequence[Any]) -> list[Any]:
    if isinstance(detectors, str) or not isinstance(detectors, Sequence):
        raise TypeError(f"detectors must be a list, such as [StepAngle()]; got {detectors!r}")
    for detector in detectors:
        if isinstance(detector, type) or not hasattr(detector, "update"):
            raise TypeError(
                "a detector is an object with update(transition, weights), such as StepAngle(); "
                f"got {detector!r}"
            )
    if len({id(detector) for detector in detectors}) < len(detectors):
        raise ValueError("the same detector object is listed twice, and would see each step twice")
    return list(detectors)


def check_weights(weights: object) -> None:
    if weights is not None and not callable(weights):
        raise TypeError("weights must be a function, such as lambda: agent.weights")
