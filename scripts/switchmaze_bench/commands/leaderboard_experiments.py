"""The experiments behind docs/leaderboard.md. All are scored on the suites' test mazes."""

from typing import Any

from switchmaze_detectors import DETECTORS

Experiments = dict[str, dict[str, Any]]

BUDGETS = [0.1, 1, 5]
#: On the maze `surprise` is `auto`.
BUILT_IN = [name for name in DETECTORS if name != "surprise"]
OURS = ["auto", "overdue", "weight-cusum"]
#: Each suite's runs, and its table. river needs the plain loop, so recurring runs are cut short.
SUITES: dict[str, tuple[int, dict[str, Any]]] = {
    "abrupt": (100, {}),
    "noisy": (100, {}),
    "recurring": (40, {"episodes": 10_500, "steps": 150_000}),
    "subtle": (60, {}),
}
ON_THE_VIEW = ["sga", "q-learning", "sarsa", "dyna-q", "dyna-q-plus", "random"]
Q_ON_POSITION = {"name": "q-learning", "observation": "position", "label": "q-learning on position"}


def _river(name: str, signal: str, **parameters: Any) -> dict[str, Any]:
    """All signals of one river detector share a label, so that calibration picks among them."""
    return {"name": f"river:{name}", "label": f"river {name}", "signal": [signal], **parameters}


RIVER = [
    # ADWIN's default clock looks at only every 32nd value, which would slow it unfairly.
    _river("ADWIN", "reward", clock=8, delta=[1e-4, 0.002, 0.05, 0.5]),
    _river("ADWIN", "episode-length", clock=1, delta=[1e-30, 1e-8, 0.002, 0.1]),
    _river("ADWIN", "weight-movement", clock=1, delta=[0.5]),
    _river("PageHinkley", "reward", threshold=[2.5, 4, 7, 12, 25]),
    _river("PageHinkley", "episode-length", threshold=[100, 250, 600, 1500, 4000]),
    _river("PageHinkley", "weight-movement", delta=1e-4, threshold=[0.01, 0.025, 0.06, 0.15, 0.4]),
]


def at_equal_rates() -> Experiments:
    experiments = {}
    for group, detectors in (("river", RIVER), ("built-in", BUILT_IN)):
        for suite, (runs, lengths) in SUITES.items():
            experiments[f"{group}-{suite}"] = {
                "runs": runs,
                "control": False,
                "false_alarm_budget": BUDGETS,
                "scenarios": [{"suite": suite, **lengths}],
                "detectors": detectors,
            }
    return experiments


def with_defaults() -> Experiments:
    still = {"switch_at": [], "episodes": 3000, "warm_up": 500}
    noisy = {"slip": 0.1, "sensor_noise": 0.02}
    return {
        "defaults": {"runs": 600, "scenarios": [*SUITES], "detectors": BUILT_IN},
        "no-change": {
            "runs": 200,
            "control": False,
            "scenarios": [{"suite": suite, **still} for suite in ("abrupt", "noisy")],
            "detectors": [{"name": name, "false_alarms_per_10k": [0.1, 1, 10]} for name in OURS],
        },
        "reactions": {
            "runs": 200,
            "control": False,
            "scenarios": [
                "recurring",
                "recurring-mild",
                {"name": "harmless", "suite": "subtle", "change": "harmless"},
                {"name": "no change", "suite": "abrupt", "switch_at": [], "episodes": 3000},
            ],
            "agents": ["sga", Q_ON_POSITION],
            "detectors": ["auto", "oracle"],
            "reactions": ["none", "reset", "shrink", "boost", "recall"],
        },
        "agents": {
            "runs": 40,
            "scenarios": ["recurring", {"name": "recurring, noisy", "suite": "recurring", **noisy}],
            "agents": ["mapper", Q_ON_POSITION, *ON_THE_VIEW],
            "detectors": [],
        },
    }
