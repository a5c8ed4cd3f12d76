"""`switchmaze detect`."""

from pathlib import Path

import pandas as pd

from gym_switchmaze.runtime import checks
from switchmaze_bench.console import console, progress
from switchmaze_bench.reporting.display import number
from switchmaze_bench.reporting.terminal import print_table
from switchmaze_bench.results.folder import write_table
from switchmaze_bench.spec.parts import Choice
from switchmaze_detectors import replay, score

COLUMNS = ["detector", "step", "onset"]


def detect(log: str, names: list[str], out: Path) -> None:
    _check_out(out)
    detectors = []
    for name in names:
        with checks.at(f"--detector {name}"):
            detectors.append(Choice(name, name, name, {}, Path.cwd()).detector(0))
    with progress(True) as bar:
        steps = bar.add_task("Steps", total=None)
        history = replay(detectors, log, on_progress=lambda done: bar.update(steps, completed=done))
        bar.update(steps, completed=history.steps, total=history.steps)
    rows = [
        (label, *row)
        for label, alarms in history.alarms.items()
        for row in zip(alarms.steps.tolist(), alarms.onsets.tolist(), strict=True)
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    write_table(out, pd.DataFrame(rows, columns=COLUMNS).sort_values("step", kind="stable"))
    if history.switches:
        shown = [
            (
                row.detector,
                number(row.detection_rate, True),
                number(row.delay_median),
                number(row.false_per_10k),
            )
            for row in score(history).itertuples()
        ]
        columns = ["Detector", "Detected", "Median delay", "False per 10k"]
        print_table(
            f"Against the log's {len(history.switches)} switches",
            pd.DataFrame(shown, columns=columns),
        )
    console.print(f"Wrote {len(rows):,} alarms from {history.steps:,} steps to {out}")


def _check_out(out: Path) -> None:
    """Keeps a slip of the hand from writing over a log."""
    if out.exists():
        with out.open("rb") as file:
            if file.readline(100).strip() not in (b"", ",".join(COLUMNS).encode()):
                raise ValueError(
                    f"--out names {out}, which is no table of alarms; choose another file"
                )
