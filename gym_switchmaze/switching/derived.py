"""What Gymnasium's own envs work out once from their attributes, and would leave stale."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gym_switchmaze.switching.attributes import is_mujoco
from gym_switchmaze.switching.twins import spaces_changed

#: By class: the attributes whose size sets the bounds of a space.
BOUNDS = {
    "CartPoleEnv": ("x_threshold", "theta_threshold_radians"),
    "AcrobotEnv": ("MAX_VEL_1", "MAX_VEL_2"),
    "PendulumEnv": ("max_speed", "max_torque"),
    "MountainCarEnv": ("min_position", "max_position", "max_speed"),
    "Continuous_MountainCarEnv": (
        "min_position",
        "max_position",
        "max_speed",
        "min_action",
        "max_action",
    ),
}
#: Toy text's chances, and the keyword without which each does nothing.
NEEDS = {
    "success_rate": "is_slippery",
    "rainy_probability": "is_rainy",
    "fickle_probability": "fickle_passenger",
}
TABLES = "P", "initial_state_distrib"


def gymnasium_class(core: Any) -> str:
    """The name of the env of Gymnasium's that this one is, or extends; else ""."""
    own = (kind for kind in type(core).__mro__ if kind.__module__.startswith("gymnasium.envs."))
    return next((kind.__name__ for kind in own), "")


def has_tables(core: Any) -> bool:
    return isinstance(getattr(core, "P", None), Mapping)


def check_effect(core: Any, changes: Mapping[str, Any], keywords: Mapping[str, Any]) -> None:
    """Refuse changes that would pass a space's bounds, or silently do nothing."""
    kind = gymnasium_class(core)
    for name in changes.keys() & BOUNDS.get(kind, ()):
        if abs(changes[name]) > abs(getattr(core, name)):
            raise spaces_changed(f"{name} beyond {getattr(core, name):g}")
    if not (kind and has_tables(core)):
        return
    for name, value in changes.items():
        if name in NEEDS and not changes.get(NEEDS[name], keywords.get(NEEDS[name])):
            raise ValueError(f"{name} does nothing without {NEEDS[name]}; set that to true as well")
        if name in NEEDS and not 0 <= value <= 1:
            raise ValueError(f"{name} is a chance, from 0 to 1; got {value!r}")
        if type(core).__name__ == kind and name not in keywords and not name.startswith(TABLES):
            raise ValueError(
                f"{kind} steps by its table P, which a change of {name} would not reach; "
                f"change one of {', '.join(key for key in keywords if key != 'render_mode')} or P"
            )


def refresh(core: Any, written: Collection[str], chosen: Collection[str]) -> None:
    """Call after writing those paths. The `chosen` ones were set on purpose, and stay."""
    if gymnasium_class(core) == "CartPoleEnv":
        for name, inputs, combine in (
            ("total_mass", ("masspole", "masscart"), np.add),
            ("polemass_length", ("masspole", "length"), np.multiply),
        ):
            if name not in chosen and any(each in written for each in inputs):
                setattr(core, name, float(combine(*(getattr(core, each) for each in inputs))))
    elif is_mujoco(getattr(core, "model", None)) and any(
        path.startswith("model.") and not path.startswith("model.opt.") for path in written
    ):
        import mujoco

        mujoco.mj_setConst(core.model, mujoco.MjData(core.model))  # it overwrites the data
