"""Every feature through its interface, on a usual input and on one about ten times larger."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import gymnasium as gym

from gym_switchmaze import Settings, Transition, change_layout, random_layout, read_layout
from switchmaze_agents import AGENTS, REACTIONS, SGA, train, train_many
from switchmaze_detectors import DETECTORS, Auto, DetectorWrapper, StepAngle, score
from timing import best_seconds, feed, stepping, stepping_many

#: What is measured, the two inputs, and the result on each.
Feature = tuple[str, str, str, str]

STEPS = 20_000
MAZES = "8x8, 26x26"
NOISE = {"slip": 0.1, "sensor_noise": 0.02}


def maze(side: int) -> dict[str, Any]:
    """Mazes that nothing was tuned on."""
    first = random_layout(side, start=(0, 0), goal=(side - 1, side - 1), seed=77)
    layouts = [first, change_layout(first, "new", seed=77)]
    return {"layouts": layouts, "clock": "steps", "switch_every": STEPS // 2}


def make(side: int, **keywords: Any) -> gym.Env:
    return gym.make("SwitchMaze-v0", **maze(side), **keywords)


def rates(what: str, inputs: str, work: int, runs: list[Callable[[], Any]]) -> Feature:
    usual, large = (f"{work / seconds:,.0f}/s" for seconds in best_seconds(*runs, repeats=3))
    return what, inputs, usual, large


def times(what: str, inputs: str, runs: list[Callable[[], Any]], repeats: int = 3) -> Feature:
    seconds = best_seconds(*runs, repeats=repeats)
    usual, large = (f"{each:.1f} s" if each >= 1 else f"{1000 * each:.3g} ms" for each in seconds)
    return what, inputs, usual, large


def recording(side: int) -> list[tuple[Transition, Any]]:
    return tape_of(make(side), SGA, STEPS)


def tape_of(env: gym.Env, kind: Any, steps: int) -> list[tuple[Transition, Any]]:
    """The arguments of each `update`, as an agent of that kind learns."""

    class Recorder(list):
        def update(self, *arguments: Any) -> None:
            self.append(arguments)

    agent, recorder = kind(env.observation_space, env.action_space, seed=0), Recorder()
    train(env, agent, [recorder], steps=steps, seed=0)
    return recorder


def envs() -> Iterator[Feature]:
    for what, keywords in {
        "": {},
        ", noisy": NOISE,
        ", position": {"observation": "position"},
    }.items():
        runs = [stepping(make(side, **keywords), STEPS) for side in (8, 1024)]
        yield rates(f"`env.step`{what}", "8x8, 1024x1024", STEPS, runs)
    runs = [stepping(make(side, observation="grid"), STEPS) for side in (8, 26)]
    yield rates("`env.step`, grid", MAZES, STEPS, runs)
    for what, keywords in {"noisy": NOISE, "same-step": {"autoreset_mode": "SameStep"}}.items():
        vectors = [gym.make_vec("SwitchMaze-v0", n, **maze(8), **keywords) for n in (200, 2000)]
        runs = [stepping_many(each, each.num_envs, 400_000 // each.num_envs) for each in vectors]
        yield rates(f"`make_vec` steps, {what}", "200, 2,000 copies", 400_000, runs)
    runs = [stepping(DetectorWrapper(make(side), [Auto()]), STEPS) for side in (8, 26)]
    yield rates("`DetectorWrapper` steps, `auto`", MAZES, STEPS, runs)
    for mode in ("ansi", "rgb_array"):
        drawn = [make(side, render_mode=mode) for side in (8, 26)]
        for env in drawn:
            env.reset()
        yield times(f"`render`, {mode}", MAZES, [env.render for env in drawn])


def maps() -> Iterator[Feature]:
    sides = (100, 1024)
    inputs = "100x100, 1024x1024"
    yield times("`random_layout`", inputs, [partial(random_layout, n, seed=1) for n in sides])
    layouts = [maze(side)["layouts"][0] for side in sides]
    yield times(
        "`change_layout`, block", inputs, [partial(change_layout, x, "block", 1) for x in layouts]
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{side}.txt") for side in sides]
        for path, layout in zip(paths, layouts, strict=True):
            path.write_text(str(layout))
        yield times("`read_layout`", inputs, [partial(read_layout, path) for path in paths])
        code = (
            "import gymnasium as g; g.make('gym_switchmaze:SwitchMaze-v0', layouts=[{!r}]).reset()"
        )
        runs = [partial(python, "-c", code.format(str(path))) for path in paths]
        yield times("A new process loads a map and resets", inputs, runs)


def training() -> Iterator[Feature]:
    def plain(side: int, agent: Any, detectors: list[Any], reaction: Any) -> None:
        env = make(side)
        learner = agent(env.observation_space, env.action_space, seed=0)
        train(
            env, learner, [kind() for kind in detectors], steps=STEPS, reaction=reaction(), seed=0
        )

    def compiled(side: int, agent: Any, detectors: list[Any], reaction: Any) -> None:
        env = make(side)
        parts = agent(env.observation_space, env.action_space), [kind() for kind in detectors]
        settings = env.get_wrapper_attr("settings")
        train_many(settings, *parts, seeds=range(80), steps=STEPS, reaction=reaction(), jobs=1)

    cases: dict[str, Any] = {name: (kind, [], type(None)) for name, kind in AGENTS.items()}
    cases |= {f"sga + {name}": (SGA, [kind], type(None)) for name, kind in DETECTORS.items()}
    cases |= {f"sga + auto + {name}": (SGA, [Auto], kind) for name, kind in REACTIONS.items()}
    for what, loop, work in (("train", plain, STEPS), ("train_many", compiled, 80 * STEPS)):
        for name, case in cases.items():
            runs = [partial(loop, side, *case) for side in (8, 26)]
            yield rates(f"`{what}` steps, {name}", MAZES, work, runs)


def detecting() -> Iterator[Feature]:
    recordings = [recording(side) for side in (8, 26)]
    for kind in (Auto, StepAngle):
        runs = [partial(feed, kind, each) for each in recordings]
        yield rates(f"`update`, {kind.name}", MAZES, STEPS, runs)
    env = gym.make("SwitchMaze-v0")
    agent = SGA(env.observation_space, env.action_space)
    runs = train_many(Settings.of(), agent, [StepAngle()], seeds=range(1000), episodes=1520)
    yield times("`score`", "100, 1,000 runs", [partial(score, runs[:n]) for n in (100, 1000)])


def python(*arguments: Any, folder: Any = None) -> None:
    subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=folder, check=True, capture_output=True
    )


def commands() -> Iterator[Feature]:
    starts = [partial(python, "-c", f"import {name}") for name in ("gymnasium", "gym_switchmaze")]
    yield times("A new process imports", "gymnasium, gym_switchmaze", starts, repeats=20)
    numbers = count()
    with tempfile.TemporaryDirectory() as folder:

        def command(line: str) -> Callable[[], None]:
            """`{}` in the line becomes a new folder each time, so that nothing resumes."""
            words = ["-m", "switchmaze_bench"]
            return lambda: python(*words, *line.format(next(numbers)).split(), folder=folder)

        for runs in (100, 1000, 10_000):
            detectors = ["episode-length", "weight-variance", "episode-angle", "step-angle"]
            text = f"runs = {runs}\nepisodes = 1520\ncontrol = false\ndetectors = {detectors}"
            Path(folder, f"{runs}.toml").write_text(text)
        for runs in (100, 1000):
            command(f"run {runs}.toml --out runs-{runs}")()
        Path(folder, "big.txt").write_text(str(random_layout(100, seed=0)))
        for what, inputs, lines in [
            ("--help`, `list", "", ["--help", "list"]),
            ("show", "8x8, 100x100", ["show", "show big.txt"]),
            ("watch", "180, 1,800 frames", ["watch", "watch --before 450 --after 1350"]),
            (
                "reproduce",
                "100, 1,000 runs",
                [f"reproduce --runs {n} --out {{}}" for n in (100, 1000)],
            ),
            ("run", "1,000, 10,000 runs", [f"run {n}.toml --out {{}}" for n in (1000, 10_000)]),
            (
                "run --jobs 1",
                "1,000, 10,000 runs",
                [f"run {n}.toml --jobs 1 --out {{}}" for n in (1000, 10_000)],
            ),
            ("report", "100, 1,000 runs", ["report runs-100", "report runs-1000"]),
            (
                "generalize",
                "100, 1,000 problems",
                [f"generalize --maps {n} --out {{}}" for n in (100, 1000)],
            ),
        ]:
            yield times(f"`switchmaze {what}`", inputs, [*map(command, lines)], repeats=1)
