"""Makes the leaderboard page. Run this module with a results folder and the page's path."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from switchmaze_bench.commands.leaderboard_experiments import at_equal_rates, with_defaults
from switchmaze_bench.reporting import display
from switchmaze_bench.reporting.display import number, with_interval
from switchmaze_bench.reporting.markup import markdown
from switchmaze_bench.results.tables import Results
from switchmaze_bench.running.runner import run
from switchmaze_detectors.scoring.summary import KEYS

INTRODUCTION = """\
# Leaderboard

`make leaderboard` writes this page, from the experiments in
[leaderboard_experiments.py](../scripts/switchmaze_bench/commands/leaderboard_experiments.py).
It scores the [suites'](experiments.md#suites) test mazes, on which no setting was tuned. The
agent is SGA unless another is named. Delays are in steps, false alarms are per 10,000 steps, and
brackets hold 95% intervals over mazes. [Scoring](scoring.md) defines each figure.
"""


def sections(results: dict[str, Results]) -> Iterator[str]:
    yield INTRODUCTION
    defaults = results["defaults"]
    yield f"## Default settings\n\n{defaults.settings['runs']} runs on each suite.\n"
    board = display.tables(defaults)["leaderboard"]
    ranked = defaults.leaderboard[KEYS].merge(defaults.summary, on=KEYS).to_dict("records")
    means = [with_interval(row, "delay_mean") for row in ranked]
    board.insert(board.columns.get_loc("Median delay"), "Mean delay of hits", means)
    for suite, rows in board.groupby("Scenario", sort=False):
        yield f"### {suite}\n\n{markdown(rows.drop(columns='Scenario'))}"
    yield (
        "## At equal false-alarm rates\n\n"
        "Each detector's threshold, and for river also its signal, is the quickest within the "
        "budget on the development mazes. A cell gives the median delay, the share detected and "
        "the measured false alarms on the test mazes; * marks a budget that no setting met. There "
        "is one run a maze, and `recurring` stops at 150,000 steps.\n"
    )
    calibrated = pd.concat(each.calibrated for each in results.values())
    for suite, rows in calibrated.groupby("scenario", sort=False):
        yield f"### {suite}\n\n{markdown(_by_budget(rows))}"
    yield (
        "## False alarms asked for and measured\n\nThe maze never changes. "
        f"{results['no-change'].settings['runs']} runs of 3,000 episodes, after a warm-up of 500.\n"
    )
    yield markdown(_asked_and_measured(results["no-change"]))
    yield (
        f"## Reactions\n\nMean excess steps over {results['reactions'].settings['runs']} runs, and "
        "in parentheses how many times fewer that is than with no reaction. In `no change` they "
        "count from the start.\n"
    )
    yield markdown(_reactions(results["reactions"].summary))
    yield (
        "## Agents\n\nMean excess steps with no reaction, and one run a maze. "
        "Noise is slip 0.1 and sensor noise 0.02; the position has no sensor to disturb.\n"
    )
    agents = results["agents"].summary
    cells = [with_interval(row, "excess_steps") for row in agents.to_dict("records")]
    yield markdown(_pivot(agents.assign(cell=cells), ["agent"], "scenario"))


def _by_budget(rows: pd.DataFrame) -> pd.DataFrame:
    cells = [
        f"{number(row.delay_median)} / {number(row.detection_rate, percent=True)} / "
        f"{number(row.false_per_10k)}{'' if row.within_budget else ' *'}"
        for row in rows.itertuples()
    ]
    rows = rows.assign(cell=cells, budget=[f"Budget {each:g}" for each in rows["budget"]])
    order = rows.groupby("family")["delay_median"].min().sort_values(kind="stable").index
    table = _pivot(rows.assign(detector=rows["family"]), ["detector"], "budget")
    return table.set_index("Detector").loc[order].rename_axis("Detector").reset_index()


def _asked_and_measured(results: Results) -> pd.DataFrame:
    choices = {each["label"]: each for each in results.settings["detectors"]}
    rows = [
        {
            "scenario": row.scenario,
            "detector": choices[row.detector]["family"],
            "asked": f"Asked {choices[row.detector]['parameters']['false_alarms_per_10k']}",
            "cell": number(row.false_per_10k),
        }
        for row in results.summary.itertuples()
    ]
    return _pivot(pd.DataFrame(rows), ["scenario", "detector"], "asked")


def _reactions(summary: pd.DataFrame) -> pd.DataFrame:
    keys = ["scenario", "agent", "detector"]
    ignoring = summary[summary["reaction"] == "none"].set_index(keys)["excess_steps"]
    rows = summary.join(ignoring.rename("ignoring"), on=keys)
    cells = [
        number(row.excess_steps)
        + ("" if row.reaction == "none" else f" ({row.ignoring / row.excess_steps:.2f}x)")
        for row in rows.itertuples()
    ]
    return _pivot(rows.assign(cell=cells), keys, "reaction")


def _pivot(rows: pd.DataFrame, index: list[str], columns: str) -> pd.DataFrame:
    table = rows.pivot_table("cell", index, columns, "first", sort=False).reset_index()
    return table.rename(columns={key: key.title() for key in index})


def main(folder: Path, page: Path) -> None:
    results = {}
    for name, experiment in (with_defaults() | at_equal_rates()).items():
        results[name] = run(experiment, folder / name, show_progress=True)
        if len(results[name].failures):
            sys.exit(f"runs failed; see {folder / name / 'failures.csv'}")
    page.write_text("\n".join(sections(results)), "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
