"""The `switchmaze` command. Each subcommand imports what it needs, so `--help` is quick."""

import gc
import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="The world changed: how soon did the agent notice, how often was it wrong, "
    "and how fast did it recover?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Seed = Annotated[int, Option(min=0, help="The first seed.")]
Jobs = Annotated[int | None, Option(help="Local workers.  [default: one a core]")]
Out = Annotated[Path, Option(help="The folder for the results.")]
Mazes = Annotated[
    list[str] | None,
    Argument(help="A scenario's name, or layout files.  [default: paper-1]", metavar="MAZE..."),
]
Start = Annotated[tuple[int, int] | None, Option(help="Row and column, for files that mark none.")]
Legend = Annotated[
    list[str] | None,
    Option(help="What a letter means, as in X=wall or ' =free'; repeat for several."),
]
Chosen = Annotated[
    list[str] | None, Option(help="Show only this one; repeat for several.  [default: all]")
]
CellSize = Annotated[int, Option(min=1, help="Pixels along a cell's side, in PNG files.")]


@app.command()
def reproduce(
    runs: Annotated[int, Option(min=1, help="Runs on each maze.")] = 100,
    seed: Seed = 0,
    out: Annotated[Path | None, Option(help="[default: a folder under results/]")] = None,
    jobs: Jobs = None,
    dyna: Annotated[bool, Option("--dyna", help="Also draw Sutton and Barto's curves.")] = False,
) -> None:
    """Rerun the experiment of Yamamoto et al.: both tables, and figures 3-7."""
    from switchmaze_bench.commands.reproduction import reproduce

    reproduce(runs, seed, out, jobs, dyna)


@app.command()
def run(
    file: Annotated[Path, Argument(help="An experiment, in TOML.")],
    out: Out,
    jobs: Jobs = None,
    scheduler: Annotated[str | None, Option(help="A Dask scheduler's address.")] = None,
) -> None:
    """Run an experiment file. Running it again resumes, or adds what the file has gained."""
    from switchmaze_bench.reporting.terminal import print_results
    from switchmaze_bench.running.runner import run

    results = run(file, out, jobs=jobs, scheduler=scheduler, show_progress=True, isolate=True)
    print_results(results, out)
    if len(results.failures):
        raise typer.Exit(1)


@app.command()
def report(
    folder: Annotated[Path, Argument(help="A results folder.")],
    out: Annotated[Path | None, Option(help="Where to write.  [default: FOLDER]")] = None,
    agent: Chosen = None,
    detector: Chosen = None,
    reaction: Chosen = None,
    reference: Annotated[
        list[str] | None,
        Option(help="The agent, detector or reaction to compare with; repeat for one of each."),
    ] = None,
    width: Annotated[
        float | None, Option(help="Of figures, in inches.  [default: a journal's column]")
    ] = None,
) -> None:
    """Write one HTML page, with figures, tables and a methods paragraph for a paper."""
    from switchmaze_bench.reporting.page import report

    chosen = {"agents": agent, "detectors": detector, "reactions": reaction}
    typer.echo(f"Wrote {report(folder, out, reference=reference, width=width, **chosen)}")


@app.command()
def detect(
    log: Annotated[str, Argument(help="A CSV or .npz file, or a Minari dataset's folder or id.")],
    out: Annotated[Path, Option(help="The CSV file for the alarms.")] = Path("alarms.csv"),
    detector: Annotated[
        list[str] | None, Option(help="Repeat for several.  [default: auto]")
    ] = None,
) -> None:
    """Run detectors over recorded experience."""
    from switchmaze_bench.commands.detection import detect

    detect(log, detector or ["auto"], out)


@app.command()
def generalize(
    out: Out,
    train_size: Annotated[int, Option(help="The side of the training maps.")] = 8,
    size: Annotated[int, Option(help="The side of the random problems.")] = 28,
    maps: Annotated[
        int | None,
        Option(help="Random problems, or the first of each .scen file.  [default: 1000, or all]"),
    ] = None,
    problems: Annotated[
        list[Path] | None,
        Option(help="Solve these layout or Moving AI .scen files instead.", metavar="FILE..."),
    ] = None,
    more_problems: Annotated[list[Path] | None, Argument(hidden=True, metavar="FILE")] = None,
    seed: Seed = 0,
    seeds: Annotated[int, Option(help="Repeats, each with new random maps and nets.")] = 1,
    method: Annotated[
        list[str] | None,
        Option(help="q-learning, sarsa, iima or yamane; repeat for several.  [default: all]"),
    ] = None,
    sweep: Annotated[
        list[str] | None,
        Option(help="Also vary epsilon, training-maps or reward-head; repeat for several."),
    ] = None,
    reward_head: Annotated[str, Option(help="iima's: classes or regression.")] = "classes",
    max_steps: Annotated[int, Option(help="The longest path allowed; 0 for no cap.")] = 500,
    start: Start = None,
    goal: Start = None,
) -> None:
    """Run the experiment of Yamane and Yamauchi: path finding on unseen and larger maps."""
    # An option takes one value, so the rest of `--problems a b c` arrive as arguments.
    if more_problems and not problems:
        raise ValueError(f"unexpected argument {more_problems[0]}; give files after --problems")
    from switchmaze_bench.generalize import run

    run(
        out,
        train_size,
        size,
        maps,
        [*(problems or ()), *(more_problems or ())],
        seed,
        seeds,
        methods=method or (),
        sweeps=sweep or (),
        reward_head=reward_head,
        max_steps=max_steps,
        start=start,
        goal=goal,
    )


@app.command()
def show(
    mazes: Mazes = None,
    out: Annotated[Path | None, Option(help="Also write a picture, such as maze.png.")] = None,
    start: Start = None,
    goal: Start = None,
    legend: Legend = None,
    cell_size: CellSize = 1,
) -> None:
    """Draw a scenario or layout files."""
    from switchmaze_bench.commands.viewing import maze_keywords, show

    show(maze_keywords(mazes, start, goal, legend, cell_size), out)


@app.command()
def watch(
    mazes: Mazes = None,
    out: Annotated[Path, Option(help="The GIF to write.")] = Path("switch.gif"),
    agent: Annotated[str, Option(help="A built-in agent.")] = "sga",
    detector: Annotated[
        list[str] | None, Option(help="Repeat for several.  [default: auto, step-angle]")
    ] = None,
    observation: Annotated[str, Option(help="local or position.")] = "local",
    phases: Annotated[str | None, Option(help="""JSON, such as '[{}, {"slip": 0.5}]'.""")] = None,
    before: Annotated[int, Option(min=0, max=2000, help="Steps shown before the switch.")] = 45,
    after: Annotated[int, Option(min=1, max=2000, help="Steps shown after it.")] = 135,
    seed: Seed = 0,
    start: Start = None,
    goal: Start = None,
    legend: Legend = None,
    cell_size: CellSize = 1,
) -> None:
    """Make a GIF of an agent meeting a switch, with its alarms."""
    from gym_switchmaze.runtime import checks
    from switchmaze_bench.commands.animation import watch
    from switchmaze_bench.commands.viewing import maze_keywords

    keywords = maze_keywords(mazes, start, goal, legend, cell_size) | {"observation": observation}
    with checks.at("--phases must be JSON"):
        keywords["phases"] = json.loads(phases or "null")
    watch(keywords, agent, detector or ["auto", "step-angle"], seed, before, after, out)
    typer.echo(f"Wrote {out}")


@app.command("list")
def list_parts(
    env: Annotated[str | None, Argument(help="An env's id, such as CartPole-v1.")] = None,
) -> None:
    """Name the scenarios, suites, agents, detectors and reactions, or what can change in an env."""
    from switchmaze_bench.commands import listing

    if env is None:
        listing.list_parts()
    else:
        listing.list_changes(env)


def main() -> None:
    gc.set_threshold(50_000)  # the libraries' imports would otherwise set off many collections
    for stream in (sys.stdout, sys.stderr):  # a console need not have every letter of a name
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (ValueError, OSError, ModuleNotFoundError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
    finally:
        gc.freeze()  # and one more at exit
