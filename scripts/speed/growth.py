"""What a tenth more runs cost, against the whole experiment in a new folder. Prints Markdown.

Usage: growth.py [JOBS]
It counts the CPU time of `switchmaze run`, with its start-up, its workers and its analysis.
"""

import filecmp
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPEATS = 3
#: Each experiment's runs before it grows, and the rest of its file.
EXPERIMENTS = {
    "`abrupt`, 3 detectors, 3 reactions": (
        200,
        'scenarios = ["abrupt"]\ndetectors = ["auto", "overdue", "step-angle"]\n'
        'reactions = ["none", "reset", "recall"]',
    ),
    "CartPole, `auto`": (
        30,
        'steps = 15000\n[[scenarios]]\nenv = "CartPole-v1"\nphases = [{}, {length = 1.0}]\n'
        'clock = "steps"\nswitch_at = [10000]',
    ),
    "`paper-1`, `auto`": (1000, "episodes = 1530"),
    "`paper-1`, `step-angle`": (10_000, 'episodes = 1530\ndetectors = ["step-angle"]'),
    "`paper-1`, `auto`, few runs": (30, "episodes = 1530"),
}


def cpu_seconds(runs: int, text: str, out: Path, jobs: str) -> float:
    file = out.with_suffix(".toml")
    file.write_text(f"runs = {runs}\n{text}")
    # The user and system times of the children that have ended, and of their own children.
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "switchmaze_bench", "run", str(file), "--out", str(out)]
    subprocess.run([*command, "--jobs", jobs], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(runs: int, text: str, folder: Path, jobs: str) -> tuple[float, float]:
    """The best times to grow and to start afresh, which must give the same tables."""
    cpu_seconds(runs, text, folder / "first", jobs)  # this also compiles
    times = []
    for repeat in range(REPEATS):
        grown, fresh = folder / f"grown-{repeat}", folder / f"fresh-{repeat}"
        shutil.copytree(folder / "first", grown)
        times.append([cpu_seconds(runs + runs // 10, text, out, jobs) for out in (grown, fresh)])
        tables = [path.name for path in fresh.glob("*.csv")]
        if filecmp.cmpfiles(grown, fresh, tables, shallow=False)[0] != tables:
            sys.exit("the grown folder's tables differ from the fresh one's")
    growing, whole = map(min, zip(*times, strict=True))
    return growing, whole


def main(jobs: str = "1") -> None:
    print("| Experiment | Runs | Growing | Afresh | Share |\n|---|--:|--:|--:|--:|")
    for name, (runs, text) in EXPERIMENTS.items():
        with tempfile.TemporaryDirectory() as folder:
            growing, whole = measure(runs, text, Path(folder), jobs)
        figures = f"{growing:.1f} s | {whole:.1f} s | {growing / whole:.0%}"
        print(f"| {name} | {runs:,} + {runs // 10:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
