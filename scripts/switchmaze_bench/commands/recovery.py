"""Prints the tables of docs/reactions.md. Name some of `TABLES`, or get all: `make recovery`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from gym_switchmaze import Settings
from gym_switchmaze.maze.best_policy import expected_steps
from gym_switchmaze.rules import Array
from switchmaze_agents import SGA, Boost, QLearning, Recall, train_many
from switchmaze_agents.reactions.remedy import Remedy
from switchmaze_bench.commands.trials import FIRST_SEED
from switchmaze_bench.reporting.display import number
from switchmaze_bench.reporting.markup import markdown
from switchmaze_bench.spec.worlds import spaces_of, world_of
from switchmaze_bench.suites import suite
from switchmaze_detectors import Auto, History, score

Rows = Iterator[dict[str, str]]
REACTIONS: dict[str, Callable[[], Any]] = {"none": lambda: None, "boost": Boost, "recall": Recall}
#: The suites switch after 1,500 episodes.
EPISODES = 1500 + 500
PPO_SWITCH: dict[str, Any] = {"clock": "steps", "switch_at": [80_000]}
PPO_STEPS = 80_000 + 100_000
_RESAMPLES = 10_000


@dataclass(eq=False, kw_only=True)
class Altered(Recall):
    changes: dict[str, Any]

    def remedy(self, agent: Any) -> Remedy:
        return super().remedy(agent)._replace(**self.changes)


def mazes_of(name: str, split: str, change: str | None = None, **keywords: Any) -> list[Settings]:
    return [Settings.of(**each) for each in suite(name).tables(split, change, keywords)]


def excess_of(history: History) -> float:
    return float(score(history)["excess_steps"].iloc[0])


def compiled_excess(kind: Any, split: str, reaction: Any) -> Array:
    """By maze of `abrupt`, over two runs. Q-learning's is beyond the best ε-greedy policy's."""
    mazes = mazes_of("abrupt", split, observation="local" if kind is SGA else "position") * 2
    agent, seeds = (
        kind(*spaces_of(mazes[0])),
        range(FIRST_SEED[split], FIRST_SEED[split] + len(mazes)),
    )
    runs = train_many(mazes, agent, [Auto()], seeds=seeds, episodes=EPISODES, reaction=reaction)
    excess = []
    for maze, run in zip(mazes, runs, strict=True):
        # Exploring with chance ε is the same as slipping with that chance.
        best = expected_steps(maze.layouts[1], getattr(agent, "epsilon", 0.0))
        excess.append((run.episode_lengths[run.first_episodes()[0] :] - best).sum())
    return np.reshape(excess, (2, -1)).mean(axis=0)


def ppo_figures(
    worlds: Sequence[Any], steps: int, reaction: str, figure: Callable[[History], float]
) -> Array:
    from switchmaze_agents.sb3 import train_sb3

    def one(seed: int, world: Any) -> float:
        made = REACTIONS[reaction]()
        return figure(train_sb3("ppo", world, [Auto()], seed=seed, steps=steps, reaction=made))

    return np.array(Parallel(-1)(delayed(one)(*each) for each in enumerate(worlds)))


def compared(title: str, excess: dict[str, Array]) -> dict[str, str]:
    """Means, and how many times fewer they are than with none, with a paired interval."""
    none = excess["none"]
    draws = np.random.default_rng(0).integers(len(none), size=(_RESAMPLES, len(none)))
    row = {"Agent and change": title, "Mazes": str(len(none)), "none": number(none.mean())}
    for name, each in excess.items():
        low, high = np.percentile(none[draws].sum(1) / each[draws].sum(1), [2.5, 97.5])
        gain = f"{none.sum() / each.sum():.2f}x [{low:.2f}, {high:.2f}]"
        row.setdefault(name, f"{number(each.mean())}: {gain}")
    return row


def simple_agents() -> Rows:
    for title, kind in ("SGA", SGA), ("Q-learning on position", QLearning):
        excess = {name: compiled_excess(kind, "test", make()) for name, make in REACTIONS.items()}
        yield compared(f"{title}, abrupt", excess)


def ppo() -> Rows:
    cases = {
        "abrupt": (mazes_of("abrupt", "test", **PPO_SWITCH)[:30], PPO_STEPS),
        "harmless": (mazes_of("subtle", "test", "harmless", **PPO_SWITCH)[:6], 120_000),
        "no change": (mazes_of("abrupt", "test", switch_at=[])[:6], 80_000),
    }
    for title, (mazes, steps) in cases.items():
        excess = {name: ppo_figures(mazes, steps, name, excess_of) for name in ("none", "recall")}
        yield compared(f"PPO, {title}", excess)


def physics() -> Rows:
    """The mean return after the switch, in two clean worlds of each env."""

    def earned(history: History) -> float:
        return float(history.episode_returns[history.first_episodes()[0] :].mean())

    cases: Any = suite("physics")
    for change in (each for each in cases.changes if "noisy" not in each):
        worlds = [world_of(each, Path.cwd()) for each in cases.tables("test", change, {})[::6]]
        means = {
            name: ppo_figures(worlds, cases.steps, name, earned) for name in ("none", "recall")
        }
        yield {"Env": change} | {name: number(each.mean()) for name, each in means.items()}


def ablation() -> Rows:
    parts: list[tuple[Any, str, dict[str, Any]]] = [
        (SGA, "nothing", {}),
        (SGA, "the search", {"searches": 0}),
        (SGA, "the search's noise", {"search_noise": 0}),
        (QLearning, "nothing", {}),
        (QLearning, "the boost", {"learning": 1}),
        (QLearning, "the faint hope", {"hope": 0}),
    ]
    for kind, part, changes in parts:
        excess = compiled_excess(kind, "dev", Altered(changes=changes))
        yield {"Agent": kind.name, "Without": part, "Excess steps": number(excess.mean())}


TABLES = {each.__name__: each for each in (simple_agents, ppo, physics, ablation)}

if __name__ == "__main__":
    for table in [TABLES[name] for name in sys.argv[1:] or TABLES]:
        print(markdown(pd.DataFrame(table())), flush=True)
