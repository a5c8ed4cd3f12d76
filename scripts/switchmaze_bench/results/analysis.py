"""The tables that are derived from the runs: summary, leaderboard, comparisons and calibration."""

from typing import Any

import numpy as np
import pandas as pd

from switchmaze_bench.spec.parts import NO_REACTION
from switchmaze_detectors.scoring.summary import KEYS, mean_with_interval, summarize

#: A smaller skill than this counts as chance, however many runs make it certain.
LEAST_SKILL = 0.01
_CONTEST = ["scenario", "agent", "reaction"]
_HEADLINE = ["detection_rate", "delay_median", "delay_after_floor_median", "false_per_10k"]


def derive(tables: dict[str, pd.DataFrame], settings: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """The derived tables, with the summary last."""
    # A suite's runs on one maze are not independent, so its intervals resample mazes.
    suites = [each["name"] for each in settings["scenarios"] if len(each["mazes"]) > 1]
    units = {
        name: table.assign(unit=table["maze"].where(table["scenario"].isin(suites), table["seed"]))
        for name, table in tables.items()
        if "maze" in table
    }
    summary = summarize(units["runs"], units["switches"], "unit")
    ranked = leaderboard(summary, units) if settings["detectors"] and len(summary) else summary[:0]
    return {
        "leaderboard": ranked,
        "comparisons": comparisons(ranked, units["runs"], units["switches"]),
        "calibrated": calibrated(summary, units, settings),
        "summary": summary,
    }


def waits(switches: pd.DataFrame) -> pd.Series:
    """The delay, with a miss counted as the whole window."""
    return switches["delay"].fillna(switches["window"]).astype(float)


def leaderboard(summary: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Ranks detectors by *skill*: how much of the window sooner they alarm than by chance.

    Chance is the control's wait in the same window. Without a control it is the expected wait of
    a detector that alarms at random, at this one's false rate.
    """
    met = tables["switches"].query("met and window > 0")
    board = summary[[*KEYS, "runs", *_HEADLINE]]
    control, control_runs = tables["control_switches"], tables["control_runs"]
    if len(control_runs):
        pair = [*KEYS, "seed", "switch"]
        extra = control[pair].assign(chance=waits(control), fooled=control["delay"].notna())
        met = met.merge(extra, on=pair)
        totals = control_runs.groupby(KEYS)[["false_alarms", "quiet_steps"]].sum().astype(float)
        rates = {
            "control_detection_rate": extra.groupby(KEYS)["fooled"].mean(),
            "control_false_per_10k": 10_000 * totals["false_alarms"] / totals["quiet_steps"],
        }
        for name, values in rates.items():
            board = board.join(values.rename(name), on=KEYS)
    else:
        met = met.merge(summary[[*KEYS, "false_per_10k"]], on=KEYS)
        rate = (met["false_per_10k"] / 10_000).clip(lower=1e-12)
        met = met.assign(chance=(1 - (1 - rate) ** met["window"].astype(float)) / rate)
    met = met.assign(skill=(met["chance"] - waits(met)) / met["window"].astype(float))
    skills = {
        key: mean_with_interval(rows["skill"], rows["unit"]) for key, rows in met.groupby(KEYS)
    }
    keys = board[KEYS].itertuples(index=False, name=None)
    skill, low, high = np.array([skills.get(key, [np.nan] * 3) for key in keys]).T
    board = board.assign(skill=skill, skill_low=low, skill_high=high)
    board["beats_chance"] = (skill >= LEAST_SKILL) & ~(low <= 0)
    # Those at chance come last, the noisiest at the very bottom.
    noise = board.get("control_false_per_10k", board["false_per_10k"]).fillna(np.inf)
    merit = board["skill"].where(board["beats_chance"], -noise)
    board["rank"] = merit.groupby([board[key] for key in _CONTEST]).rank("min", ascending=False)
    board["contest"] = board.groupby(_CONTEST, sort=False).ngroup()
    ordered = board.astype({"rank": int}).sort_values(["contest", "rank"], kind="stable")
    return ordered.drop(columns="contest").reset_index(drop=True)


def comparisons(ranked: pd.DataFrame, runs: pd.DataFrame, switches: pd.DataFrame) -> pd.DataFrame:
    """Paired differences on shared seeds: each arm minus its reference.

    A detector's wait is held against the leader's, a reaction's excess steps against no reaction's,
    and an agent's against the first agent's.
    """
    # A detector at chance has short waits only because it alarms all the time.
    skilled = ranked.loc[ranked.get("beats_chance", []), KEYS]
    met = switches.query("met").merge(skilled, on=KEYS)
    met = met.assign(wait=waits(met))
    leaders = ranked.groupby(_CONTEST)["detector"].first()
    rows = []
    for varies, measure, table, reference_of in (
        ("detector", "wait", met, lambda arm: leaders.get(tuple(arm[key] for key in _CONTEST))),
        ("reaction", "excess_steps", runs, lambda arm: NO_REACTION),
        ("agent", "excess_steps", runs, lambda arm: runs["agent"].iloc[0]),
    ):
        pair = ["unit", "seed", "switch"] if measure == "wait" else ["unit", "seed"]
        arms = {
            key: arm.set_index(pair)[measure].astype(float)
            for key, arm in table.groupby(KEYS, sort=False)
        }
        for key, values in arms.items():
            arm = dict(zip(KEYS, key, strict=True))
            versus = reference_of(arm)
            reference = arms.get(tuple((arm | {varies: versus}).values()))
            if reference is None or versus == arm[varies]:
                continue
            differences = (values - reference).dropna()
            mean, low, high = mean_with_interval(differences, differences.index.get_level_values(0))
            names = {"varies": varies, "versus": versus, "measure": measure}
            figures = {"difference": mean, "difference_low": low, "difference_high": high}
            rows.append(arm | names | {"pairs": len(differences)} | figures)
    return pd.DataFrame(rows)


def calibrated(
    summary: pd.DataFrame, tables: dict[str, pd.DataFrame], settings: dict[str, Any]
) -> pd.DataFrame:
    """For each budget and detector family, the scored figures of the setting chosen in calibration.

    That is the one with the shortest mean wait among those within the budget. If none is within
    it, the one with the fewest false alarms stands in, and `within_budget` is false.
    """
    runs, switches = tables["calibration_runs"], tables["calibration_switches"].query("met")
    if not len(runs):
        return pd.DataFrame()
    totals = runs.groupby(KEYS, sort=False)[["false_alarms", "quiet_steps"]].sum().astype(float)
    tried = totals.assign(
        calibration_false_per_10k=10_000 * totals["false_alarms"] / totals["quiet_steps"],
        wait=waits(switches).groupby([switches[key] for key in KEYS]).mean(),
    ).reset_index()
    families = {each["label"]: each["family"] for each in settings["detectors"]}
    tried["family"] = tried["detector"].map(families)
    chosen = []
    for budget in settings["false_alarm_budget"]:
        rate = tried["calibration_false_per_10k"]
        options = tried.assign(budget=budget, within_budget=rate <= budget, over=rate.clip(budget))
        best_first = options.sort_values(["over", "wait", "false_alarms"], kind="stable")
        chosen.append(best_first.drop_duplicates([*_CONTEST, "family"]).sort_index())
    columns = ["budget", "family", *KEYS, "within_budget", "calibration_false_per_10k"]
    return pd.concat(chosen)[columns].merge(summary, on=KEYS)
