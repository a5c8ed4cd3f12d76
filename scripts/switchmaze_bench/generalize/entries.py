"""Who is compared: each method as asked for, and its variants in the sweeps."""

from dataclasses import fields
from typing import Any, NamedTuple

from switchmaze_agents.generalize import PLANNERS, Planner, TrainingSets
from switchmaze_agents.generalize.maps import A_MAPS, B_MAPS
from switchmaze_agents.generalize.methods import REWARD_HEADS


class Entry(NamedTuple):
    """A method and its settings. One that the method lacks is None."""

    method: str
    epsilon: float | None = None
    reward_head: str | None = None
    training_maps: int | None = None  # in set A; set B has a ninth as many, and at least one

    def planner(self, seed: int) -> Planner:
        kind = PLANNERS[self.method]
        own = {field.name for field in fields(kind)} & set(self._fields)
        return kind(seed=seed, **{name: getattr(self, name) for name in own})

    def share_of(self, sets: TrainingSets) -> TrainingSets:
        count = self.training_maps or 0
        return TrainingSets(sets.a[:count], sets.b[: max(count * B_MAPS // A_MAPS, 1)])


#: For each sweep: the setting that it varies, and its values.
SWEEPS: dict[str, tuple[str, tuple[Any, ...]]] = {
    "epsilon": ("epsilon", (0.1, 0.3, 0.5, 0.7, 0.9)),
    "training-maps": ("training_maps", (1, 3, 9, 27, 90, A_MAPS)),
    "reward-head": ("reward_head", REWARD_HEADS),
}


def entry_for(method: str, reward_head: str) -> Entry:
    planner = PLANNERS[method]()
    return Entry(
        method,
        epsilon=planner.settings.get("epsilon"),
        reward_head=reward_head if "reward_head" in planner.settings else None,
        training_maps=A_MAPS if planner.has_second_net else None,
    )


def variants(entries: list[Entry], sweep: str) -> list[Entry]:
    setting, values = SWEEPS[sweep]
    varied = [entry for entry in entries if getattr(entry, setting) is not None]
    if not varied:
        raise ValueError(f"the {sweep} sweep varies none of the methods asked for")
    return [entry._replace(**{setting: value}) for entry in varied for value in values]
