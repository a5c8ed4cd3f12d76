"""Draws ppo.png and prints the table beside it in docs/sb3.md."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gym_switchmaze import Settings
from switchmaze_agents.sb3 import train_sb3
from switchmaze_detectors import Auto, History, score

SEEDS = range(5)
SWITCH, STEPS, BIN = 80_000, 120_000, 2000


def runs(algorithm: str) -> list[History]:
    maze = Settings.of(clock="steps", switch_at=[SWITCH])
    return [train_sb3(algorithm, maze, [Auto()], seed=seed, steps=STEPS) for seed in SEEDS]


def draw(histories: list[History]) -> None:
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.subplots()
    for history in histories:
        curve = pd.Series(history.episode_lengths).groupby(history.episode_ends // BIN).mean()
        axes.plot((curve.index + 0.5) * BIN, curve, color="C0", linewidth=1, label="PPO, one seed")
        alarms = history.alarms["auto"].steps
        axes.plot(alarms, np.full(len(alarms), 11.5), "^", color="C3", label="auto alarm")
    axes.axvline(SWITCH, color="black", linestyle="--", linewidth=1, label="switch")
    axes.axhline(14, color="grey", linestyle=":", linewidth=1, label="shortest path")
    axes.set(xlabel="timesteps", ylabel="steps an episode", yscale="log", ylim=(10, None))
    handles, labels = axes.get_legend_handles_labels()
    distinct = dict(zip(labels, handles, strict=True))
    axes.legend(distinct.values(), distinct.keys(), frameon=False)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=130)


def report(histories: list[History]) -> None:
    before = [each.episode_lengths[: each.switches[0].episode][-100:].mean() for each in histories]
    after = [each.episode_lengths[-100:].mean() for each in histories]
    columns = ["agent", "detection_rate", "delay_median", "duplicates_per_hit", "false_per_10k"]
    print(score(histories)[columns].to_string(index=False))
    print("floors:", [each.switches[0].floor for each in histories])
    print("steps an episode before:", np.round(before, 1), "at the end:", np.round(after, 1))


if __name__ == "__main__":
    for algorithm in ("ppo", "a2c", "dqn"):
        histories = runs(algorithm)
        report(histories)
        if algorithm == "ppo":
            draw(histories)
