"""`train_many`: many runs of built-in parts on SwitchMaze, compiled, on all cores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from threading import Event
from typing import Any

from gym_switchmaze import MAX_EPISODE_STEPS, Settings
from gym_switchmaze.engine.copies import step_limit
from gym_switchmaze.runtime import checks
from switchmaze_agents.agent import Agent
from switchmaze_agents.reactions.reaction import Reaction
from switchmaze_agents.training.block import Block, Recipe, Run
from switchmaze_agents.training.eligibility import why_not_compiled
from switchmaze_agents.training.plain_loop import run_limits
from switchmaze_detectors import Detector, History
from switchmaze_detectors.watching.ownership import checked_detectors


def train_many(
    maze: Settings | Sequence[Settings],
    agent: Agent,
    detectors: Sequence[Detector] = (),
    *,
    seeds: Iterable[int],
    episodes: int | None = None,
    steps: int | Sequence[int] | None = None,
    reaction: Reaction | None = None,
    max_episode_steps: int | None = MAX_EPISODE_STEPS,
    jobs: int | None = None,
    keep_weights: bool = False,
    stop: Event | None = None,
) -> list[History]:
    """A history for each seed, the same as `train` gives with that seed for both env and agent.

    `maze` is `Settings.of(**env_keywords)`, or a list with one for each seed; `steps` may be a list
    too. The agent, detectors and reaction only supply settings: every run starts afresh, and they
    are left untouched. `jobs` is the number of threads, by default one a core. Another thread can
    set `stop` to end the work with an InterruptedError.
    """
    from joblib import Parallel, cpu_count, delayed

    seeds = [checks.seed(seed) for seed in seeds]
    mazes = [maze] * len(seeds) if isinstance(maze, Settings) else maze
    if not isinstance(mazes, Sequence) or len(mazes) != len(seeds):
        raise ValueError("maze must be Settings.of(**env_keywords), or a list with one a seed")
    detectors = checked_detectors(detectors)
    lengths: Any = steps if isinstance(steps, Sequence) else [steps] * len(seeds)
    limits = [run_limits(episodes, each) for each in lengths]
    if not seeds or len(limits) != len(seeds):
        raise ValueError("give at least one seed, and steps as a number or a list with one a seed")
    runs = [Run(one, seed, last) for one, seed, (_, last) in zip(mazes, seeds, limits, strict=True)]
    recipe = Recipe(
        agent, detectors, reaction, limits[0][0], step_limit(max_episode_steps), keep_weights
    )
    alike: dict[Any, list[int]] = {}
    for index, each in enumerate(mazes):
        alike.setdefault((each.shape, replace(each, name="", layouts=())), []).append(index)
    for indices in alike.values():
        if reason := why_not_compiled(mazes[indices[0]], agent, detectors, reaction):
            raise ValueError(f"train_many cannot run this, because {reason}; use train")
    for part in filter(None, (agent, *detectors, reaction)):
        if part._state is None:
            part.__post_init__()
    jobs = cpu_count() if jobs is None else checks.whole("jobs", jobs, 1)
    histories: dict[int, History] = {}
    over = Event()

    def stopped() -> bool:
        return over.is_set() or bool(stop and stop.is_set())

    def work(indices: list[int]) -> None:
        block = Block(recipe, [runs[index] for index in indices])
        histories.update((indices[run], history) for run, history in block.histories(stopped))

    shares = [each[job::jobs] for each in alike.values() for job in range(min(jobs, len(each)))]
    try:
        Parallel(jobs, backend="threading")(delayed(work)(share) for share in shares)
    finally:
        over.set()
    if len(histories) < len(seeds):
        raise InterruptedError("train_many was told to stop")
    return [histories[index] for index in range(len(seeds))]
