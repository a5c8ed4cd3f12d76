"""Checks the options, runs each seed, and writes the results folder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gym_switchmaze import Layout
from gym_switchmaze.maze.geometry import MOVES
from gym_switchmaze.maze.layout import Cell
from gym_switchmaze.maze.routes import shortest_route
from gym_switchmaze.runtime import checks
from switchmaze_agents.generalize import (
    PLANNERS,
    Route,
    TrainingSets,
    random_problems,
    training_sets,
)
from switchmaze_agents.generalize.maps import TRAIN_SIZES
from switchmaze_agents.generalize.methods import REWARD_HEADS
from switchmaze_agents.generalize.task import MAX_SIDE, MAX_STEPS
from switchmaze_bench.console import console, progress
from switchmaze_bench.generalize.display import draw_example, draw_sweep, print_scores
from switchmaze_bench.generalize.entries import SWEEPS, Entry, entry_for, variants
from switchmaze_bench.generalize.problems import digest, most_problems, read_files
from switchmaze_bench.generalize.scores import SUMMARY_COLUMNS, Scores
from switchmaze_bench.generalize.trial import REFERENCE, Trial, search_seconds, warm_up
from switchmaze_bench.results.folder import claim, write_table

MAPS = 1000
MAX_SEEDS = 100


def run(
    out: Path,
    train_size: int = 8,
    size: int = 28,
    maps: int | None = None,
    problems: Sequence[Path] = (),
    seed: int = 0,
    seeds: int = 1,
    *,
    methods: Sequence[str] = (),
    sweeps: Sequence[str] = (),
    reward_head: str = "classes",
    max_steps: int = MAX_STEPS,
    start: Cell | None = None,
    goal: Cell | None = None,
) -> pd.DataFrame:
    """Do what `switchmaze generalize` does with these options, and return summary.csv's table."""
    out = Path(out)
    train_size = checks.whole("--train-size", train_size, *TRAIN_SIZES)
    seed, seeds = checks.whole("--seed", seed), checks.whole("--seeds", seeds, 1, MAX_SEEDS)
    cap = checks.whole("--max-steps", max_steps) or None
    checks.one_of("--reward-head", reward_head, REWARD_HEADS)
    asked = {checks.one_of("--method", method, PLANNERS) for method in methods or PLANNERS}
    main = [entry_for(method, reward_head) for method in PLANNERS if method in asked]
    swept = {name: variants(main, checks.one_of("--sweep", name, SWEEPS)) for name in sweeps}
    entries = list(dict.fromkeys(main + [entry for each in swept.values() for entry in each]))
    source: dict[str, object]
    if problems:
        per_file = None if maps is None else checks.whole("--maps", maps, 1)
        names, given = zip(
            *read_files(list(map(Path, problems)), per_file, start, goal), strict=True
        )
        maps, source = len(given), {"problems": digest(given)}
    elif start or goal:
        raise ValueError("--start and --goal apply to the files given with --problems")
    else:
        size = checks.whole("--size", size, 2, MAX_SIDE)
        most = most_problems(size**2)
        maps = checks.whole(f"--maps at size {size}", MAPS if maps is None else maps, 1, most)
        source = {"size": size}
    settings = {
        "train_size": train_size,
        **source,
        "maps": maps,
        "seed": seed,
        "seeds": seeds,
        "methods": [entry.method for entry in main],
        "sweeps": sorted(swept),
        "reward_head": reward_head,
        "max_steps": cap,
    }
    trains = any(entry.training_maps for entry in entries)
    if trains:
        checks.import_extra("torch", "deep")
    scores, searches = Scores(), list[float]()
    with claim(out, "generalize", settings):
        with progress() as bar:
            training = bar.add_task("Training", total=seeds * len(entries))
            solving = bar.add_task("Solving", total=seeds * len(entries) * maps)
            warm_up(main)
            for each in range(seed, seed + seeds):
                layouts = given if problems else random_problems(size, maps, seed=each)
                sets = TrainingSets([], [])
                if trains:
                    sets = training_sets(train_size, seed=each, avoid=layouts)
                trial = Trial(each, cap)
                for entry in entries:
                    trial.train(entry, sets)
                    bar.advance(training)
                for entry, rows in trial.solve(layouts, partial(bar.advance, solving)).items():
                    if problems:
                        rows.insert(2, "file", names)
                    scores.add(entry, rows, trial.offline_seconds[entry])
                searches += map(search_seconds, layouts)
                if each == seed:
                    _draw_one(out / "example.png", trial, main, layouts)
        summary = _report(out, scores, main, swept, float(np.mean(searches)), cap)
    console.print(f"Wrote {out}")
    return summary


def _draw_one(path: Path, trial: Trial, entries: list[Entry], layouts: Sequence[Layout]) -> None:
    """Solve a random problem again on its own, so that the times are that problem's."""
    layout = layouts[int(np.random.default_rng(trial.seed).integers(len(layouts)))]
    routes = {}
    for entry in entries:
        (route,), seconds = trial.plan(entry, [layout], {})
        routes[entry.method] = route, seconds
    cells = [(row, column) for row, column in shortest_route(layout).tolist()]
    actions = [MOVES.index(tuple(move)) for move in np.diff(cells, axis=0).tolist()]
    routes[REFERENCE] = Route(cells, actions, solved=True), search_seconds(layout)
    draw_example(path, layout, routes)


def _report(
    out: Path,
    scores: Scores,
    main: list[Entry],
    swept: dict[str, list[Entry]],
    search: float,
    cap: int | None,
) -> pd.DataFrame:
    pooled, rows = scores.pooled(main), scores.by_problem(main)
    write_table(out / "problems.csv", rows)
    write_table(out / "seeds.csv", scores.by_seed(main).assign(search_seconds_per_map=search))
    write_table(out / "summary.csv", pooled[SUMMARY_COLUMNS])
    shortest = scores.by_problem(main[:1])["shortest_path"]
    title = f"Problems: {len(shortest):,}. Times are CPU time; brackets span the seeds."
    print_scores(title, pooled)
    console.print(
        f"\nBreadth-first search: {shortest.mean():.2f} steps, {1000 * search:.3f} ms a map."
    )
    if cap and (beyond := (shortest > cap).sum()):
        console.print(
            f"Problems that need more than {cap:,} steps, and so fail for every method: "
            f"{beyond:,}. --max-steps 0 lifts the cap."
        )
    for name, entries in swept.items():
        setting = SWEEPS[name][0]
        table = scores.pooled(entries, setting)
        write_table(out / f"sweep-{name}.csv", table)
        draw_sweep(out / f"sweep-{name}.png", table, setting)
        print_scores(f"Sweep of {name}", table, setting)
    return pooled[SUMMARY_COLUMNS]
