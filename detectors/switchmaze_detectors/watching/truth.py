"""One copy's true switches, read in ways that survive wrappers, and timed in the outer steps.

A wrapper may repeat actions, drop `info` or report a change of its own. So a *keeper* of a
schedule, the maze or `Switching`, is asked for its own record if it is in this process. One
elsewhere is followed by its phase's index, which outlasts a flag, and the flags in `info` add what
neither explains.
"""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import gymnasium as gym

from gym_switchmaze import Settings, Switch
from gym_switchmaze.scenario.schedule import Schedule
from gym_switchmaze.switching.outline import Outline, keeps_returns, layers_of
from gym_switchmaze.switching.wrapper import KEEPERS
from switchmaze_detectors.watching.history import Past

Info = Mapping[str, Any]
#: NS-Gym's flag for each parameter that a step changed.
NS_GYM = "Ground Truth Env Change"


class Source(NamedTuple):
    """Where one copy's truth comes from."""

    #: Gives an attribute of the env, or None.
    read: Callable[[str], Any]
    #: The keeper itself, if it is in this process.
    keeper: Any = None
    #: False if a wrapper outside the keeper may have altered the returns.
    true_returns: bool = True

    @classmethod
    def of(cls, env: gym.Env) -> "Source":
        layers = [*layers_of(env)]
        keeper = next((each for each in layers if isinstance(each, KEEPERS)), None)
        read = partial(_attribute, [keeper] if keeper else layers)
        return cls(read, keeper, keeps_returns(env, keeper or layers[-1]))


class Truth:
    """`now` is always the copy's steps so far, and `episodes` its finished episodes."""

    def __init__(self) -> None:
        self.switches: list[Switch] = []
        self.floorless: set[int] = set()
        #: The keeper's settings, while it alone, on the outer time scale, explains the whole run.
        self.settings: Settings | Outline | None = None
        self.first_phase = 0
        self.past = Past()
        self.true_returns = True
        self.reward_threshold: float | None = None
        #: Without one, `look` finds only the flags in `info`.
        self.has_keeper = False
        self._source: Any = None
        self._phase = -1
        self._present: Settings | Outline | None = None
        self._ahead = 0  # how far the keeper's own count of steps is ahead of ours
        self._unsettled: list[int] = []  # switches elsewhere, whose floors `settle` asks for
        self._flagged_at: int | None = None  # NS-Gym's latest change in this episode

    def begin(self, source: Source, info: Info, now: int, episodes: int) -> bool:
        """Take up an env that is new, or may have been reset or used. True if it has switched."""
        count, first = len(self.switches), self._source is None
        if not first and self._is_undisturbed(source, now):
            self._source = source
            return self.look(info, now, episodes, False)
        before = None if first else self._world()
        settings = source.read("settings")
        self._source = source
        self._present = settings if isinstance(settings, Settings | Outline) else None
        self.has_keeper = self._present is not None or source.keeper is not None
        self._record: Any = source.keeper and source.keeper.record
        self._news = -1
        self._awaited: dict[int, int] = {}  # floors: our switch's index by the keeper's
        self._unsettled = []
        self._reverts = source.read("persistent_params") is False
        self.true_returns &= source.true_returns
        # A keeper's spec may hold functions, which another process could not send.
        spec = self._present or source.read("spec")
        self.reward_threshold = getattr(spec, "reward_threshold", None)
        if self._present is None:
            self._name, self.settings = (
                repr([getattr(spec, name, None) for name in ("id", "kwargs")]),
                None,
            )
        else:
            self._take_up(self._present, now, episodes, first)
        changed = not first and self._world() != before
        if (changed or info.get("switched")) and len(self.switches) == count:
            self._add(now, episodes, info)
        return len(self.switches) > count

    def look(self, info: Info, now: int, episodes: int, stepping: bool) -> bool:
        """After a reset, or for a step that is not yet counted. True if the env has switched."""
        count, keeper = len(self.switches), self._source.keeper
        if keeper is not None:
            if keeper.record is not self._record:  # a seeded reset has rewound it
                return not stepping and self.begin(self._source, info, now, episodes)
            if keeper.record.news != self._news:
                self._read_record(keeper, now, episodes, stepping)
        elif self._present is not None and info.get("phase", self._phase) != self._phase:
            self._add_unseen(info["phase"], now, episodes)
        flagged = NS_GYM in info and self._is_ns_gym_switch(info[NS_GYM], now, stepping)
        if (flagged or info.get("switched")) and len(self.switches) == count:
            self._add(now, episodes, info)
        return len(self.switches) > count

    def is_current(self) -> bool:
        """Whether a keeper in this process has nothing more to tell."""
        keeper = self._source.keeper
        return bool(keeper) and keeper.record is self._record and keeper.record.news == self._news

    def settle(self, source: Source, now: int) -> None:
        """Ask the keeper what only it knows, before a history is read or the env is put aside."""
        if self._present is None or (source.keeper and source.keeper.record is not self._record):
            return
        if source.read("steps") - now != self._ahead:
            if isinstance(self.settings, Settings):
                self.settings = None  # a wrapper repeats actions, so paths are on another scale
        elif self._unsettled:
            floors = {each.step - self._ahead: each.floor for each in source.read("switches")}
            for index in self._unsettled:
                if (switch := self.switches[index]).step in floors:
                    self.switches[index] = switch._replace(floor=floors[switch.step])
                    self.floorless.discard(index)

    def _is_ns_gym_switch(self, changed: Any, now: int, stepping: bool) -> bool:
        """Changes on consecutive steps are one switch, as a ramp is. A reset may undo them."""
        latest = self._flagged_at
        if not stepping:
            self._flagged_at = None if self._reverts else latest
            return self._reverts and latest is not None
        if not any(changed.values() if isinstance(changed, Mapping) else [changed]):
            return False
        self._flagged_at = now
        return latest != now - 1 and not (self.switches and self.switches[-1].step == now)

    def _is_undisturbed(self, source: Source, now: int) -> bool:
        """Whether this is the same keeper, with no steps or rewind that were not seen."""
        return (
            self._present is not None
            and source.read("settings") == self._present
            and (source.keeper and source.keeper.record) is self._record
            and (source.read("steps") - now, source.read("phase")) == (self._ahead, self._phase)
        )

    def _take_up(self, settings: Settings | Outline, now: int, episodes: int, first: bool) -> None:
        read, keeper = self._source.read, self._source.keeper
        steps, switches = read("steps"), read("switches")
        self._ahead = steps - now
        # A switch that no step has followed came with the latest reset.
        self._read = sum(switch.step < steps for switch in switches)
        unseen = switches[self._read :]
        earlier = (read("phase") - len(unseen)) % len(settings.worlds)
        if first:
            self.settings, self.first_phase = settings, earlier
            switched = self._read > 0 or past_of(settings.schedule).switched
            self.past = Past(read("clock"), switched=switched)
        elif self.settings is not None and self.settings.worlds != settings.worlds:
            self.settings = None
        known = self.switches[-1:] and (self.switches[-1].step, self._phase)
        if known == (now, read("phase")) or not unseen:
            self._read, self._phase = len(switches), read("phase")
            return
        self._phase = earlier
        if keeper is not None:
            self._read_record(keeper, now, episodes, False)
        else:
            self._add_unseen(read("phase"), now, episodes)

    def _read_record(self, keeper: Any, now: int, episodes: int, stepping: bool) -> None:
        true = keeper.record.switches
        # A vector env may have reset the env already; what that brought waits for its turn.
        while self._read < len(true) and not (stepping and true[self._read].step == keeper.steps):
            if self._enter(true[self._read].layout):
                self._awaited[self._read] = len(self.switches)
            else:
                self.floorless.add(len(self.switches))
            self.switches.append(true[self._read]._replace(step=now, episode=episodes, floor=None))
            self._read += 1
        for inner, outer in list(self._awaited.items()):
            if true[inner].floor is not None:
                switch = self.switches[outer]
                self.switches[outer] = switch._replace(floor=now + 1 - switch.step)
            if true[inner].floor is not None or inner < self._read - 1:
                del self._awaited[inner]
        self._news = keeper.record.news if self._read == len(true) else -1

    def _enter(self, phase: int) -> bool:
        """Returns whether that switch can have a floor."""
        assert self._present is not None
        before, self._phase = self._phase, phase
        return self._present.has_floor(before, phase)

    def _world(self) -> Any:
        """What would make another env another world."""
        return self._name if self._present is None else self._present.worlds[self._phase]

    def _add_unseen(self, phase: int, now: int, episodes: int) -> None:
        """A switch of a keeper in another process."""
        if self._enter(phase):
            self._unsettled.append(len(self.switches))
        self._add(now, episodes, {})

    def _add(self, now: int, episodes: int, info: Info) -> None:
        """A switch whose floor is not known, at least until `settle`."""
        phase, path = info.get("phase", info.get("layout")), 0
        if self._present is not None:
            phase, path = self._phase, self._present.shortest_path(self._phase)
        self.floorless.add(len(self.switches))
        self.switches.append(
            Switch(now, episodes, int(phase) if isinstance(phase, Integral) else -1, path, None)
        )


def _attribute(layers: list[Any], name: str) -> Any:
    """From the innermost layer that has it: a wrapper's `spec` is costly to make."""
    layers = [layers[-1].unwrapped] if name == "spec" else layers
    return next((getattr(each, name) for each in layers[::-1] if hasattr(each, name)), None)


def past_of(schedule: Schedule) -> Past:
    """What a schedule says of the time before a seeded reset."""
    first = schedule.first_switch
    return Past(schedule.start_at, switched=first is not None and first < schedule.start_at)
