"""`report`: a self-contained HTML page of a results folder, with files for a paper."""

import base64
import os
import re
from pathlib import Path

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from gym_switchmaze.runtime import checks
from switchmaze_bench.reporting import display
from switchmaze_bench.reporting.arms import Names, Selection
from switchmaze_bench.reporting.figures import Figures, figures_across, figures_of
from switchmaze_bench.reporting.looks import looks_of
from switchmaze_bench.reporting.markup import latex, markdown
from switchmaze_bench.reporting.methods import methods_files
from switchmaze_bench.reporting.plotting import COLUMN_WIDTH, save, style
from switchmaze_bench.results.folder import write_table, write_text
from switchmaze_bench.results.tables import Results

#: The page draws this many scenarios, and shows this many rows of a table. The files hold all rows.
MOST_SCENARIOS = 40
MOST_ROWS = 1000
#: In inches. Below the first, labels leave no room for the axes.
_WIDTHS = 2.5, 20
#: Lists the files of the last report, so that the next can remove those that it does not replace.
_LISTING = ".report"


def report(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    agents: Names = None,
    detectors: Names = None,
    reactions: Names = None,
    reference: Names = None,
    width: float | None = None,
) -> Path:
    """Write report.html, figures/, tables/ and methods/ into `out`, by default the results folder.

    `agents`, `detectors` and `reactions` are the labels to show, by default all. `reference` is
    the label of the part that the others are compared with, or a list with one of each kind.
    Figures are `width` inches wide, by default a journal's column. Returns the page's path.
    """
    width = COLUMN_WIDTH if width is None else checks.real("width", width, *_WIDTHS)
    chosen = {"agent": agents, "detector": detectors, "reaction": reactions}
    selection = Selection.of(Results.load(folder), chosen, reference)
    results, across = selection.shown, selection.across()
    remark = display.EARLIER_RULES if results.format == 1 else ""
    tables = display.tables(results)
    tables |= {f"across-{measure}": display.across(each) for measure, each in across.items()}
    methods = methods_files(selection, [*across])

    files = _Files(Path(folder if out is None else out))
    for name, table in tables.items():
        files.add_table(name, table, remark)
    for name, text in methods.items():
        write_text(files.path(f"methods/{name}"), text)
    looks, scenarios = looks_of(selection.whole.settings), []
    with style(width):
        overall = files.add_figures("across", figures_across(across, looks))
        for number, scenario in enumerate(results.settings["scenarios"][:MOST_SCENARIOS], 1):
            slug = re.sub(r"[^A-Za-z0-9]+", "-", scenario["name"]).strip("-")[:40]
            drawn = figures_of(results, scenario, looks)
            prefix = f"{number}-{slug}".rstrip("-")
            scenarios.append(scenario | {"figures": files.add_figures(prefix, drawn)})
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    page = templates.get_template("page.html.jinja").render(
        settings=results.settings,
        earlier_rules=remark,
        scenarios=scenarios,
        tables=tables,
        overall=overall,
        methods=methods,
        bands="steps_low" in results.curves,
        failures=results.failures,
        most_rows=MOST_ROWS,
        width=width,
    )
    write_text(files.out / "report.html", page)
    files.remove_stale()
    return files.out / "report.html"


class _Files:
    """The files beside the page."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.names: list[str] = []

    def path(self, name: str) -> Path:
        self.names.append(name)
        (self.out / name).parent.mkdir(parents=True, exist_ok=True)
        return self.out / name

    def add_table(self, name: str, table: pd.DataFrame, remark: str) -> None:
        write_table(self.path(f"tables/{name}.csv"), table.replace(display.NOTHING, ""))
        for suffix, text, mark in (
            ("md", markdown, f"\n{remark}\n"),
            ("tex", latex, f"% {remark}\n"),
        ):
            write_text(self.path(f"tables/{name}.{suffix}"), text(table) + mark * bool(remark))

    def add_figures(self, prefix: str, figures: Figures) -> dict[str, str]:
        """Returns each PNG in base 64."""
        encoded = {}
        for kind, figure in figures:
            png, _ = (self.path(f"figures/{prefix}-{kind}.{suffix}") for suffix in ("png", "pdf"))
            save(figure, png.with_suffix(""))
            encoded[kind] = base64.b64encode(png.read_bytes()).decode()
        return encoded

    def remove_stale(self) -> None:
        """A figure of other arms must not pass for one of this report."""
        listing = self.out / _LISTING
        earlier = listing.read_text("utf-8").splitlines() if listing.exists() else []
        stale = {*earlier} - {*self.names}
        for path in [*self.out.glob("figures/*"), *self.out.glob("tables/*")]:
            if path.relative_to(self.out).as_posix() in stale:
                path.unlink()
        write_text(listing, "\n".join(self.names))
