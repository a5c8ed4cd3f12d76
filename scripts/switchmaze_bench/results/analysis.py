"""The tables that are derived from the runs: summary, leaderboard, comparisons and calibration."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from switchmaze_bench.spec.parts import NO_REACTION
from switchmaze_detectors.scoring.matching import NO_DETECTOR
from switchmaze_detectors.scoring.summary import KEYS, mean_with_interval, summarize

#: A smaller skill than this counts as chance, however many runs make it certain.
LEAST_SKILL = 0.01
CONTEST = ["scenario", "agent", "reaction"]
#: What makes an arm.
PARTS = ["agent", "reaction", "detector"]
#: Stands for the detectors of an arm with no reaction, which all watch the same runs.
ANY = "any"
_OTHER_UNIT = {"steps": "episodes", "episodes": "steps"}
_HEADLINE = ["detection_rate", "delay_median", "delay_after_floor_median", "false_per_10k"]


def derive(tables: dict[str, pd.DataFrame], settings: dict[str, Any]) -> dict[str, pd.DataFrame]:
    """The derived tables, with the summary last."""
    units = with_units(tables, settings)
    summary = summarize(units["runs"], units["switches"], "unit")
    watched = settings["detectors"] and len(summary)
    ranked = leaderboard(summary, units, settings["runs"]) if watched else summary[:0]
    return {
        "leaderboard": ranked,
        "comparisons": comparisons(ranked, units, settings, {}),
        "calibrated": calibrated(summary, units, settings),
        "summary": summary,
    }


def with_units(
    tables: dict[str, pd.DataFrame], settings: dict[str, Any]
) -> dict[str, pd.DataFrame]:
    """Adds `unit`, which intervals resample: the run, or in a suite the world that runs share."""
    suites = [each["name"] for each in settings["scenarios"] if world_count(each) > 1]
    return {
        name: table.assign(unit=table["maze"].where(table["scenario"].isin(suites), table["seed"]))
        if "maze" in table
        else table
        for name, table in tables.items()
    }


def world_count(scenario: dict[str, Any]) -> int:
    return max(len(scenario.get("worlds", scenario["mazes"])), 1)


def learners(table: pd.DataFrame, *row: str) -> pd.DataFrame:
    """Without a reaction the detector makes no difference, so one stands for all as `ANY`.

    The columns `row` tell an arm's rows apart. `watcher` keeps the detector's own name.
    """
    shared = table["detector"].mask(table["reaction"] == NO_REACTION, ANY)
    return table.assign(watcher=table["detector"], detector=shared).drop_duplicates([*KEYS, *row])


def waits(switches: pd.DataFrame) -> pd.Series:
    """The delay, with a miss counted as the whole window."""
    return switches["delay"].fillna(switches["window"]).astype(float)


def leaderboard(
    summary: pd.DataFrame, tables: dict[str, pd.DataFrame], runs_asked: int
) -> pd.DataFrame:
    """Ranks detectors by *skill*: how much of the window sooner they alarm than by chance."""
    board = summary[[*KEYS, "runs", *_HEADLINE]]
    control, control_runs = tables["control_switches"], tables["control_runs"]
    if len(control_runs):
        fooled = control[KEYS].assign(fooled=control["delay"].notna())
        totals = control_runs.groupby(KEYS)[["false_alarms", "quiet_steps"]].sum().astype(float)
        rates = {
            "control_detection_rate": fooled.groupby(KEYS)["fooled"].mean(),
            "control_false_per_10k": 10_000 * totals["false_alarms"] / totals["quiet_steps"],
        }
        for name, values in rates.items():
            board = board.join(values.rename(name), on=KEYS)
    skills = {
        key: mean_with_interval(rows["skill"], rows["unit"])
        for key, rows in with_skill(summary, tables).groupby(KEYS)
    }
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
    board["rank"] = ranks(board, order.groupby(list(order)).ngroup())
    board["contest"] = board.groupby(CONTEST, sort=False).ngroup()
    ordered = board.sort_values(["contest", "rank"], kind="stable")
    return ordered.drop(columns="contest").reset_index(drop=True)


def ranks(board: pd.DataFrame, places: pd.Series) -> pd.Series:
    return places.groupby([board[key] for key in CONTEST]).rank("min").astype(int)


def with_skill(summary: pd.DataFrame, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The switches that were met, with the detector's `skill` at each."""
    met, control = tables["switches"].query("met"), tables["control_switches"]
    if len(control):
        pair = [*KEYS, "seed", "switch"]
        met = met.merge(control[pair].assign(control=waits(control)), "left", pair)
    uncontrolled = summary[~summary["scenario"].isin(tables["control_runs"].get("scenario", ()))]
    overall = uncontrolled.set_index(KEYS)["false_per_10k"] / 10_000
    stray = np.fmax(*_stray_rates(tables["switches"]).align(overall))
    skills = [_skill(rows, stray.get(key, 0.0)) for key, rows in met.groupby(KEYS)]
    return met.assign(skill=pd.concat(skills) if skills else np.nan)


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


def _skill(met: pd.DataFrame, stray_rate: float) -> pd.Series:
    """Chance is the shorter wait: the control's, or that for alarms at random at the stray rate."""
    window = met["window"].astype(float)
    chance = (1 - (1 - stray_rate) ** window) / stray_rate if stray_rate > 0 else window
    if "control" in met and (met["control"] / window).mean() < (chance / window).mean():
        chance = met["control"].fillna(pd.Series(chance))
    return (chance - waits(met)) / window


def comparisons(
    ranked: pd.DataFrame,
    tables: dict[str, pd.DataFrame],
    settings: dict[str, Any],
    named: Mapping[str, str],
) -> pd.DataFrame:
    """Paired differences on shared seeds: each arm minus its reference.

    Detectors are compared by their waits, and reactions and agents by their costs. Unless a
    detector is `named`, the reference is the leader.
    """
    # A detector at chance has short waits only because it alarms all the time.
    wanted = ranked.get("beats_chance", False) | (ranked["detector"] == named.get("detector"))
    met = tables["switches"].query("met").merge(ranked.loc[wanted, KEYS], on=KEYS)
    met = met.assign(wait=waits(met))
    leaders = ranked.groupby(CONTEST)["detector"].first()
    runs, costs = with_costs(tables, settings)
    references = reference_arm(settings, named) | {"detector": named.get("detector")}
    rows = []
    for varies, table in ("detector", met), ("reaction", runs), ("agent", runs):
        pair = ["unit", "seed", "switch"] if varies == "detector" else ["unit", "seed"]
        arms = {
            key: arm.set_index(pair)["wait" if varies == "detector" else costs[key[0]]].astype(
                float
            )
            for key, arm in table.groupby(KEYS, sort=False)
        }
        for key, values in arms.items():
            arm = dict(zip(KEYS, key, strict=True))
            versus = references[varies] or leaders.get(tuple(arm[name] for name in CONTEST))
            reference = arms.get(tuple((arm | {varies: versus}).values()))
            if reference is None or versus == arm[varies]:
                continue
            differences = (values - reference).dropna()
            mean, low, high = mean_with_interval(differences, differences.index.get_level_values(0))
            names = {"varies": varies, "versus": versus, "measure": values.name}
            figures = {"difference": mean, "difference_low": low, "difference_high": high}
            rows.append(arm | names | {"pairs": len(differences)} | figures)
    return pd.DataFrame(rows)


def reference_arm(settings: dict[str, Any], named: Mapping[str, str]) -> dict[str, str]:
    """The parts that are `named`; otherwise no reaction, or the first of each kind."""
    firsts = {key: each[0]["label"] for key in PARTS if (each := settings[f"{key}s"])}
    if any(each["label"] == NO_REACTION for each in settings["reactions"]):
        firsts["reaction"] = NO_REACTION
    return {"detector": NO_DETECTOR, **firsts, **named}


def with_costs(
    tables: dict[str, pd.DataFrame], settings: dict[str, Any]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The runs, and for each scenario the column that holds what its switches cost them.

    That is excess steps, or off the maze regret. If a run's length is not in the clock's unit
    alone, a slow agent has less time left after the switch, so it is the share of excess steps.
    """
    runs, switches = tables["runs"], tables["switches"]
    if "regret" in switches:  # format 1 has neither this nor the share
        regrets = switches.groupby([*KEYS, "seed"])["regret"].sum(min_count=1)
        runs = runs.join(regrets, on=[*KEYS, "seed"])

    def cost_in(scenario: dict[str, Any]) -> str:
        if not scenario["mazes"]:
            return "regret"
        uneven = scenario[_OTHER_UNIT[scenario["clock"]]] and "excess_share" in runs
        return "excess_share" if uneven else "excess_steps"

    return runs, {each["name"]: cost_in(each) for each in settings["scenarios"]}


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
        chosen.append(best_first.drop_duplicates([*CONTEST, "family"]).sort_index())
    columns = ["budget", "family", *KEYS, "within_budget", "calibration_false_per_10k"]
    return pd.concat(chosen)[columns].merge(summary, on=KEYS)
