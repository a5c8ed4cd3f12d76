"""The terminal: text on standard output, and progress on standard error."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

# Without markup, brackets in users' names and paths stay text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def progress(shown: bool = True) -> Progress:
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=Console(stderr=True), disable=not shown)
