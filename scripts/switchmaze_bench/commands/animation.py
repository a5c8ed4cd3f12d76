"""`switchmaze watch`: a GIF of an agent meeting a switch, with its detectors' alarms."""

from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
from PIL import Image, ImageDraw, ImageFont

from gym_switchmaze import Layout, SwitchMazeEnv, Transition
from gym_switchmaze.maze.layout import Cell
from gym_switchmaze.rendering import draw_image
from gym_switchmaze.runtime import checks
from switchmaze_agents import AGENTS, train, train_many
from switchmaze_bench.commands.viewing import check_picture_path
from switchmaze_detectors import DETECTORS, Alarms

_MAZE_PIXELS, _PANEL_PIXELS, _MARGIN, _ROW_PIXELS = 400, 360, 22, 78
_PAPER, _INK, _FAINT, _HIT, _FALSE = "#f8f6f0", "#303848", "#c4c1b8", "#009e73", "#d55e00"
_FRAME_MS, _EVENT_MS = 70, 1100
#: An agent that has not reached the switch after this many steps is too slow to film.
_MOST_STEPS = 5_000_000


class Frame(NamedTuple):
    layout: Layout
    position: Cell


class _Camera:
    """Rides along as a detector that never alarms, and keeps the last frames."""

    uses_weights = False

    def __init__(self, maze: SwitchMazeEnv, frames: int) -> None:
        self.maze = maze
        self.frames: deque[Frame] = deque(maxlen=frames)

    def update(self, transition: Transition, weights: Any) -> bool:
        self.frames.append(Frame(self.maze.layout, self.maze.position))
        return False


def watch(
    keywords: dict[str, Any],
    agent_name: str,
    detector_names: list[str],
    seed: int,
    before: int,
    after: int,
    out: Path,
) -> None:
    check_picture_path(out, keywords, ".gif")
    env = gym.make("SwitchMaze-v0", **keywords)
    maze: Any = env.unwrapped
    kind = AGENTS[checks.one_of("--agent", agent_name, AGENTS)]
    agent = kind(env.observation_space, env.action_space, seed=seed)
    detectors = [
        DETECTORS[checks.one_of("--detector", name, DETECTORS)]() for name in detector_names
    ]
    schedule = maze.settings.schedule
    if schedule.first_switch is None:
        raise ValueError("to watch a switch, give at least two layouts or phases")
    # A quick first pass with the same seed finds the step of the switch.
    length = {"episodes": schedule.first_switch + 1, "steps": _MOST_STEPS}
    if schedule.clock == "steps":
        length = {"steps": schedule.first_switch + 10_000}
    if maze.settings.observation in agent.compiled_observations:
        (scout,) = train_many(maze.settings, agent, seeds=[seed], **length)
    else:
        scout = train(
            env, kind(env.observation_space, env.action_space, seed=seed), seed=seed, **length
        )
    if not scout.switches:
        raise ValueError(f"{agent_name} did not reach the switch in {scout.steps:,} steps")
    switch = scout.switches[0].step
    camera = _Camera(maze, min(before, switch) + after)
    history = train(env, agent, [*detectors, camera], steps=switch + after, seed=seed)
    alarms = dict(list(history.alarms.items())[:-1])
    span = range(history.steps - len(camera.frames) + 1, history.steps + 1)
    old, new = (phase._asdict() for phase in maze.settings.phase_values[:2])
    changed = ", ".join(f"{key} {new[key]}" for key in new if new[key] != old[key])
    images = []
    for step, frame in zip(span, camera.frames, strict=True):
        previous = maze.settings.phase_layouts[0] if step > switch else None
        picture = Image.fromarray(draw_image(frame.layout, frame.position, previous))
        images.append(_with_panel(picture, agent_name, changed, alarms, step, switch, span))
    # One palette for all frames lets the GIF store only what changes.
    palette = images[-1].quantize(96)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    pauses = {switch + 1, span[-1]}
    pauses |= {int(at) for each in alarms.values() for at in each.steps[each.steps > switch][:1]}
    durations = [_EVENT_MS if step in pauses else _FRAME_MS for step in span]
    first.save(out, save_all=True, append_images=rest, duration=durations, loop=0)


def _with_panel(
    picture: Image.Image,
    agent: str,
    changed: str,
    alarms: dict[str, Alarms],
    step: int,
    switch: int,
    span: range,
) -> Image.Image:
    picture.thumbnail((_MAZE_PIXELS, _MAZE_PIXELS))
    height = max(picture.height, 110 + _ROW_PIXELS * len(alarms))
    image = Image.new("RGB", (picture.width + _PANEL_PIXELS, height), _PAPER)
    image.paste(picture)
    draw = ImageDraw.Draw(image)
    left, right = picture.width + _MARGIN, image.width - _MARGIN

    def x_of(at: float) -> float:
        return left + (right - left) * (at - span.start) / len(span)

    title = "The maze has switched" if step > switch else "Before the switch"
    draw.text((left, 20), title, _FALSE if step > switch else _INK, _FONTS[24])
    draw.text((left, 54), f"{agent}, step {step - switch:+,}", _INK, _FONTS[16])
    draw.text((left, 78), changed if step > switch else "", _FALSE, _FONTS[13])
    for row, (label, each) in enumerate(alarms.items()):
        top = 110 + _ROW_PIXELS * row
        raised = each.steps[each.steps <= step]
        hits = raised[raised > switch]
        status = f"noticed after {hits[0] - switch} steps" if len(hits) else "quiet"
        draw.text((left, top), label, _INK, _FONTS[16])
        draw.text((right, top), status, _HIT if len(hits) else _INK, _FONTS[16], anchor="ra")
        draw.line([(left, top + 32), (right, top + 32)], _FAINT, 2)
        draw.line([(left, top + 32), (x_of(step), top + 32)], _INK, 2)
        draw.line([(x_of(switch), top + 25), (x_of(switch), top + 39)], _FALSE, 1)
        for at in raised[raised >= span.start]:
            draw.circle((x_of(at), top + 32), 6, _HIT if at > switch else _FALSE)
        earlier = f"alarms before the switch: {len(raised) - len(hits):,}"
        draw.text((left, top + 44), earlier, _INK, _FONTS[13])
    return image


_FONTS = {size: ImageFont.load_default(size) for size in (13, 16, 24)}
