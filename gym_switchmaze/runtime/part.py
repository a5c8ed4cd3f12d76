"""What built-in agents, detectors and reactions share: settings, a compiled state, checkpoints."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from gym_switchmaze.rules import Array, lane_arrays
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.compiler import is_ours
from gym_switchmaze.runtime.inbox import Inbox
from gym_switchmaze.runtime.linking import Access, Link
from gym_switchmaze.runtime.storage import read_checkpoint, write_checkpoint

#: What bad settings may raise. Gymnasium's older spaces assert.
_DAMAGE = ArithmeticError, AssertionError, LookupError, MemoryError, TypeError, ValueError


@dataclass(eq=False)
class Part:
    """A dataclass of settings, which runs as a block of one lane when called from Python."""

    name: ClassVar[str]
    _state: ClassVar[Any] = None
    _steps: ClassVar[Any] = None

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "name") and not is_ours(cls):
            cls.name = cls.__name__

    def __post_init__(self) -> None:
        """Check the settings. It runs again before first use, in case any were assigned."""

    def __setattr__(self, name: str, value: Any) -> None:
        # Compiled code holds its own copy of the settings, and would ignore a plain assignment.
        if self._state is not None and name in self.settings:
            self._change_setting(name, value)
        else:
            super().__setattr__(name, value)

    @property
    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def label(self) -> str:
        """The name in tables, with any settings that are not the default."""
        changed = [
            f"{field.name}={getattr(self, field.name)}"
            for field in fields(self)
            if field.repr and getattr(self, field.name) != field.default
        ]
        name = vars(type(self)).get("name", type(self).__name__)
        return f"{name}({', '.join(changed)})" if changed else name

    def fresh(self) -> Self:
        """A new part with the same settings, which has seen and learned nothing."""
        part = object.__new__(type(self))
        vars(part).update(self._attributes())
        part.__post_init__()
        return part

    @property
    def remembers(self) -> bool:
        """Whether it holds anything from the steps that it has seen."""
        return self._state is not None and any(True for _ in lane_arrays(self._state))

    def abandon_episode(self) -> None:
        """Say that the next transition follows a reset, though no episode has ended."""
        if self._steps is not None:
            self._steps.episode_start[0] = self._steps.time[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint from which `load` continues exactly: a .npz file, without pickle."""
        write_checkpoint(path, {"name": self.name, **self._description()}, dict(self._arrays()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a checkpoint of this class or of a subclass."""
        header, arrays = read_checkpoint(path)
        kinds = {kind.name: kind for kind in reversed(_family(cls)) if hasattr(kind, "name")}
        kind = kinds[checks.one_of(f"the part saved in {path}", header.get("name"), kinds)]
        try:
            part = kind._from_description(header)
            arrays = part._from_format_1(arrays) if header["format"] == 1 else arrays
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged: its settings give {error!r}") from error
        targets = dict(part._arrays())
        for name in targets.keys() | arrays.keys():
            stored, target = arrays.get(name), targets.get(name)
            if stored is None or target is None:
                raise ValueError(f"{path} is damaged: its array {name} is missing or unknown")
            if (stored.shape, stored.dtype) != (target.shape, target.dtype):
                raise ValueError(f"{path} is damaged: {name} has the wrong shape or type")
            target[...] = stored
        return part

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return self._attributes() | {"_started": self._description()}, dict(self._arrays())

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Array]]) -> None:
        attributes, arrays = state
        description = attributes.pop("_started")
        vars(self).update(attributes)
        self._resume(description)
        vars(self).update(attributes)
        for name, target in self._arrays():
            target[...] = arrays[name]

    def _attributes(self) -> dict[str, Any]:
        transient = ("_state", "_steps", "_inbox", "_calls", "_inputs")
        return {key: value for key, value in vars(self).items() if key not in transient}

    def _from_format_1(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """Stored arrays, as those that this release keeps."""
        return arrays

    def _change_setting(self, name: str, value: Any) -> None:
        raise AttributeError(f"{name} is fixed once {self.label} is in use; make a new one")

    def _access(self, rule_name: str) -> Access:
        """What one of its rules may use of `Steps`."""
        raise NotImplementedError

    def _attach(self, state: Any, weights: Array, fed: str, *others: str) -> None:
        """Adopt a one-lane state. The inbox feeds one rule, and the `others` become `_calls`."""
        self._inbox = Inbox(self, fed, state, weights)
        calls = [Link(self, name, state, self._inbox.steps).bound() for name in others]
        vars(self).update(_state=state, _steps=self._inbox.steps)
        self._calls: list[Callable[[], None]] = calls

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        if self._state is not None:
            yield from lane_arrays(self._state)
            yield "steps.time", self._steps.time
            yield "steps.episode_start", self._steps.episode_start

    def _description(self) -> dict[str, Any]:
        """What `_from_description` needs to rebuild this part, empty, as JSON values."""
        return {"settings": self.settings}

    def _resume(self, description: dict[str, Any]) -> None:
        """Allocate the state that `description` tells of."""
        raise NotImplementedError

    @classmethod
    def _from_description(cls, description: dict[str, Any]) -> Self:
        part = cls(**description["settings"])
        part._resume(description)
        return part


def label_of(part: object) -> str:
    """The name in tables of any agent, detector or reaction, ours or a user's."""
    return str(getattr(part, "label", None) or getattr(part, "name", None) or type(part).__name__)


def _family(kind: type[Any]) -> list[type[Any]]:
    return [kind, *(member for child in kind.__subclasses__() for member in _family(child))]
