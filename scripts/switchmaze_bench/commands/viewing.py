"""`switchmaze show`."""

import json
import re
from pathlib import Path
from typing import Any

from rich.columns import Columns
from rich.text import Text

from gym_switchmaze import SCENARIOS, Settings
from gym_switchmaze.maze.layout import Cell
from gym_switchmaze.rendering import draw_text
from switchmaze_bench.console import console

_GAP = 3
# How each kind of picture starts, and the mark of the library that we draw it with.
_OWN_KIND = {
    ".png": (b"\x89PNG", b"Matplotlib"),
    ".pdf": (b"%PDF", b"Matplotlib"),
    ".svg": (b"<?xml", b"Matplotlib"),
    ".gif": (b"GIF8", b""),
}


def maze_keywords(
    mazes: list[str] | None,
    start: Cell | None,
    goal: Cell | None,
    legend: list[str] | None,
    cell_size: int,
) -> dict[str, Any]:
    """Env keywords for a scenario's name, or for layout files."""
    mazes = mazes or ["paper-1"]
    if len(mazes) == 1 and mazes[0] in SCENARIOS:
        return {"scenario": mazes[0], "start": start, "goal": goal}
    for name in mazes:
        if not Path(name).exists():
            raise ValueError(f"{name} is neither a file nor a scenario ({', '.join(SCENARIOS)})")
    reading = {"start": start, "goal": goal, "legend": _legend(legend), "cell_size": cell_size}
    return {"layouts": [Path(name) for name in mazes], **reading}


def _legend(options: list[str] | None) -> dict[str, str]:
    """Each option is `X=wall`, several of those with commas, or JSON as errors show it."""
    legend: dict[str, str] = {}
    for option in options or ():
        pairs = re.findall(r"(.+?)=(\w+)(?:,|$)", option)
        try:
            legend |= dict(pairs) if pairs else json.loads(option)
        except (TypeError, ValueError):
            raise ValueError(f"--legend takes X=wall or JSON, got {option!r}") from None
    return legend


def show(keywords: dict[str, Any], out: Path | None) -> None:
    if out is not None:
        check_picture_path(out, keywords, ".png", ".pdf", ".svg")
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

        with style():
            maze_figure([layouts]).savefig(out)


def check_picture_path(out: Path, keywords: dict[str, Any], *suffixes: str) -> None:
    """Keeps a slip of the hand from writing over a maze, or over anything but such a picture."""
    suffix = out.suffix.lower()
    if suffix not in suffixes:
        raise ValueError(f"--out must end in {' or '.join(suffixes)}, got {out}")
    if out.exists():
        if any(map(out.samefile, keywords.get("layouts", ()))):
            raise ValueError(f"--out names {out}, which is one of the mazes; choose another file")
        content = out.read_bytes()
        start, maker = _OWN_KIND[suffix]
        if content and not (content.startswith(start) and maker in content):
            raise ValueError(
                f"--out names {out}, which is not a picture that this command makes; "
                "choose another file, or delete that one"
            )
    out.parent.mkdir(parents=True, exist_ok=True)
