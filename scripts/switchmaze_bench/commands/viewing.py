"""`switchmaze show` and `switchmaze list`."""

from pathlib import Path
from typing import Any

from rich.columns import Columns
from rich.table import Table
from rich.text import Text

from gym_switchmaze import SCENARIOS, Settings
from gym_switchmaze.maze.layout import Cell
from gym_switchmaze.rendering import draw_text
from switchmaze_bench.console import console, print_whole

_GAP = 3


def maze_keywords(mazes: list[str] | None, start: Cell | None, goal: Cell | None) -> dict[str, Any]:
    """Env keywords for a scenario's name, or for layout files."""
    mazes = mazes or ["paper-1"]
    if len(mazes) == 1 and mazes[0] in SCENARIOS:
        return {"scenario": mazes[0], "start": start, "goal": goal}
    for name in mazes:
        if not Path(name).exists():
            raise ValueError(f"{name} is neither a file nor a scenario ({', '.join(SCENARIOS)})")
    return {"layouts": [Path(name) for name in mazes], "start": start, "goal": goal}


def show(keywords: dict[str, Any], out: Path | None) -> None:
    layouts = Settings.of(**keywords).layouts
    drawings = [
        Text(f"Layout {index}\npath {layout.shortest_path}\n{draw_text(layout, None, before)}\n")
        for index, (before, layout) in enumerate(zip((None, *layouts), layouts, strict=False))
    ]
    if layouts[0].shape[1] < console.width:
        console.print(Columns(drawings, padding=(0, _GAP)))
    else:
        console.print(*drawings, sep="\n")
    console.print("# wall, S start, G goal; + new wall, - opened wall, g old goal")
    if out is not None:
        from switchmaze_bench.reporting.plotting import maze_figure, style

        check_picture_path(out, ".png", ".pdf", ".svg")
        with style():
            maze_figure([layouts]).savefig(out)


def check_picture_path(out: Path, *suffixes: str) -> None:
    """Keeps a slip of the hand from writing a picture over a maze."""
    if out.suffix.lower() not in suffixes:
        raise ValueError(f"--out must end in {' or '.join(suffixes)}, got {out}")
    out.parent.mkdir(parents=True, exist_ok=True)


def list_parts() -> None:
    from switchmaze_agents import AGENTS, REACTIONS
    from switchmaze_bench.spec.parts import NO_REACTION, RIVER, SB3_AGENTS
    from switchmaze_bench.suites import SUITES
    from switchmaze_detectors import DETECTORS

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
        "Agents": described(AGENTS) | dict.fromkeys(SB3_AGENTS, "From Stable-Baselines3.") | own,
        "Detectors": described(DETECTORS) | {f"{RIVER}Class": "From river.drift."} | own,
        "Reactions": {NO_REACTION: "Ignores alarms."} | described(REACTIONS),
    }
    listing = Table.grid(padding=(0, 2))
    for title, parts in sections.items():
        listing.add_row(title, style="bold")
        for name, text in parts.items():
            listing.add_row(f"  {name}", text)
        listing.add_row()
    print_whole(listing)
