"""The terminal: text on standard output, and progress on standard error."""

from rich.console import Console, RenderableType
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

# Without markup, brackets in users' names and paths stay text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def print_whole(table: RenderableType) -> None:
    """Print columns without wrapping or cutting a cell, whatever the terminal's width."""
    for line in console.render_lines(table, console.options.update_width(2**20), pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)


def progress(shown: bool = True) -> Progress:
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=Console(stderr=True), disable=not shown)
