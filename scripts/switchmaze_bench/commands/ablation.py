"""Prints what each part of `auto` buys, on the development worlds. `make ablation` runs it."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import pandas as pd

from switchmaze_bench.commands.trials import TERMS, case_runs, wall_runs
from switchmaze_bench.reporting.display import number
from switchmaze_bench.reporting.markup import markdown
from switchmaze_bench.suites import suite
from switchmaze_detectors import Auto, History, score
from switchmaze_detectors.continuous.dynamics import Dynamics, Shape
from switchmaze_detectors.discrete import model

BETS = {
    "flatten and sharpen": [model.FLAT, model.SHARP],
    "recency": [model.QUICK, model.SLOW],
    "rewards": [*range(model.PAY, model.NOVELTY)],
    "novelty": [model.NOVELTY],
    "strangeness": [model.STRANGENESS],
}
DISCRETE = "nothing", *BETS, "the way in", "tolls", "records"
CONTINUOUS: dict[str, dict[str, Any]] = {
    "nothing": {},
    "familiarity": {"familiar_power": 0},
    "witnesses": {"witnesses": 0},
    "damping": {"damps": False},
    "the filter": {"most_carry": 0.0},
    "outliers": {"outliers": False},
}


@dataclass(eq=False, kw_only=True)
class Without(Auto):
    part: str

    @property
    def label(self) -> str:
        return self.part

    def allocate(self, lanes: int, weight_count: int) -> Any:
        state = super().allocate(lanes, weight_count)
        sums, bets = state.sums, BETS.get(self.part, [])
        sums.weights[bets], sums.bar[:, bets] = 1e-300, 1e300
        sums.rows["tolls"] *= self.part != "tolls"
        sums.margins[:] *= self.part != "records"
        return state._replace(sparse_share=1e-9) if self.part == "the way in" else state

    def _add_dynamics(self, shape: Shape) -> None:
        kind = type("Ablated", (Dynamics,), CONTINUOUS[self.part])
        vars(self)["_dynamics"] = kind(shape, self.steps_per_false_alarm)


def without(parts: Any) -> list[Any]:
    return [Without(part=part) for part in parts]


def table(runs: dict[str, list[History]]) -> str:
    """A cell has the share found, the median delay, and the false alarms in 10,000 steps."""
    cells = {
        name: {
            row.detector: f"{100 * row.detection_rate:.0f} / {number(row.delay_median)} / "
            f"{row.false_per_10k:.2f}"
            for row in score(each, **TERMS).itertuples()
        }
        for name, each in runs.items()
    }
    return markdown(pd.DataFrame(cells).rename_axis("Without").reset_index())


def cases(name: str, parts: Any, every: int = 1) -> dict[str, list[History]]:
    return case_runs(suite(name).tables("dev", None, {})[::every], "dev", partial(without, parts))


if __name__ == "__main__":
    walls = "abrupt", "noisy", "abrupt, at step 2,000", "noisy, at step 5,000"
    runs = {name: wall_runs(name, "dev", without(DISCRETE), 1) for name in walls}
    odds = cases("odds", DISCRETE)
    print(table(runs | {"odds": [*chain(*odds.values())], "odds: reward": odds["reward"]}))
    kinds = cases("physics", [*CONTINUOUS], every=3)
    runs = {
        name: [*chain(*(each for kind, each in kinds.items() if ("noisy" in kind) == noisy))]
        for name, noisy in (("physics, clean", False), ("physics, noisy", True))
    }
    print(table(runs | {"robots": [*chain(*cases("robots", [*CONTINUOUS]).values())]}))
