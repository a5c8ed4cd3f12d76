"""The arms that a report shows, their reference and their names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from gym_switchmaze.runtime import checks
from switchmaze_bench.results.aggregates import Arm, aggregate, run_scores
from switchmaze_bench.results.analysis import (
    ANY,
    PARTS,
    comparisons,
    learners,
    ranks,
    reference_arm,
    with_units,
)
from switchmaze_bench.results.tables import Results
from switchmaze_bench.spec.parts import NO_REACTION

Names = str | Iterable[str] | None


def arm_name(agent: str, reaction: str, detector: str) -> str:
    if reaction != NO_REACTION:
        return f"{agent}, {reaction} on {detector}"
    return agent if detector == ANY else f"{agent} with {detector}"


def arms_in(table: pd.DataFrame) -> list[Arm]:
    """Each row's."""
    return [*table[PARTS].itertuples(index=False, name=None)]


@dataclass(frozen=True)
class Selection:
    """Some arms of an experiment. Their colours and scores come from the `whole`, and so stay."""

    whole: Results
    shown: Results
    reference: dict[str, str]

    @classmethod
    def of(cls, whole: Results, chosen: Mapping[str, Names], reference: Names) -> "Selection":
        """`chosen` holds the names to keep of each kind of part. None keeps all."""
        settings = whole.settings | {
            f"{key}s": _kept(key, whole.settings[f"{key}s"], _listed(names))
            for key, names in chosen.items()
        }
        named = _named(settings, _listed(reference))
        if settings == whole.settings and not named:
            return cls(whole, whole, reference_arm(settings, named))
        tables = {name: _rows(name, table, settings) for name, table in whole.tables().items()}
        if len(board := tables["leaderboard"]):
            board = tables["leaderboard"] = board.assign(rank=ranks(board, board["rank"]))
        ranked = board if len(board) else tables["summary"][:0]
        tables["comparisons"] = comparisons(ranked, with_units(tables, settings), settings, named)
        shown = replace(whole, settings=settings, **tables)
        return cls(whole, shown, reference_arm(settings, named))

    def across(self) -> dict[str, pd.DataFrame]:
        """The figures across scenarios, for each measure that has scores in several."""
        if self.whole.format == 1 or len(self.whole.settings["scenarios"]) == 1:
            return {}
        summary, detector = self.shown.summary, self.reference["detector"]
        versus = {
            # Skill depends on the agent's behaviour too, so only the detector may differ.
            "detection": {arm: (*arm[:2], detector) for arm in arms_in(summary)},
            "recovery": dict.fromkeys(arms_in(learners(summary)), self.reference_learner),
        }
        return {
            measure: aggregate(scores, versus[measure])
            for measure, scores in run_scores(self.whole).items()
            if scores["scenario"].nunique() > 1 and versus[measure]
        }

    @property
    def reference_learner(self) -> Arm:
        agent, reaction, detector = (self.reference[key] for key in PARTS)
        return agent, reaction, ANY if reaction == NO_REACTION else detector


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else [*(() if names is None else names)]


def _kept(key: str, parts: list[dict[str, Any]], names: list[str]) -> list[dict[str, Any]]:
    """The parts with these labels. The name of a grid keeps all its points."""
    known = dict.fromkeys(each[kind] for each in parts for kind in ("family", "label"))
    for name in names:
        if not known:
            raise ValueError(f"the experiment has no {key}s, so {name!r} cannot be chosen")
        checks.one_of(f"each chosen {key}", name, known)
    return [each for each in parts if not names or {each["label"], each["family"]} & {*names}]


def _named(settings: dict[str, Any], names: list[str]) -> dict[str, str]:
    """The reference's parts, by kind."""
    kinds = {each["label"]: key for key in PARTS for each in settings[f"{key}s"]}
    named: dict[str, str] = {}
    for name in names:
        key = kinds[checks.one_of("the reference, which is a part that is shown,", name, kinds)]
        if named.setdefault(key, name) != name:
            raise ValueError(f"the reference has one {key}, but got {named[key]!r} and {name!r}")
    return named


def _rows(name: str, table: pd.DataFrame, settings: dict[str, Any]) -> pd.DataFrame:
    if name == "failures":  # a failed run is filed under all its detectors at once
        return table
    for key in PARTS if len(table) else ():
        labels = [each["label"] for each in settings[f"{key}s"]]
        kept = table[key].isin(labels) | (not labels)
        if (name, key) == ("curves", "detector"):  # filed under the first that watched the runs
            kept |= table["reaction"] == NO_REACTION
        table = table[kept]
    return table
