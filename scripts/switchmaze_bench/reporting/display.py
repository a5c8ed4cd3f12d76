"""Results as tables of text, which the terminal, the report and its LaTeX all show."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from switchmaze_bench.reporting.arms import arm_name
from switchmaze_bench.results.analysis import learners
from switchmaze_bench.results.tables import Results
from switchmaze_detectors.scoring.summary import KEYS

NOTHING = "-"
EARLIER_RULES = (
    "These results have format 1, and were scored under the earlier rules: every alarm in a window "
    "after the hit is a duplicate, excess steps are beyond the shortest path even with slip, and "
    "recovery is to the agent's own earlier level. Do not compare them with newer results."
)


def number(value: Any, percent: bool = False) -> str:
    """Three significant digits, or a whole number from 100 up."""
    if pd.isna(value):
        return NOTHING
    if math.isinf(value):
        return "never"
    value = 100 * value if percent else value
    text = f"{value:,.0f}" if abs(value) >= 99.95 else f"{round(value, 4) + 0:.3g}"
    return text + "%" * percent


def with_interval(row: Mapping[str, Any], name: str, percent: bool = False) -> str:
    text = number(row[name], percent)
    if pd.isna(row[name]) or pd.isna(row[f"{name}_low"]):
        return text
    low, high = (number(row[f"{name}_{end}"], percent).rstrip("%") for end in ("low", "high"))
    return f"{text} [{low}, {high}]"


def tables(results: Results) -> dict[str, pd.DataFrame]:
    """The tables that these results have, each led by the keys that vary in it."""
    shown = {
        "leaderboard": _leaderboard(results),
        "calibrated": [_calibrated(row) for row in results.calibrated.to_dict("records")],
        "recovery": _recovery(_arms(results, lambda scenario: scenario["mazes"])),
        "returns": _returns(_arms(results, has_returns), results.control_switches),
        "comparisons": _comparisons(results.comparisons),
    }
    frames = {name: pd.DataFrame(rows).fillna(NOTHING) for name, rows in shown.items() if rows}
    alike = [key.title() for key in ("agent", "reaction") if results.summary[key].nunique() == 1]
    return {name: frame.drop(columns=alike) for name, frame in frames.items()}


def across(table: pd.DataFrame) -> pd.DataFrame:
    """One measure's figures across scenarios."""
    return pd.DataFrame(
        {
            "Arm": arm_name(row["agent"], row["reaction"], row["detector"]),
            "Runs": str(row["runs"]),
            "IQM": with_interval(row, "iqm"),
            "P(improvement)": "reference"
            if row["reference"]
            else with_interval(row, "improvement"),
        }
        for row in table.to_dict("records")
    )


def _keys(row: Mapping[str, Any]) -> dict[str, str]:
    return {key.title(): row[key] for key in ("scenario", "agent", "reaction", "detector")}


def _detection(row: Mapping[str, Any]) -> dict[str, str]:
    return {
        "Detected": with_interval(row, "detection_rate", percent=True),
        "Median delay": with_interval(row, "delay_median"),
        "After floor": number(row["delay_after_floor_median"]),
        "False per 10k": with_interval(row, "false_per_10k"),
    }


def _leaderboard(results: Results) -> list[dict[str, str]]:
    if results.leaderboard.empty:
        return []
    board = results.leaderboard
    extra = [name for name in results.summary if name in KEYS or name not in board]
    rows = []
    for row in board.merge(results.summary[extra], on=KEYS).to_dict("records"):
        shown = _keys(row) | {"Rank": str(row["rank"])} | _detection(row)
        if "control_detection_rate" in row:
            shown["Control"] = number(row["control_detection_rate"], percent=True)
        if results.summary["unmet"].any():
            shown["Unmet"] = f"{row['unmet']} of {row['switches']}"
        at_chance = not row["beats_chance"] and pd.notna(row["skill"])
        rows.append(shown | {"Skill": "chance" if at_chance else number(round(row["skill"], 3))})
    return rows


def _calibrated(row: Mapping[str, Any]) -> dict[str, str]:
    budget = number(row["budget"]) + ("" if row["within_budget"] else " (not met)")
    return _keys(row) | {"Budget": budget} | _detection(row)


def has_returns(scenario: Mapping[str, Any]) -> bool:
    """Whether returns say more than steps do: in a maze that pays only at the goal, they do not."""
    paid = ("step_reward", "bump_reward", "phases", "worlds", "target_return")
    return not scenario["mazes"] or any(map(scenario.get, paid))


def _arms(results: Results, wanted: Callable[[Mapping[str, Any]], Any]) -> pd.DataFrame:
    names = [each["name"] for each in results.settings["scenarios"] if wanted(each)]
    return learners(results.summary[results.summary["scenario"].isin(names)])


def _recovery(arms: pd.DataFrame) -> list[dict[str, str]]:
    return [
        _keys(row)
        | (_got_there(row) if "runs_reached" in row else {})
        | {
            "Excess steps": with_interval(row, "excess_steps"),
            "Episodes to recover": number(row["episodes_to_recover_median"]),
            "Final steps an episode": number(row["final_episode_steps"]),
        }
        | _forgetting(row, "forgetting_steps", "Forgetting, steps")
        for row in arms.to_dict("records")
    ]


def _returns(arms: pd.DataFrame, controls: pd.DataFrame) -> list[dict[str, str]]:
    unchanged = controls.groupby(KEYS)["return_after"].mean() if "return_after" in controls else {}
    return [
        _keys(row)
        | {
            "Return before": number(row["return_before"]),
            "After": number(row["return_after"]),
            "After, in the control": number(
                unchanged.get((row["scenario"], row["agent"], row["watcher"], row["reaction"]))
            ),
            "Final": number(row["final_return"]),
            "Regret": with_interval(row, "regret"),
            "Against": row["regret_against"] if pd.notna(row["regret_against"]) else NOTHING,
        }
        | _got_there(row)
        | {"Episodes to recover": number(row["episodes_to_recover_median"])}
        | _forgetting(row, "forgetting", "Forgetting")
        for row in (arms.to_dict("records") if "regret" in arms else ())
    ]


def _got_there(row: Mapping[str, Any]) -> dict[str, str]:
    return {
        "Reached the switch": f"{row['runs_reached']} of {row['runs']}",
        "Learned before it": number(row["learned_rate"], percent=True),
    }


def _forgetting(row: Mapping[str, Any], name: str, title: str) -> dict[str, str]:
    """Only a recurring schedule has the column."""
    return {title: with_interval(row, name)} if pd.notna(row.get(name)) else {}


def _comparisons(table: pd.DataFrame) -> list[dict[str, str]]:
    if table.empty:
        return []
    waits = table["varies"] == "detector"
    rows = pd.concat([table[waits], learners(table[~waits], "varies")])
    return [*map(_comparison, rows.to_dict("records"))]


def _comparison(row: Mapping[str, Any]) -> dict[str, str]:
    return _keys(row) | {
        "Against": f"{row['varies']} {row['versus']}",
        "Measure": row["measure"].replace("_", " "),
        "Pairs": str(row["pairs"]),
        "Difference": with_interval(row, "difference"),
    }
