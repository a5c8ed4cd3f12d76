"""Experiments, results and reports: the Python side of the `switchmaze` command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from switchmaze_bench.reporting.page import report
    from switchmaze_bench.results.tables import Results
    from switchmaze_bench.running.runner import run

__all__ = ["Results", "report", "run"]

_MODULES = {"Results": "results.tables", "report": "reporting.page", "run": "running.runner"}


def __getattr__(name: str) -> Any:
    """Import on first use, which keeps `switchmaze --help` quick."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
