"""The tables that are derived from the runs: summary, leaderboard, comparisons and calibration."""

from typing import Any

import numpy as np
import pandas as pd

from switchmaze_bench.spec.parts import NO_REACTION
from switchmaze_detectors.scoring.summary import KEYS, mean_with_interval, summarize

#: A smaller skill than this counts as chance, however many runs make it certain.
LEAST_SKILL = 0.01
_CONTEST = ["scenario", "agent", "reaction"]
_OTHER_UNIT = {"steps": "episodes", "episodes": "steps"}
_HEADLINE = ["detection_rate", "delay_median", "delay_after_floor_median", "false_per_10k"]


def derive(tables: dict[str, pd.DataFrame], settings: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """The derived tables, with the summary last."""
    # A suite's runs in one world are not independent, so its intervals resample worlds.
    scenarios = settings["scenarios"]
    suites = [each["name"] for each in scenarios if len(each.get("worlds", each["mazes"])) > 1]
    units = {
        name: table.assign(unit=table["maze"].where(table["scenario"].isin(suites), table["seed"]))
        for name, table in tables.items()
        if "maze" in table
    }
    summary = summarize(units["runs"], units["switches"], "unit")
    watched = settings["detectors"] and len(summary)
    ranked = leaderboard(summary, units, settings["runs"]) if watched else summary[:0]
    return {
        "leaderboard": ranked,
        "comparisons": comparisons(ranked, units["runs"], units["switches"], settings),
        "calibrated": calibrated(summary, units, settings),
        "summary": summary,
    }


def waits(switches: pd.DataFrame) -> pd.Series:
    """The delay, with a miss counted as the whole window."""
    return switches["delay"].fillna(switches["window"]).astype(float)


def leaderboard(
    summary: pd.DataFrame, tables: dict[str, pd.DataFrame], runs_asked: int
) -> pd.DataFrame:
    """Ranks detectors by *skill*: how much of the window sooner they alarm than by chance."""
    met = tables["switches"].query("met")
    board = summary[[*KEYS, "runs", *_HEADLINE]]
    control, control_runs = tables["control_switches"], tables["control_runs"]
    stray = _stray_rates(tables["switches"])
    if len(control_runs):
        pair = [*KEYS, "seed", "switch"]
        extra = control[pair].assign(control=waits(control), fooled=control["delay"].notna())
        met = met.merge(extra, "left", pair)
        totals = control_runs.groupby(KEYS)[["false_alarms", "quiet_steps"]].sum().astype(float)
        rates = {
            "control_detection_rate": extra.groupby(KEYS)["fooled"].mean(),
            "control_false_per_10k": 10_000 * totals["false_alarms"] / totals["quiet_steps"],
        }
        for name, values in rates.items():
            board = board.join(values.rename(name), on=KEYS)
    uncontrolled = summary[~summary["scenario"].isin(control_runs["scenario"])]
    stray = np.fmax(*stray.align(uncontrolled.set_index(KEYS)["false_per_10k"] / 10_000))
    skills = {key: _skill(rows, stray.get(key, 0.0)) for key, rows in met.groupby(KEYS)}
    keys = list(board[KEYS].itertuples(index=False, name=None))
    skill, low, high = np.array([skills.get(key, [np.nan] * 3) for key in keys]).T
    board = board.assign(skill=skill, skill_low=low, skill_high=high)
    board["beats_chance"] = (skill >= LEAST_SKILL) & ~(low <= 0)
    # Failed runs are left out of the figures, so a detector could gain by failing the hard ones.
    noise = np.fmax(board["false_per_10k"], board.get("control_false_per_10k", np.nan))
    order = pd.DataFrame(
        {
            "incomplete": board["runs"] < runs_asked,
            "lack_of_skill": -board["skill"].where(board["beats_chance"], 0),
            "noise": noise.fillna(np.inf),
            "duplicates": summary["duplicates_per_hit"].fillna(0),
        }
    )
    place = order.groupby(list(order)).ngroup()
    board["rank"] = place.groupby([board[key] for key in _CONTEST]).rank("min").astype(int)
    board["contest"] = board.groupby(_CONTEST, sort=False).ngroup()
    ordered = board.sort_values(["contest", "rank"], kind="stable")
    return ordered.drop(columns="contest").reset_index(drop=True)


def _stray_rates(switches: pd.DataFrame) -> pd.Series:
    """Each arm's alarms a step after its switches, of those that could pass for the next hit.

    A control cannot show these. Duplicates count where the grace runs right up to the next switch.
    """
    cut_short = switches["quiet_steps"] == 0
    counts = {
        "alarms": switches["false_alarms"] + switches["duplicates"] * cut_short,
        "steps": switches["quiet_steps"] + switches["grace_steps"].fillna(0) * cut_short,
    }
    totals = switches[KEYS].assign(**counts).groupby(KEYS).sum().astype(float)
    return (totals["alarms"] / totals["steps"]).fillna(0)


def _skill(met: pd.DataFrame, stray_rate: float) -> tuple[float, float, float]:
    """Chance is the shorter wait: the control's, or that for alarms at random at the stray rate."""
    window = met["window"].astype(float)
    chance = (1 - (1 - stray_rate) ** window) / stray_rate if stray_rate > 0 else window
    if "control" in met and (met["control"] / window).mean() < (chance / window).mean():
        chance = met["control"].fillna(pd.Series(chance))
    return mean_with_interval((chance - waits(met)) / window, met["unit"])


def comparisons(
    ranked: pd.DataFrame, runs: pd.DataFrame, switches: pd.DataFrame, settings: dict[str, Any]
) -> pd.DataFrame:
    """Paired differences on shared seeds: each arm minus its reference.

    A detector's wait is held against the leader's, a reaction's excess steps against no reaction's,
    and an agent's against the first agent's. If a run's length is not in the clock's unit alone,
    a slow agent has less time left after the switch, so the measure is its share of excess steps.
    Off the maze it is regret.
    """
    # A detector at chance has short waits only because it alarms all the time.
    skilled = ranked.loc[ranked.get("beats_chance", []), KEYS]
    met = switches.query("met").merge(skilled, on=KEYS)
    met = met.assign(wait=waits(met))
    leaders = ranked.groupby(_CONTEST)["detector"].first()
    costs = {each["name"]: _cost_in(each) for each in settings["scenarios"]}
    regrets = switches.groupby([*KEYS, "seed"])["regret"].sum(min_count=1)
    runs = runs.join(regrets, on=[*KEYS, "seed"])
    rows = []
    for varies, table, reference_of in (
        ("detector", met, lambda arm: leaders.get(tuple(arm[key] for key in _CONTEST))),
        ("reaction", runs, lambda arm: NO_REACTION),
        ("agent", runs, lambda arm: runs["agent"].iloc[0]),
    ):
        pair = ["unit", "seed", "switch"] if varies == "detector" else ["unit", "seed"]
        arms = {
            key: arm.set_index(pair)["wait" if varies == "detector" else costs[key[0]]].astype(
                float
            )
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
            names = {"varies": varies, "versus": versus, "measure": values.name}
            figures = {"difference": mean, "difference_low": low, "difference_high": high}
            rows.append(arm | names | {"pairs": len(differences)} | figures)
    return pd.DataFrame(rows)


def _cost_in(scenario: dict[str, Any]) -> str:
    if not scenario["mazes"]:
        return "regret"
    return "excess_share" if scenario[_OTHER_UNIT[scenario["clock"]]] else "excess_steps"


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
