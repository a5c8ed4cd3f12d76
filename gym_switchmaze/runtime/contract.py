"""The checks that detectors and agents share. Each raises an AssertionError that says what to do.

A part is given a list of inputs through `answer(part, one_input)`, and its answers are compared.
"""

import inspect
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from gym_switchmaze.runtime.part import Part, label_of

Answer = Callable[[Any, Any], Any]

_MUTABLE = list, dict, set, bytearray, np.ndarray
OWN_GENERATOR = (
    "Draw all randomness from a generator of its own, such as "
    "`self.rng = np.random.default_rng(seed)`, and keep all state on `self`"
)


def fail(part: object, breach: str) -> NoReturn:
    raise AssertionError(f"{label_of(part)} {breach}")


def check_interface(part: object, *calls: str) -> None:
    """Each of `calls` is written as in `update(transition, weights)`."""
    if isinstance(part, type):
        raise TypeError(f"pass an object, such as {part.__name__}(...), and not its class")
    for call in calls:
        name, arguments = call.rstrip(")").split("(")
        try:
            inspect.signature(getattr(part, name)).bind(*arguments.split(","))
        except (AttributeError, TypeError):
            fail(part, f"needs the method `{name}(self, {arguments})`")


def copy_of(part: Any) -> Any:
    try:
        return deepcopy(part)
    except Exception as error:
        fail(
            part,
            f"cannot be copied ({error}). Each copy of a vector env needs its own, so keep open "
            "files, locks and generators out of its attributes, or define __deepcopy__",
        )


def check_untouched(part: object, given: Any, kept: Any, name: str) -> None:
    if not data_equivalence(given, kept, exact=True):
        fail(
            part,
            f"changed the {name} that it was given, which others use too. Work on a copy, such as "
            "`np.array(value)`, and beware of `+=` on an array that it has kept",
        )


@contextmanager
def sharing_nothing(part: object) -> Iterator[None]:
    """Fail if the code inside changes what all objects of the part's class have in common."""
    shared = {
        f"{kind.__name__}.{name}": value
        for kind in type(part).__mro__
        for name, value in vars(kind).items()
        if isinstance(value, _MUTABLE) and not name.startswith("__")
    }
    before = {name: repr(value) for name, value in shared.items()}
    yield
    for name, value in shared.items():
        if repr(value) != before[name]:
            fail(
                part,
                f"keeps state in `{name}`, which belongs to the class, so that one run leaks into "
                "the next. Create it in __init__, on `self`",
            )


def first_difference(ours: Sequence[Any], theirs: Sequence[Any]) -> int:
    """The step, from 1, at which two lists of answers first differ, or 0."""
    pairs = enumerate(zip(ours, theirs, strict=True), 1)
    return next((step for step, pair in pairs if not np.array_equal(*pair)), 0)


def check_repeats(
    twin: Any, answer: Answer, inputs: Sequence[Any], expected: Sequence[Any]
) -> None:
    """`twin` is new, and made just as the part was that gave the `expected` answers."""
    half = len(inputs) // 2
    answers = [answer(twin, each) for each in inputs[:half]]
    copies = {"copy.deepcopy": copy_of(twin), **_reloaded(twin)}
    answers += [answer(twin, each) for each in inputs[half:]]
    if step := first_difference(answers, expected):
        fail(twin, f"does not repeat: the same run differed at step {step:,}. {OWN_GENERATOR}")
    for way, copy in copies.items():
        answers[half:] = [answer(copy, each) for each in inputs[half:]]
        if step := first_difference(answers, expected):
            fail(
                twin,
                f"does not survive {way}: a copy made after step {half:,} differed from the "
                f"original at step {step:,}. Keep all state in "
                + ("PerLane fields of its rule" if isinstance(twin, Part) else "plain attributes"),
            )


def _reloaded(part: Any) -> dict[str, Any]:
    if not isinstance(part, Part):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        try:
            part.save(path := Path(folder, "part.npz"))
        except TypeError:
            return {}  # its settings are more than a checkpoint holds, which `save` says itself
        return {"save and load": type(part).load(path)}
