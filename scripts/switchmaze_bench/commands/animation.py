"""`switchmaze watch`: a GIF of an agent meeting a switch, with the alarms and their reasons."""

from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from gym_switchmaze import Layout, SwitchMazeEnv, Transition
from gym_switchmaze.maze.layout import Cell
from gym_switchmaze.rendering import draw_image, draw_view, mark_move
from gym_switchmaze.runtime import checks
from gym_switchmaze.runtime.symbols import symbol_of
from switchmaze_agents import AGENTS, train, train_many
from switchmaze_bench.commands.viewing import check_picture_path
from switchmaze_detectors import DETECTORS, Alarms

_MAZE_PIXELS, _PANEL_PIXELS, _MARGIN, _ROW_PIXELS = 400, 360, 22, 78
_REASON_PIXELS, _TILE_PIXELS, _VIEW_CELL_PIXELS = 134, 70, 18
_PAPER, _INK, _FAINT, _HIT, _FALSE = "#f8f6f0", "#303848", "#c4c1b8", "#009e73", "#d55e00"
_REASON = "#a8487f"
_FRAME_MS, _EVENT_MS, _REASON_MS = 70, 1100, 3000
_MOVES = "up", "down", "left", "right"
#: An agent that has not reached the switch after this many steps is too slow to film.
_MOST_STEPS = 5_000_000


class Reason(NamedTuple):
    """The first row of an explanation, and the cell in which the agent last made that move."""

    step: int
    detector: str
    row: Any
    cell: Cell
    action: int | None  # None for an episode's start


class Frame(NamedTuple):
    layout: Layout
    position: Cell
    reason: Reason | None


class _Camera:
    """Rides along as the last detector, which never alarms, and films the steps of `span`."""

    uses_weights = False

    def __init__(self, maze: SwitchMazeEnv, span: range, explainer: Any) -> None:
        self.maze, self.span, self.explainer = maze, span, explainer
        self.frames: list[Frame] = []
        self.step, self.reason = 0, None
        self.origin: Cell | None = None
        # Many cells may have one view, so the explanation alone does not say where to draw.
        self.places: dict[tuple[int, int], Cell] = {}

    def update(self, transition: Transition, weights: Any) -> bool:
        maze, explainer = self.maze, self.explainer
        self.step += 1
        self.places[symbol_of(transition.obs), transition.action] = self.origin or maze.layout.start
        self.origin = None if transition.terminated or transition.truncated else maze.position
        if self.step in self.span:
            if explainer and explainer.statistic >= explainer.threshold:
                self.reason = self._reason()
            self.frames.append(Frame(maze.layout, maze.position, self.reason))
        return False

    def _reason(self) -> Any:
        for row in self.explainer.explain().itertuples():
            cell, action = self.maze.layout.start, None
            if not pd.isna(row.action):
                cell, action = self.places[symbol_of(row.obs), int(row.action)], int(row.action)
            return Reason(self.step, self.explainer.label, row, cell, action)
        return None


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
    span = range(max(switch - before, 0) + 1, switch + after + 1)
    drawable = maze.settings.observation != "grid"
    explainer = next((each for each in detectors if drawable and hasattr(each, "explain")), None)
    camera = _Camera(maze, span, explainer)
    history = train(env, agent, [*detectors, camera], steps=span[-1], seed=seed)
    alarms = dict(list(history.alarms.items())[:-1])
    reasons = {frame.reason.step for frame in camera.frames if frame.reason}
    old, new = (phase._asdict() for phase in maze.settings.phase_values[:2])
    changed = ", ".join(f"{key} {new[key]}" for key in new if new[key] != old[key])

    def drawn(step: int) -> Image.Image:
        frame = camera.frames[step - span.start]
        previous = maze.settings.phase_layouts[0] if step > switch else None
        picture = draw_image(frame.layout, frame.position, previous)
        if frame.reason:
            mark_move(picture, frame.layout, frame.reason.cell, frame.reason.action)
        image = _canvas(Image.fromarray(picture), len(alarms), bool(reasons))
        _draw_panel(image, agent_name, changed, alarms, step, switch, span)
        if frame.reason:
            _draw_reason(image, frame.reason, frame.layout, _rows_end(len(alarms)))
        return image

    # One palette for all frames lets the GIF store only what changes.
    palette = drawn(span[-1]).quantize(96)
    images = (drawn(step).quantize(palette=palette, dither=Image.Dither.NONE) for step in span)
    pauses = {switch + 1, span[-1]}
    pauses |= {int(at) for each in alarms.values() for at in each.steps[each.steps > switch][:1]}
    held = dict.fromkeys(pauses, _EVENT_MS) | dict.fromkeys(sorted(reasons)[:1], _REASON_MS)
    durations = [held.get(step, _FRAME_MS) for step in span]
    next(images).save(out, save_all=True, append_images=images, duration=durations, loop=0)


def _rows_end(rows: int) -> int:
    return 110 + _ROW_PIXELS * rows


def _canvas(picture: Image.Image, rows: int, with_reason: bool) -> Image.Image:
    picture.thumbnail((_MAZE_PIXELS, _MAZE_PIXELS))
    height = max(picture.height, _rows_end(rows) + _REASON_PIXELS * with_reason)
    image = Image.new("RGB", (picture.width + _PANEL_PIXELS, height), _PAPER)
    image.paste(picture)
    return image


def _draw_panel(
    image: Image.Image,
    agent: str,
    changed: str,
    alarms: dict[str, Alarms],
    step: int,
    switch: int,
    span: range,
) -> None:
    draw = ImageDraw.Draw(image)
    left, right = image.width - _PANEL_PIXELS + _MARGIN, image.width - _MARGIN

    def x_of(at: float) -> float:
        return left + (right - left) * (at - span.start) / len(span)

    title = "The maze has switched" if step > switch else "Before the switch"
    draw.text((left, 20), title, _FALSE if step > switch else _INK, _FONTS[24])
    draw.text((left, 54), f"{agent}, step {step - switch:+,}", _INK, _FONTS[16])
    draw.text((left, 78), changed if step > switch else "", _FALSE, _FONTS[13])
    for row, (label, each) in enumerate(alarms.items()):
        top = _rows_end(row)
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


def _draw_reason(image: Image.Image, reason: Reason, layout: Layout, top: int) -> None:
    """Three tiles: what the agent saw, what used to follow its move, and what follows now."""
    draw, row = ImageDraw.Draw(image), reason.row
    left = image.width - _PANEL_PIXELS + _MARGIN
    draw.text((left, top - 6), f"What changed, says {reason.detector}", _REASON, _FONTS[16])
    move = "a new episode" if reason.action is None else f"moving {_MOVES[reason.action]}"
    before = f"before: {row.chance_before:.0%}"
    now = f"now: {row.chance_now * row.tries:.0f} of {row.tries}"
    if not np.isclose(row.reward_before, row.reward_now):
        before += f"\nreward {row.reward_before:.3g}"
        now += f"\nreward {row.reward_now:.3g}"
    tiles: Any = (
        (None if reason.action is None else row.obs, None, move),
        (row.next_obs_before, None, before),
        (row.next_obs_now, row.next_obs_before, now),
    )
    pitch, top = (_PANEL_PIXELS - 2 * _MARGIN) // len(tiles), top + 20
    for column, (obs, previous, caption) in enumerate(tiles):
        x = left + column * pitch
        if np.ndim(obs):
            image.paste(Image.fromarray(draw_view(obs, _VIEW_CELL_PIXELS, previous)), (x, top))
        elif obs is not None:
            draw.rectangle((x, top, x + _TILE_PIXELS, top + _TILE_PIXELS), outline=_INK)
            text = "row {}\ncolumn {}".format(*divmod(int(obs), layout.shape[1]))
            middle = x + _TILE_PIXELS / 2, top + _TILE_PIXELS / 2
            draw.text(middle, text, _INK, _FONTS[13], anchor="mm", align="center")
        draw.text((x, top + _TILE_PIXELS + 4), caption, _INK, _FONTS[13])


_FONTS = {size: ImageFont.load_default(size) for size in (13, 16, 24)}
