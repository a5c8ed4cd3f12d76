"""Makes the page that holds `auto` against its rivals. Run this module with the page's path."""

import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from gym_switchmaze import Settings
from switchmaze_bench.commands.trials import TERMS, WALLS, case_runs, wall_runs
from switchmaze_bench.reporting.display import number, with_interval
from switchmaze_bench.reporting.markup import markdown
from switchmaze_bench.suites import suite
from switchmaze_detectors import Auto, History, River, score
from switchmaze_detectors.budget import ECHO_STEPS
from switchmaze_detectors.rivals import CountRatio, GaussianEnsemble

#: Runs of each test world.
REPEATS = {"odds": 4, "physics": 1, "robots": 2}
PPO_RUNS = 40
INTRODUCTION = """\
# `auto` in every kind of world

`make contest` writes this page, from
[contest.py](../scripts/switchmaze_bench/commands/contest.py). It scores the
[suites'](experiments.md#suites) test worlds, on which nothing was tuned, at the default budget of
0.2, within 2,000 steps of the switch, and with no warm-up. Delays are in steps, false alarms are
per 10,000 steps, and brackets hold 95% intervals over runs.

## Walls, met early or by PPO

The [leaderboard](leaderboard.md) has these mazes on their usual schedule.
"""
RIVALS = """\
## Against rivals

Each rival has the setting that was quickest on that suite's development worlds, among those that
raised no more false alarms than `auto` there, or than its budget. The first figures are `auto`'s. A
rival's cell has the share found, the median delay and the false alarms before the switch.
`count-ratio` and `gaussian-ensemble` are [our
reimplementations](../detectors/switchmaze_detectors/rivals.py), after RL-CD and R-BOCPD, and MBCD;
the ensemble's networks are far smaller than the paper's, and its settings include a cap on one
step's evidence. They keep their models after an alarm, so that a false one does not blind them.
river's detectors watch rewards or episode lengths.
"""


class Follower:
    """A CUSUM on another detector's evidence, so that one model serves a sweep of settings."""

    uses_weights = False

    def __init__(self, label: str, evidence: Callable[[], float], threshold: float) -> None:
        self.label, self._evidence, self._threshold = (
            f"{label} {threshold:.3g}",
            evidence,
            threshold,
        )
        self._sum, self._quiet = 0.0, 0

    def update(self, transition: Any, weights: Any) -> bool:
        self._sum, self._quiet = max(self._sum + self._evidence(), 0.0), self._quiet - 1
        alarm = self._sum >= self._threshold and self._quiet <= 0
        if self._sum >= self._threshold:
            self._sum, self._quiet = 0.0, ECHO_STEPS
        return alarm


def field(name: str, only: set[str] | None = None) -> list[Any]:
    """`auto`, and every setting of each rival or `only` some. A label begins with the rival's."""
    models: list[Any] = []
    entries: list[Any] = []
    if name == "odds":
        for window in (50, 200, 800):
            models.append(counts := CountRatio(threshold=math.inf, window=window))
            evidence = partial(getattr, counts, "evidence")
            entries += [
                Follower(f"count-ratio {window}", evidence, at) for at in np.geomspace(6, 90, 12)
            ]
    else:
        models.append(ensemble := GaussianEnsemble(threshold=math.inf))
        # The paper has no cap, but one collision would otherwise outweigh any threshold.
        for shift, cap in product((1.3, 2, 3), (16, 100, math.inf)):
            evidence, label = (
                partial(_excess, ensemble, shift, cap),
                f"gaussian-ensemble {shift} {cap}",
            )
            entries += [Follower(label, evidence, at) for at in np.geomspace(30, 1e4, 8)]
    for signal in ("reward", "episode-length"):
        rivers = [
            River("ADWIN", signal, clock=8, delta=delta) for delta in (1e-100, 1e-20, 1e-5, 0.05)
        ]
        rivers += [River("PageHinkley", signal, threshold=at) for at in np.geomspace(10, 1e4, 7)]
        for each in rivers:
            each.label = f"river {each.label} {getattr(each.detector, 'threshold', '')}"
        entries += rivers
    for model in models:
        model.label = "model"
    return [Auto(), *models, *(each for each in entries if only is None or each.label in only)]


def _excess(ensemble: GaussianEnsemble, shift: float, cap: float) -> float:
    return min(ensemble.square, cap) - shift**2


def chosen_settings(name: str) -> set[str]:
    """The ensemble is slow, so it is tuned on every third world."""
    runs = [
        *chain(
            *case_runs(
                suite(name).tables("dev", None, {})[:: 1 if name == "odds" else 3],
                "dev",
                partial(field, name),
            ).values()
        )
    ]
    table = score(runs, **TERMS, grace=math.inf).set_index("detector")
    table["over"] = table["false_per_10k"].clip(max(table.loc["auto", "false_per_10k"], 0.2))
    found = table["detection_rate"]
    table["wait"] = found * table["delay_mean"].fillna(0) + (1 - found) * TERMS["horizon"]
    ranked = table.sort_values(["over", "wait"]).index.to_series()
    return {*ranked.groupby(ranked.str.split().str[0]).first()}


def ppo_runs() -> list[History]:
    from switchmaze_agents.sb3 import train_sb3

    tables = suite("noisy").tables("test", None, {"clock": "steps", "switch_at": [30_000]})
    run = delayed(train_sb3)
    return Parallel(-1)(
        run("ppo", Settings.of(**table), [Auto()], seed=seed, steps=36_000)
        for seed, table in enumerate(tables[:PPO_RUNS])
    )


def own_row(name: str, runs: list[History]) -> dict[str, str]:
    row = score(runs, **TERMS).query("detector == 'auto'").to_dict("records")[0]
    return {
        "Worlds": name,
        "Switches met": str(row["switches"] - row["unmet"]),
        "Found": with_interval(row, "detection_rate", percent=True),
        "Median delay": with_interval(row, "delay_median"),
        "False per 10k": with_interval(row, "false_per_10k"),
    }


def rival_row(name: str, runs: list[History]) -> dict[str, str]:
    table = score(runs, **TERMS, grace=math.inf)
    table = table[~table["detector"].str.startswith("model")]
    cells = {
        row.detector.split()[0]: f"{number(row.detection_rate, True)} / "
        f"{number(row.delay_median)} / {number(row.false_per_10k)}"
        for row in table[1:].itertuples()
    }
    own, best = table["delay_median"].iloc[0], table["delay_median"].iloc[1:].min()
    sooner = "no rival finds over half" if math.isinf(best) else f"{best / own:.2g}x"
    return {
        **own_row(name, runs),
        **cells,
        "Sooner by": "neither finds over half" if math.isinf(min(own, best)) else sooner,
    }


def sections() -> Iterator[str]:
    early = (name for name in WALLS if "at step" in name)
    own = [own_row(name, wall_runs(name, "test", [Auto()], 4)) for name in early]
    own.append(own_row("noisy, PPO with 16 copies, at timestep 30,000", ppo_runs()))
    yield from (INTRODUCTION, markdown(pd.DataFrame(own)), RIVALS)
    for name, repeats in REPEATS.items():
        detectors = partial(field, name, chosen_settings(name))
        kinds = case_runs(suite(name).tables("test", None, {}) * repeats, "test", detectors)
        table = markdown(pd.DataFrame([rival_row(kind, runs) for kind, runs in kinds.items()]))
        print(table, flush=True)
        yield f"### {name}\n\n{table}"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("\n".join(sections()), "utf-8")
