"""Phases, logs, traces and explanations, on a usual input and on a larger one."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import gymnasium as gym

from feature_rows import MAZES, STEPS, Feature, make, rates, times
from gym_switchmaze import Switching
from switchmaze_agents import SGA, PolicySearch, Recall, train, train_many
from switchmaze_detectors import Auto, plot, replay
from timing import stepping

SIDES = 8, 26
ROBOTS, ROBOT_STEPS = "CartPole, HalfCheetah", 10_000
PHASES = {"phases": [{}, {"slip": 0.2, "step_reward": -0.1}], "ramp": 1000}


def robots() -> list[gym.Env]:
    changes = {"CartPole-v1": {"length": 1.0}, "HalfCheetah-v5": {"action_map": [5, 4, 3, 2, 1, 0]}}
    return [
        Switching(gym.make(name), [{}, phase], clock="steps", switch_at=[ROBOT_STEPS * 4 // 5])
        for name, phase in changes.items()
    ]


def trained(env: gym.Env, detectors: list[Any], **keywords: Any) -> Any:
    kind, steps = (PolicySearch, ROBOT_STEPS) if isinstance(env, Switching) else (SGA, STEPS)
    agent = kind(env.observation_space, env.action_space, seed=0)
    return train(env, agent, detectors, steps=steps, seed=0, **keywords)


def rows() -> Iterator[Feature]:
    phased = [make(side, **PHASES) for side in SIDES]
    yield rates("`env.step` with phases", MAZES, STEPS, [stepping(env, STEPS) for env in phased])
    agent = SGA(phased[0].observation_space, phased[0].action_space)
    many = partial(train_many, agent=agent, seeds=range(80), steps=STEPS, jobs=1)
    runs: list[Callable[[], Any]] = [partial(many, e.get_wrapper_attr("settings")) for e in phased]
    yield rates("`train_many` steps, sga with phases", MAZES, 80 * STEPS, runs)
    yield from on_each([make(side) for side in SIDES], MAZES, STEPS)
    yield from on_each(robots(), ROBOTS, ROBOT_STEPS)


def on_each(envs: list[gym.Env], inputs: str, steps: int) -> Iterator[Feature]:
    def rate(what: str, work: Callable[[gym.Env], Any]) -> Feature:
        return rates(what, inputs, steps, [partial(work, env) for env in envs])

    yield rate("`train` steps, alone", lambda env: trained(env, []))
    yield rate("The same with `auto`", lambda env: trained(env, [Auto()]))
    yield rate("And `recall`", lambda env: trained(env, [Auto()], reaction=Recall()))
    yield rate("With `auto` and `trace`", lambda env: trained(env, [Auto()], trace=True))
    with tempfile.TemporaryDirectory() as folder:
        logs, numbers = {}, count()

        def logged(env: gym.Env) -> None:
            logs[env] = Path(folder, f"{next(numbers)}.csv")
            trained(env, [], log=logs[env])

        yield rate("With `log` alone", logged)
        yield rate("`replay` of `auto` on that log", lambda env: replay([Auto()], logs[env]))
    autos = [Auto() for _ in envs]
    histories = [trained(env, [auto], trace=True) for env, auto in zip(envs, autos, strict=True)]
    yield times("`explain`", inputs, [auto.explain for auto in autos])
    yield times("`plot`", inputs, [partial(plot, history) for history in histories])
