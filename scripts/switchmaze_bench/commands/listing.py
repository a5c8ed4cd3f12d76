"""`switchmaze list`."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from gym_switchmaze import SCENARIOS, Settings, SwitchMazeEnv
from gym_switchmaze.scenario.phases import is_numeric
from gym_switchmaze.switching import attributes, derived
from gym_switchmaze.switching.disturbance import Disturbance
from gym_switchmaze.switching.twins import Twins
from switchmaze_agents import AGENTS, REACTIONS, PolicySearch
from switchmaze_bench.console import print_whole
from switchmaze_bench.spec.parts import LEARNER, NO_REACTION, RIVER, SB3_AGENTS
from switchmaze_bench.spec.worlds import world_of
from switchmaze_bench.suites import SUITES
from switchmaze_detectors import DETECTORS

#: Of MuJoCo's hundreds of arrays, those that describe a robot's physics.
_MUJOCO = (
    *("opt.gravity", "opt.wind", "opt.density", "opt.viscosity", "body_mass", "body_inertia"),
    *("geom_friction", "dof_damping", "dof_armature", "dof_frictionloss", "jnt_stiffness"),
    "actuator_gear",
)
#: Parts of the names of attributes that only say how an env is drawn.
_DRAWING = "screen", "render", "window", "camera", "isopen", "width", "height", "max_geom", "visual"
_WIDTH = 70


def list_parts() -> None:
    def described(kinds: dict[str, Any]) -> dict[str, str]:
        return {name: kind.__doc__.splitlines()[0] for name, kind in kinds.items()}

    scenarios = {}
    for name in SCENARIOS:
        maze = Settings.of(scenario=name)
        when = f"{maze.schedule.first_switch:,} {maze.schedule.clock}"
        scenarios[name] = f"{maze.shape[0]}x{maze.shape[1]}, switching after {when}."
    own = {"module:Class": "Your own."}
    sections = {
        "Scenarios": scenarios,
        "Suites": {name: f"{suite.description}." for name, suite in SUITES.items()},
        "Agents": described(AGENTS | {PolicySearch.name: PolicySearch})
        | {LEARNER: "q-learning if that fits the env, and otherwise policy-search."}
        | dict.fromkeys(SB3_AGENTS, "From Stable-Baselines3.")
        | own,
        "Detectors": described(DETECTORS) | {f"{RIVER}Class": "From river.drift."} | own,
        "Reactions": {NO_REACTION: "Ignores alarms."} | described(REACTIONS) | own,
    }
    _print(sections)


def list_changes(env_id: str) -> None:
    """The keys that a phase can have, with their present values."""
    recipe: Any = world_of({"env": env_id}, Path.cwd())
    with recipe.make() as env:
        core = env.unwrapped
        if isinstance(core, SwitchMazeEnv):
            sections = {"The maze's own phases": core.settings.phase_values[0]._asdict()}
        else:
            keywords, now = Twins(core).keywords, _attributes(core)
            if derived.gymnasium_class(core) and derived.has_tables(core):
                now = {name: now[name] for name in now if name in keywords}
            later = {name: keywords[name] for name in keywords if name not in now}
            sections = {"On the next step": now, "At the next reset": later}
            sections["In any env"] = Disturbance()._asdict()
    _print(
        {
            title: {name: _shown(values[name]) for name in values if not _is_drawing(name)}
            for title, values in sections.items()
        }
    )


def _attributes(core: Any) -> dict[str, Any]:
    found = {
        path: value
        for path, value in attributes.settable(core, depth=1)
        if path[0] != "_" and (is_numeric(value) or isinstance(value, bool | str))
    }
    if attributes.is_mujoco(getattr(core, "model", None)):
        del found["fullpath"]
        found |= {f"model.{path}": attributes.read(core.model, path) for path in _MUJOCO}
    return found


def _is_drawing(name: str) -> bool:
    return any(part in name.lower() for part in _DRAWING)


def _shown(value: Any) -> str:
    if value is inspect.Parameter.empty:
        return ""
    text = repr(np.round(value, 6).tolist() if is_numeric(value) else value)
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]}... {np.shape(value) or ''}"


def _print(sections: dict[str, Any]) -> None:
    listing = Table.grid(padding=(0, 2))
    for title, parts in sections.items():
        if parts:
            listing.add_row(title, style="bold")
            for name, text in parts.items():
                listing.add_row(f"  {name}", text)
            listing.add_row()
    print_whole(listing)
