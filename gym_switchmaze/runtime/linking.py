"""Joins a part's rules to its state and to `Steps`, for Python and for the compiled loop.

A rule that a user wrote gives the right result or an exception that names it. So it is compiled
with bounds checks, sees only the fields of `Steps` that every loop fills for it, and can write only
to its own runs' state and to its outputs. Built-in rules skip all this, for speed.
"""

import re
from collections import namedtuple
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from gym_switchmaze.rules import is_rule, is_state
from gym_switchmaze.runtime import compiler
from gym_switchmaze.runtime.compiler import COMPILE_ERRORS, Pinned, address_of, bind
from gym_switchmaze.runtime.states import (
    classes_in,
    read_only,
    shared_fields,
    with_shared_read_only,
)
from gym_switchmaze.runtime.steps import SYMBOLS, Steps

_ADVICE = {
    **dict.fromkeys(SYMBOLS, "it needs `uses_symbols = True` on its class, and a step to read"),
    "weights": "it needs `uses_weights = True` on its class",
    "switched": "that is the ground truth",
}
# Where numba says that the trouble is: a file and line, then the line itself.
_PLACE = re.compile(r'File "(.*)", line (\d+):\n(?:.+\n)*?(.+)\n *\^')


class Access(NamedTuple):
    """The fields of `Steps` that a rule may use."""

    reads: Collection[str]
    writes: Collection[str] = ()


def is_users(state: Any) -> bool:
    """Whether any class in a state is not built in."""
    return not (is_state(state) and all(map(compiler.is_ours, classes_in(state))))


class Link:
    """One rule of a part, compiled for one state and one `Steps`."""

    def __init__(self, part: Any, name: str, state: Any, steps: Steps) -> None:
        self.checked = is_users(state)
        self._title = f"the rule {type(state).__name__}.{name} of {part.label}"
        self._function = getattr(type(state), name, None)
        if not callable(self._function):
            raise TypeError(f"{self._title} is missing: define `def {name}(self, steps)`")
        if self.checked:
            self._writes = (access := part._access(name)).writes
            state, steps = with_shared_read_only(state), _restricted(steps, access)
        self._states = Pinned(state), Pinned(steps)

    def addresses(self) -> tuple[int, int, int]:
        """The arguments for `call_address`, which hold while this link lives."""
        with self._blamed():
            code = address_of(self._function, *self._states, checked=self.checked)  # type: ignore[arg-type]
        return code, self._states[0].address, self._states[1].address

    def bound(self) -> Callable[[], None]:
        with self._blamed():
            call = bind(self._function, *self._states, checked=self.checked)  # type: ignore[arg-type]
        return self.named(call)

    def named(self, call: Callable[[], None]) -> Callable[[], None]:
        """A `call` of this rule, whose errors name it if it is a user's."""

        def checked_call() -> None:
            try:
                call()
            except Exception as error:
                self.blame(error)
                raise

        return checked_call if self.checked else call

    def blame(self, error: Exception) -> None:
        """Name this rule in an error that came from it."""
        if len(error.args) > 1 or not all(isinstance(each, str) for each in error.args):
            error.add_note(f"It was raised in {self._title}.")
            return
        cause = "".join(error.args) or type(error).__name__
        if isinstance(error, IndexError):
            cause += ". To see the line, run again with NUMBA_DISABLE_JIT=1"
        elif self.checked and "read-only" in cause:
            cause = self._read_only_advice()
        error.args = (f"in {self._title}: {cause}",)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except COMPILE_ERRORS as error:
            raise TypeError(f"{self._title} cannot be compiled{self._cause(error)}") from error
        except Exception as error:
            self.blame(error)
            raise

    def _cause(self, error: Exception) -> str:
        """The heart of numba's report, which nests a page of text for each call."""
        text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
        places = [each for each in _PLACE.findall(text) if not _in_runtime(each[0])]
        where = ' at {}, line {}, "{}"'.format(*map(str.strip, places[0])) if places else ""
        if "readonly array" in "".join(re.findall(r">>> (?:setitem|i[a-z]+)\(.{14}", text)):
            return f"{where}: {self._read_only_advice()}"
        if helper := re.search(r"Untyped global name '(\w+)'.*'function'", text):
            return f"{where}: mark the function {helper[1]} with @rule"
        reasons = re.split(r"Failed in nopython mode pipeline.*\n", text.split("\nFile")[0])
        return f"{where}: {' '.join(reasons[-1].split())[:300]}"

    def _read_only_advice(self) -> str:
        advice = f"Of `steps`, it may write only to {', '.join(self._writes) or 'nothing'}."
        if shared := shared_fields(self._states[0].state):
            advice += (
                f" All runs share {', '.join(shared)}: annotate a run's own state PerLane, and "
                "working space Scratch."
            )
        return f"it writes to a read-only array. {advice}"


class _Withheld:
    """Stands in for a field of `Steps`. The compiler looks it up on the class, and Python too."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, *_: Any) -> None:
        advice = _ADVICE.get(self._name, "that is not for this kind of rule")
        raise TypeError(f"it uses steps.{self._name}, but {advice}")


def _in_runtime(file: str) -> bool:
    return Path(file).resolve().parent == Path(__file__).resolve().parent


def _restricted(steps: Steps, access: Access) -> Any:
    fields = {name: read_only(getattr(steps, name)) for name in access.reads}
    fields |= {name: getattr(steps, name) for name in access.writes}
    return _steps_with(tuple(sorted(fields)))(**fields)


@cache
def _steps_with(fields: tuple[str, ...]) -> type:
    kind = namedtuple("Steps", fields)  # type: ignore[misc]
    for name, value in vars(Steps).items():
        if name in Steps._fields and name not in fields:
            setattr(kind, name, _Withheld(name))
        elif name in ("episode_length", "passes", "raise_alarm", "ask_to_rewrite"):
            setattr(kind, name, value)
    kind._is_rule = is_rule(Steps)  # type: ignore[attr-defined]
    return kind
