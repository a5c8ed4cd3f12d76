"""`train` beside the Q-learning loop that a user would write by hand, in steps a second."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import gymnasium as gym

from switchmaze_agents import QLearning, train
from switchmaze_detectors import Auto
from timing import Comparison, best_seconds

PEER = "Q-learning by hand, on lists"
MAZE_STEPS = 2000, 20_000, 500_000
LAKE_STEPS = 50_000


def rows() -> Iterator[Comparison]:
    maze = gym.make("SwitchMaze-v0", observation="position", switch_every=1000)
    for steps in MAZE_STEPS:
        yield compared("the maze", maze, steps)
        yield compared("the maze with `auto`", maze, steps, [Auto])
    yield compared("FrozenLake8x8", gym.make("FrozenLake8x8-v1"), LAKE_STEPS)


def compared(
    where: str, env: gym.Env, steps: int, detectors: Sequence[Callable[[], Any]] = ()
) -> Comparison:
    """Each run makes its parts or its table anew, so set-up counts."""

    def run() -> None:
        agent = QLearning(env.observation_space, env.action_space, seed=0)
        train(env, agent, [each() for each in detectors], steps=steps, seed=0)

    ours, peer = best_seconds(run, partial(by_hand, env, steps))
    return f"`train`, q-learning on {where}, {steps:,} steps", steps / ours, PEER, steps / peer


def by_hand(env: Any, steps: int) -> None:
    """With `QLearning`'s default settings, and ties broken at random as it breaks them."""
    values, rng = [[0.0] * 4 for _ in range(env.observation_space.n)], random.Random(0)
    state, _ = env.reset(seed=0)
    for _ in range(steps):
        row = values[state]
        if rng.random() < 0.1:
            action = rng.randrange(4)
        else:
            best = max(row)
            tied = row.count(best) > 1
            action = (
                rng.choice([a for a in range(4) if row[a] == best]) if tied else row.index(best)
            )
        state, reward, terminated, truncated, _ = env.step(action)
        future = 0.0 if terminated else max(values[state])
        row[action] += 0.1 * (reward + 0.95 * future - row[action])
        if terminated or truncated:
            state, _ = env.reset()
