"""`report`: a self-contained HTML page of a results folder, with files for a paper."""

import base64
import os
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from switchmaze_bench.reporting import display
from switchmaze_bench.reporting.figures import figures_of
from switchmaze_bench.reporting.markup import latex, markdown
from switchmaze_bench.reporting.plotting import save, style
from switchmaze_bench.results.folder import write_table, write_text
from switchmaze_bench.results.tables import Results

#: The page draws this many scenarios, and shows this many rows of a table. The files hold all rows.
MOST_SCENARIOS = 40
MOST_ROWS = 1000


def report(folder: str | os.PathLike[str]) -> Path:
    """Write report.html, figures/ and tables/ into a results folder. Returns the page's path."""
    folder = Path(folder)
    results = Results.load(folder)
    tables = display.tables(results)
    for subfolder in ("figures", "tables"):
        (folder / subfolder).mkdir(exist_ok=True)
    for name, table in tables.items():
        write_table(folder / "tables" / f"{name}.csv", table.replace(display.NOTHING, ""))
        for suffix, text, remark in (("md", markdown, "\n{}\n"), ("tex", latex, "% {}\n")):
            mark = remark.format(display.EARLIER_RULES) if results.format == 1 else ""
            write_text(folder / "tables" / f"{name}.{suffix}", text(table) + mark)
    scenarios = [
        scenario | {"figures": _save_figures(folder, number, results, scenario)}
        for number, scenario in enumerate(results.settings["scenarios"][:MOST_SCENARIOS], 1)
    ]
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
    )
    page = templates.get_template("page.html.jinja").render(
        settings=results.settings,
        earlier_rules=display.EARLIER_RULES if results.format == 1 else "",
        scenarios=scenarios,
        tables=tables,
        failures=results.failures,
        most_rows=MOST_ROWS,
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _save_figures(
    folder: Path, number: int, results: Results, scenario: dict[str, Any]
) -> dict[str, str]:
    """Write a scenario's figures, and return each PNG in base 64."""
    slug = re.sub(r"[^A-Za-z0-9]+", "-", scenario["name"]).strip("-")[:40]
    encoded = {}
    with style():
        for kind, figure in figures_of(results, scenario):
            stem = folder / "figures" / "-".join(filter(None, (str(number), slug, kind)))
            save(figure, stem)
            encoded[kind] = base64.b64encode(Path(f"{stem}.png").read_bytes()).decode()
    return encoded
