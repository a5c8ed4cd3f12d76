"""The seeded search behind the suites' files: `python -m switchmaze_bench.suites.search FOLDER`.

Mazes are chosen by how SGA learns them, on seeds that no experiment uses. No detector or reaction
takes part. The two splits share no layout.
"""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

import gymnasium as gym
import numpy as np

from gym_switchmaze import Layout, Settings
from gym_switchmaze.changes import change_layout, drift_layouts
from gym_switchmaze.generate import if_solvable, random_layout
from gym_switchmaze.rules import Array
from switchmaze_agents import SGA, train_many
from switchmaze_bench.suites import SPLITS

#: A candidate: the kind of its change, and its layouts.
Candidate = tuple[str, list[Layout]]

SEEDS = range(10**9, 10**9 + 5)
LEARNED = 40  # steps an episode
BATCH = 200


def lengths(mazes: list[list[Layout]], switch_at: int, episodes: int) -> Array:
    """SGA's episode lengths, `[maze, seed, episode]`; a run that takes too long stays at 2,500."""
    env = gym.make("SwitchMaze-v0")
    settings = [Settings.of(layouts=layouts, switch_at=[switch_at]) for layouts in mazes]
    histories = train_many(
        [maze for maze in settings for _ in SEEDS],
        SGA(env.observation_space, env.action_space),
        seeds=[*SEEDS] * len(mazes),
        episodes=episodes,
        steps=250_000,
    )
    result = np.full((len(histories), episodes), 2500.0)
    for row, history in zip(result, histories, strict=True):
        row[: len(history.episode_ends)] = history.episode_lengths
    return result.reshape(len(mazes), len(SEEDS), episodes)


def learned(layouts: list[Layout]) -> Array:
    """Whether the median run averages under 40 steps over episodes 1,401 to 1,500."""
    runs = lengths([[layout] for layout in layouts], 1500, 1500)
    return np.median(runs[..., -100:].mean(axis=2), axis=1) < LEARNED


def tripled(pairs: list[list[Layout]]) -> Array:
    """Whether, in the median run, the 20 episodes after the switch are thrice the 100 before."""
    runs = lengths(pairs, 1500, 1520)
    return np.median(runs[..., 1500:].mean(axis=2) / runs[..., 1400:1500].mean(axis=2), axis=1) >= 3


def first_layouts(rng: np.random.Generator) -> Iterator[Layout]:
    """8x8 mazes that SGA learns. Half of those drawn run corner to corner, as in the paper."""
    while True:
        drawn = [random_layout(start=(0, 0), goal=(7, 7), seed=rng) for _ in range(BATCH // 2)]
        free_ends = (random_layout(seed=rng) for _ in count())
        drawn += islice((layout for layout in free_ends if layout.shortest_path >= 8), BATCH // 2)
        good = np.flatnonzero(learned(drawn))
        yield from (drawn[index] for index in rng.permutation(good))


def changed(
    firsts: Iterator[Layout], kinds: list[str], rng: np.random.Generator
) -> list[Candidate]:
    candidates = []
    for first in islice(firsts, BATCH):
        kind = str(rng.choice(kinds))
        with suppress(ValueError):  # this layout allows no such change
            candidates.append((kind, [first, change(first, kind, rng)]))
    return [(kind, layouts) for kind, layouts in candidates if layouts[0] != layouts[1]]


def change(layout: Layout, kind: str, rng: np.random.Generator) -> Layout:
    if kind == "few-cells":
        return drift_layouts(layout, 1 + int(rng.integers(2, 5)), rng)[-1]
    return change_layout(layout, kind, rng)


def abrupt(rng: np.random.Generator) -> Iterator[Candidate]:
    firsts = first_layouts(rng)
    while True:
        candidates = changed(firsts, [*["few-cells"] * 10, "block", "new"], rng)
        keep = tripled([layouts for _, layouts in candidates])
        yield from (candidates[index] for index in np.flatnonzero(keep))


def recurring_mild(rng: np.random.Generator) -> Iterator[Candidate]:
    """Abrupt pairs whose second layout SGA also learns; every third gets a third such layout."""
    pairs = abrupt(rng)
    found = 0
    while True:
        candidates = list(islice(pairs, 40))
        for index in np.flatnonzero(learned([layouts[1] for _, layouts in candidates])):
            kind, layouts = candidates[index]
            if found % 3 == 2:
                thirds = [change(layouts[1], "few-cells", rng) for _ in range(16)]
                good = learned(thirds) & tripled([[layouts[1], third] for third in thirds])
                if not good.any() or thirds[good.argmax()] in layouts:
                    continue
                layouts = [*layouts, thirds[good.argmax()]]
            found += 1
            yield kind, layouts


def recurring(rng: np.random.Generator) -> Iterator[Candidate]:
    """Cycles of layouts that SGA learns, in which each switch defeats the route before it."""
    found = 0
    for first in first_layouts(rng):
        kind, layouts = str(rng.choice(["few-cells", "few-cells", "new"])), [first]
        for _ in range(2 if found % 3 == 2 else 1):
            drawn = (change(layouts[-1], kind, rng) for _ in range(300))
            rivals = (each for each in drawn if all(conflict(each, old) for old in layouts))
            if not (options := list(islice(rivals, 4))) or not (good := learned(options)).any():
                break
            layouts.append(options[good.argmax()])
        else:
            found += 1
            yield kind, layouts


def conflict(first: Layout, second: Layout) -> bool:
    """Whether each layout closes every shortest route of the other."""
    shared = if_solvable(first.walls | second.walls, first.start, first.goal)
    return shared is None or shared.shortest_path > max(first.shortest_path, second.shortest_path)


def subtle(rng: np.random.Generator) -> Iterator[Candidate]:
    firsts = first_layouts(rng)

    def of_kind(kind: str) -> Iterator[Candidate]:
        while True:
            yield from changed(firsts, [kind], rng)

    for candidates in zip(*map(of_kind, ("shortcut", "drift", "harmless")), strict=True):
        yield from candidates


SEARCHES: dict[str, tuple[Callable[[np.random.Generator], Iterator[Candidate]], int]] = {
    "abrupt-v1": (abrupt, 100),
    "recurring-mild-v1": (recurring_mild, 40),
    "subtle-v1": (subtle, 60),
    "recurring-v1": (recurring, 40),
}


def main(folder: Path) -> None:
    for seed, (name, (search, size)) in enumerate(SEARCHES.items()):
        found = search(np.random.default_rng(seed))
        splits = {
            split: [
                {"change": kind, "layouts": [" ".join(layout.rows()) for layout in layouts]}
                for kind, layouts in islice(found, size)
            ]
            for split in SPLITS
        }
        (folder / f"{name}.json").write_text(json.dumps(splits, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
