"""What a constructor's keywords do to an env, found by making another one with them."""

import inspect
from collections.abc import Mapping
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from gym_switchmaze.switching.attributes import NOT_SETTINGS, is_data, same


class Twins:
    def __init__(self, core: gym.Env) -> None:
        self._spaces = core.observation_space, core.action_space
        self._maker: Any = type(core)
        if core.spec is not None and (entry := core.spec.entry_point) is not None:
            self._maker = load_env_creator(entry) if isinstance(entry, str) else entry
        parameters = inspect.signature(self._maker).parameters.values()
        named = [each for each in parameters if "VAR" not in each.kind.name]
        #: Each keyword, with its value as made.
        self.keywords = {each.name: each.default for each in named}
        self.takes_others = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._given = dict(core.spec.kwargs) if core.spec else {}
        # A lake's map may have been drawn at random.
        recalled = self.keywords.keys() if core.spec is None else {"desc"} & self.keywords.keys()
        self._given |= {name: getattr(core, name) for name in recalled if hasattr(core, name)}
        self.keywords |= self._given
        self._unsure = core if core.spec is None else None
        self._plain: dict[str, Any] | None = None

    def trust(self) -> None:
        """From here on the env may have left the state in which it was made."""
        self._unsure = None

    def differences(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """The attributes that these keywords change, with their new values."""
        if self._plain is None:
            self._plain = self._attributes({})
        plain = self._plain
        changed = {
            name: value
            for name, value in self._attributes(keywords).items()
            if name not in plain or _differ(plain[name], value)
        }
        for name in changed.keys() & plain.keys() if self._unsure else ():
            if _differ(plain[name], getattr(self._unsure, name, None)):
                raise ValueError(
                    f"changing {', '.join(keywords)} needs the keywords that the env was made "
                    "with, which it has not kept; make it with gym.make"
                )
        return changed

    def _attributes(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        given = self._given | ({"desc": None} if "map_name" in keywords else {}) | dict(keywords)
        try:
            twin = self._maker(**given).unwrapped
        except Exception as error:
            raise ValueError(f"the env cannot be made with {dict(keywords)}: {error!r}") from error
        if (twin.observation_space, twin.action_space) != self._spaces:
            raise spaces_changed(", ".join(keywords))
        return {
            name: value
            for name, value in vars(twin).items()
            if not (name in NOT_SETTINGS or name.startswith("_ezpickle"))
            and not (isinstance(value, gym.Space) or inspect.ismethod(value))
        }


def spaces_changed(cause: str) -> ValueError:
    return ValueError(f"{cause} would change the env's spaces, on which an agent is built")


def _differ(first: Any, second: Any) -> bool:
    if is_data(first) and is_data(second) and same(first, second):
        return False
    try:
        return cloudpickle.dumps(first) != cloudpickle.dumps(second)
    except Exception:  # a window or a connection, which is better kept
        return False
