"""`switchmaze reproduce`: the tables and figures of Yamamoto et al., from a bundled experiment."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gym_switchmaze import Settings, Transition
from switchmaze_agents import SGA, DynaQ, DynaQPlus, train, train_many
from switchmaze_bench.console import console
from switchmaze_bench.reporting.display import NOTHING, with_interval
from switchmaze_bench.reporting.plotting import (
    COLOURS,
    mark_switch,
    maze_figure,
    panels,
    save,
    style,
)
from switchmaze_bench.reporting.terminal import print_table
from switchmaze_bench.running.runner import run
from switchmaze_bench.spec.schema import read_toml

METHODS = {
    "episode-length": "0",
    "weight-variance": "1",
    "episode-angle": "2",
    "step-angle": "3",
    "step-angle-linear": "3",
}
#: The paper's tables 1 and 2 by method: detected, episodes, steps and false rate.
PUBLISHED = {
    "paper-1": {
        "0": ("100%", "1.36", "485.20", "2.09%"),
        "1": ("100%", "1.23", "410.60", "3.39%"),
        "2": ("100%", "1.59", "600.29", "2.97%"),
        "3": ("100%", NOTHING, "217.89", "1.69%"),
    },
    "paper-2": {
        "0": ("83%", "2.62", "2015.8", "2.25%"),
        "1": ("95%", "1.72", "1112.4", "5.37%"),
        "2": ("44%", "6.40", "6000.6", "4.54%"),
        "3": ("83%", NOTHING, "910.0", "2.43%"),
    },
}
_FIGURES = {
    "Detected": ("detection_rate", True),
    "Delay, episodes": ("delay_episodes_mean", False),
    "Delay, steps": ("delay_mean", False),
    "False per test": ("false_per_test", True),
}
#: Steps in all, planning steps and kappa, from Shangtong Zhang's reproduction of the book.
DYNA = {"blocking": (3000, 10, 1e-4), "shortcut": (6000, 50, 1e-3)}
_WEIGHT_REACH = 1000


def reproduce(runs: int, seed: int, out: Path | None, jobs: int | None, dyna: bool) -> None:
    experiment = read_toml(Path(__file__).parents[1] / "experiments" / "paper.toml")
    usual = (runs, seed) == (experiment["runs"], experiment["seed"])
    out = out or Path("results", "reproduce" if usual else f"reproduce-{runs}-runs-seed-{seed}")
    results = run(experiment | {"runs": runs, "seed": seed}, out, jobs=jobs, show_progress=True)
    if len(results.failures):
        raise RuntimeError(results.failures["traceback"].iloc[0])
    for table, (scenario, rows) in enumerate(results.summary.groupby("scenario"), 1):
        lines = [line for row in rows.to_dict("records") for line in _beside_the_paper(row)]
        title = f"Table {table}: {scenario}, {runs} runs, with 95% intervals. Delays are means."
        print_table(title, pd.DataFrame(lines, columns=["Method", *_FIGURES]))
    console.print("\nThe mazes are our reconstructions: the paper's own figures are lost.")
    with style():
        for index, scenario in enumerate(PUBLISHED):
            layouts = Settings.of(scenario=scenario).layouts
            save(maze_figure([layouts]), out / f"figure-{3 + index}-maze-{index + 1}", ["png"])
            curve = results.curves[results.curves["scenario"] == scenario]
            figure = _steps_figure(scenario, curve, seed, experiment["episodes"])
            save(figure, out / f"figure-{5 + index}-steps-{index + 1}", ["png"])
        save(_weight_figure(seed), out / "figure-7-weight", ["png"])
        if dyna:
            save(_dyna_figure(range(seed, seed + runs)), out / "dyna-q", ["png"])
    console.print(f"summary.csv and the figures are in {out}")


def dyna_rewards(scenario: str, seeds: range) -> dict[str, Any]:
    """Mean cumulative reward after each step, for Dyna-Q+ and Dyna-Q (Sutton and Barto, 8.3)."""
    steps, planning_steps, kappa = DYNA[scenario]
    env = gym.make("SwitchMaze-v0", scenario=scenario, observation="position")
    spaces = env.observation_space, env.action_space
    agents = {
        "Dyna-Q+": DynaQPlus(*spaces, alpha=1, planning_steps=planning_steps, kappa=kappa),
        "Dyna-Q": DynaQ(*spaces, alpha=1, planning_steps=planning_steps),
    }
    curves = {}
    for name, agent in agents.items():
        rewards = np.zeros(steps + 1)
        for each in train_many(env.get_wrapper_attr("settings"), agent, seeds=seeds, steps=steps):
            rewards[each.episode_ends] += each.episode_returns
        curves[name] = rewards.cumsum() / len(seeds)
    return curves


def _beside_the_paper(row: dict[str, Any]) -> list[list[str]]:
    method = METHODS[row["detector"]]
    ours = [with_interval(row, name, percent) for name, percent in _FIGURES.values()]
    theirs = PUBLISHED[row["scenario"]][method]
    return [[f"{method} {row['detector']}", *ours], ["  published", *theirs]]


def _steps_figure(scenario: str, curve: pd.DataFrame, seed: int, episodes: int) -> Figure:
    env = gym.make("SwitchMaze-v0", scenario=scenario)
    agent = SGA(env.observation_space, env.action_space)
    (history,) = train_many(
        env.get_wrapper_attr("settings"), agent, seeds=[seed], episodes=episodes
    )
    switch = history.switches[0].episode
    figure, (axes,) = panels(1, (7, 3.2))
    one = history.episode_lengths
    axes.plot(np.arange(1, episodes + 1), one, color="#b8c4d0", linewidth=0.6, label="One run")
    mean = f"Mean of {curve['runs'].max()} runs"
    axes.plot(curve["episode"] + switch + 1, curve["steps_mean"], color=COLOURS[0], label=mean)
    mark_switch(axes, switch + 0.5)
    axes.set(xlabel="Episode", ylabel="Steps", title=f"Steps per episode on {scenario}")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


class _WeightRecorder:
    def __init__(self) -> None:
        self.weights: list[Any] = []

    def update(self, transition: Transition, weights: Any) -> bool:
        self.weights.append(weights.ravel())
        return False


def _weight_figure(seed: int) -> Figure:
    env = gym.make("SwitchMaze-v0")
    agent = SGA(env.observation_space, env.action_space, seed=seed)
    (scout,) = train_many(env.get_wrapper_attr("settings"), agent, seeds=[seed], episodes=1501)
    recorder = _WeightRecorder()
    train(env, agent, [recorder], steps=scout.switches[0].step + _WEIGHT_REACH, seed=seed)
    weights = np.array(recorder.weights[-2 * _WEIGHT_REACH :])
    chosen = int(weights.std(axis=0).argmax())
    cell, action = divmod(chosen, 4)
    figure, (axes,) = panels(1, (7, 3.2))
    axes.plot(np.arange(1, len(weights) + 1), weights[:, chosen], color=COLOURS[0], linewidth=1)
    mark_switch(axes, _WEIGHT_REACH)
    title = f"The weight that moves most; paper-1 switches at step {_WEIGHT_REACH:,}"
    axes.set(xlabel="Step", ylabel=f"W[{cell}, {action}]", title=title)
    return figure


def _dyna_figure(seeds: range) -> Figure:
    figure, all_axes = panels(len(DYNA), (4, 3.2))
    for axes, scenario in zip(all_axes, DYNA, strict=True):
        for colour, (name, curve) in zip(
            COLOURS, dyna_rewards(scenario, seeds).items(), strict=False
        ):
            axes.plot(curve, color=colour, label=f"{name}: {curve[-1]:.0f}")
        mark_switch(axes, Settings.of(scenario=scenario).schedule.switch_at[0])
        axes.set(xlabel="Step", ylabel="Cumulative reward", title=scenario)
        axes.legend()
    return figure
