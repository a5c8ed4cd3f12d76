"""How everything here is timed."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

#: What is measured, our rate, the peer, and its rate.
Comparison = tuple[str, float, str, float]


def best_seconds(
    *runs: Callable[[], Any], repeats: int = 5, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Each run's best time. They take turns, so a slow spell falls on all. One turn warms up."""
    seconds = np.zeros((repeats + 1, len(runs)))
    for repeat, index in np.ndindex(seconds.shape):
        began = clock()
        runs[index]()
        seconds[repeat, index] = clock() - began
    return seconds[1:].min(axis=0).tolist()


def feed(kind: Any, transitions: list[Any]) -> None:
    """Recorded steps, through a new detector's `update`."""
    update = kind().update
    for transition, weights in transitions:
        update(transition, weights)


def stepping(env: Any, steps: int, choices: int = 4) -> Callable[[], None]:
    """A run of random actions through a single env, with resets."""
    actions = np.random.default_rng(0).integers(choices, size=steps).tolist()
    env.reset(seed=0)

    def run() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return run


def stepping_many(envs: Any, copies: int, rounds: int, choices: int = 4) -> Callable[[], None]:
    """The same through a vector env."""
    batches = np.random.default_rng(0).integers(choices, size=(rounds, copies))
    envs.reset()

    def run() -> None:
        for batch in batches:
            envs.step(batch)

    return run
