"""Checks the phases of any env, and puts the env into them."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_switchmaze.env import SwitchMazeEnv
from gym_switchmaze.runtime import checks
from gym_switchmaze.scenario.phases import is_numeric, listed_phases, resolved
from gym_switchmaze.switching import attributes, derived
from gym_switchmaze.switching.attributes import kept, same
from gym_switchmaze.switching.disturbance import Disturbance
from gym_switchmaze.switching.twins import Twins, spaces_changed

Values = dict[str, Any]


class Change(NamedTuple):
    """One phase, checked."""

    #: Attributes by path and the constructor's keywords by name.
    values: Values
    disturbance: Disturbance = Disturbance()
    function: Callable[[Any], Any] | None = None


class Phases:
    """Call `enter` at a switch, and then `approach` until its share is 1."""

    def __init__(self, env: gym.Env, phases: Any) -> None:
        self._core = env.unwrapped
        self._twins = Twins(self._core)
        #: The value as made of all that has been or will be changed.
        self._made: Values = {}
        #: Keywords that are no attributes, and so change only at a reset.
        self._late: set[str] = set()
        self.changes: list[Change] = []
        self._built: dict[str, Values] = {}  # what each phase's keywords give, by their text
        for index, phase in enumerate(listed_phases(phases)):
            with checks.at(f"phases[{index}]"):
                self.changes.append(self._checked(phase, env))
                keywords = self._keywords(self.changes[-1].values)
                self._built[repr(keywords)] = self._build(keywords)
        self._twins.trust()
        self.disturbance = self._old_disturbance = Disturbance()
        self._change = Change({})
        self._now: Values = {}
        self._old: Values = {}
        self._written: Values = {}

    def needs_reset(self, phase: int) -> bool:
        wanted = self.changes[phase].values
        return any(
            not same(self._value(wanted, key), self._value(self._now, key)) for key in self._late
        )

    def enter(self, phase: int) -> None:
        self._old, self._old_disturbance = self._now, self.disturbance
        if self._change.function is not None:
            # What has moved on since the function set it is the env's state, and is not put back.
            self._written = {
                path: value
                for path, value in self._written.items()
                if same(attributes.read(self._core, path), value)
            }
            self._old = {path: self._old[path] for path in self._written}
        self._change = self.changes[phase]
        if self._change.function is not None:
            self._write({})
            self._change = self._change._replace(values=self._call(self._change.function))

    def approach(self, share: float, at_reset: bool) -> bool:
        """Put that share of the change in force. Returns whether none of it is left."""
        wanted, disturbance = self._change.values, self._change.disturbance
        if share < 1:
            wanted = {
                key: _between(self._value(self._old, key), self._value(wanted, key), share)
                for key in self._old | wanted
            }
            disturbance = self._old_disturbance.toward(disturbance, share)
        held = [] if at_reset else [key for key in self._late if key in wanted | self._now]
        done = all(same(self._value(wanted, key), self._value(self._now, key)) for key in held)
        self._write(wanted | {key: self._value(self._now, key) for key in held})
        self.disturbance = disturbance
        return done and share == 1

    def reapply(self) -> None:
        """For an env that has been made again."""
        self._write(self._now)

    def values_in(self, phase: int, names: Iterable[str]) -> Values | None:
        """At least those attributes in a phase, if they can be known without entering it."""
        change = self.changes[phase]
        if change.function or any("." in key or "[" in key for key in change.values):
            return None
        # Not vars(): asking for an object's dict slows all its steps by a tenth in Python 3.11.
        own = {name: getattr(self._core, name) for name in names if hasattr(self._core, name)}
        return own | self._made | self._attributes(change.values)

    def _value(self, values: Values, key: str) -> Any:
        made = self._twins.keywords.get(key) if key in self._late else self._made[key]
        return values.get(key, made)

    def _keywords(self, values: Values) -> Values:
        """Those that need a twin: an env with tables builds them from its attributes only once."""
        stale = self._twins.keywords if derived.has_tables(self._core) else ()
        return {
            key: value
            for key, value in values.items()
            if (key in self._late or key in stale) and not same(value, self._value({}, key))
        }

    def _build(self, keywords: Values) -> Values:
        built = self._twins.differences(keywords) if keywords else {}
        for name in built.keys() - self._made.keys():
            self._made[name] = getattr(self._core, name, None)
        return built

    def _attributes(self, values: Values) -> Values:
        keywords = self._keywords(values)
        built = self._built.get(repr(keywords))
        built = self._build(keywords) if built is None else built
        return built | {
            k: v for k, v in values.items() if k not in self._late and k not in keywords
        }

    def _write(self, values: Values) -> None:
        wanted = self._attributes(values)
        # Inner paths are put back first, and written last.
        for path in sorted(self._written.keys() - wanted.keys(), reverse=True):
            attributes.write(self._core, path, self._made[path])
        for path in sorted(wanted):
            attributes.write(self._core, path, wanted[path])
        derived.refresh(self._core, self._written | wanted, wanted)
        self._now, self._written = values, wanted

    def _call(self, function: Callable[[Any], Any]) -> Values:
        """What a function changes."""
        core = self._core
        spaces = core.observation_space, core.action_space
        before = {path: kept(value) for path, value in attributes.settable(core)}
        function(core)
        if (core.observation_space, core.action_space) != spaces:
            raise spaces_changed(f"the phase {function!r}")
        changed: Values = {}
        for path, value in attributes.settable(core):
            old, inside = before.get(path), path.startswith(tuple(f"{each}." for each in changed))
            # A wrapped C struct is a new object each time that it is read.
            rewrapped = "." in path and not attributes.is_data(value) and type(value) is type(old)
            if not (inside or rewrapped or same(old, value)):
                changed[path], self._made[path] = kept(value), old
        return changed

    def _checked(self, phase: Any, env: gym.Env) -> Change:
        if callable(phase):
            inspect.signature(phase).bind(self._core)
            return Change({}, function=phase)
        if not isinstance(phase, Mapping) or not all(isinstance(key, str) for key in phase):
            raise ValueError(f"a phase is a dict of names, or a function of the env; got {phase!r}")
        values, outside = {}, {}
        for key, value in self._flat(phase).items():
            own = self._is_attribute(key) or key in self._twins.keywords
            if key in Disturbance._fields and (not own or isinstance(self._core, SwitchMazeEnv)):
                outside[key] = value
            else:
                values[key] = self._checked_value(key, value)
        derived.check_effect(self._core, values, self._twins.keywords)
        return Change(values, Disturbance.checked(outside, env))

    def _flat(self, phase: Mapping[str, Any], prefix: str = "") -> Values:
        """TOML reads an unquoted `model.opt.gravity` as nested tables."""
        flat: Values = {}
        for name, value in phase.items():
            path = f"{prefix}{name}"
            nested = isinstance(value, Mapping) and value.keys() != {"times"} and value
            if (
                nested
                and self._has(path)
                and not attributes.is_data(attributes.read(self._core, path))
            ):
                flat |= self._flat(value, f"{path}.")
            else:
                flat[path] = value
        return flat

    def _has(self, path: str) -> bool:
        try:
            attributes.read(self._core, path)
        except LookupError:
            return False
        return True

    def _is_attribute(self, path: str) -> bool:
        """Whether it is there, is no method, and can be assigned."""
        if not self._has(path):
            return False
        value = attributes.read(self._core, path)
        try:
            if inspect.ismethod(value):
                return False
            attributes.write(self._core, path, value)
        except (AttributeError, TypeError, ValueError):
            return False
        return True

    def _checked_value(self, key: str, value: Any) -> Any:
        core, keywords = self._core, self._twins.keywords
        if isinstance(core, SwitchMazeEnv):
            raise ValueError(f"to change {key}, give the maze itself `layouts` or `phases`")
        if key.startswith(("observation_space", "action_space")):
            raise spaces_changed(key)
        if key in attributes.NOT_SETTINGS:
            raise ValueError(f"{key} is no part of the world, so no phase can change it")
        if self._is_attribute(key):
            self._made.setdefault(key, kept(attributes.read(core, key)))
            return attributes.fitted(key, value, self._made[key])
        if key in keywords:
            self._late.add(key)
            made = keywords[key]
            typed = isinstance(made, bool | float)  # other defaults say little of what it takes
            return (attributes.fitted if typed else resolved)(key, value, made)
        if self._has(key):
            raise ValueError(f"{key} cannot be assigned, so no phase can change it")
        if self._twins.takes_others and key.isidentifier() and self._is_passed_on(key, value):
            self._late.add(key)
            return value
        try:
            attributes.read(core, key)
        except LookupError as error:
            known = [*keywords, *Disturbance._fields]
            hint = "" if "?" in str(error) else attributes.near_names(key, known)
            raise ValueError(
                f"unknown key {key!r}: {error.args[0]}{hint} "
                "`switchmaze list ENV` shows what can change"
            ) from None

    def _is_passed_on(self, key: str, value: Any) -> bool:
        try:
            return bool(self._twins.differences({key: value}))
        except ValueError:
            return False


def _between(old: Any, new: Any, share: float) -> Any:
    """Numbers move by that share, whole ones in whole steps. Anything else changes at once."""
    if not (is_numeric(old) and is_numeric(new)) or np.shape(old) != np.shape(new):
        return new
    start, end = np.asarray(old), np.asarray(new)
    with np.errstate(invalid="ignore"):
        values = np.where(np.isfinite(start) & np.isfinite(end), start + share * (end - start), end)
    kind = np.result_type(start, end)
    values = (values if kind.kind == "f" else values.round()).astype(kind)
    return values if isinstance(new, np.ndarray) else values.tolist()
