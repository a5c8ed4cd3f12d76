"""A results folder: its manifest, its lock, and files that are either whole or absent."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from platform import python_version
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from gym_switchmaze.runtime.storage import replacing
from switchmaze_bench.spec.grids import FORMULA_STARTS

RESULTS_FORMAT = 2
MANIFEST = "manifest.json"

_LOCK = ".lock"
_PACKAGES = ("gym-switchmaze", "gymnasium", "numpy", "numba", "stable-baselines3", "torch", "river")


@contextmanager
def claim(out: Path, kind: str, settings: dict[str, Any]) -> Iterator[Path]:
    """Lock a folder that is new, empty, or holds the work of these very settings."""
    settings = json.loads(json.dumps(settings))
    out.mkdir(parents=True, exist_ok=True)
    visible = [path.name for path in out.iterdir() if not path.name.startswith(".")]
    if visible and MANIFEST not in visible:
        raise ValueError(f"{out} holds other files, such as {visible[0]}; choose a new folder")
    lock = FileLock(out / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(f"another command is writing to {out}") from None
    try:
        if (out / MANIFEST).exists():
            stored = read_manifest(out, kind)
            if stored["format"] == 1:  # it has no such key, and is only ever read
                for scenario in settings.get("scenarios", ()):
                    scenario["grace"] = None
            if difference := _difference(stored["settings"], settings, ""):
                raise ValueError(
                    f"{out} holds results with other settings ({difference}); choose a new folder"
                )
        else:
            manifest = {"format": RESULTS_FORMAT, "kind": kind, "settings": settings}
            write_text(out / MANIFEST, json.dumps(manifest | {"versions": versions()}, indent=1))
        yield out
    finally:
        lock.release()


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise ValueError(f"{folder} is not a results folder: it has no {MANIFEST}")
    try:
        manifest = json.loads(path.read_text("utf-8"))
        newer, other = manifest["format"] > RESULTS_FORMAT, manifest["kind"] != kind
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or is not SwitchMaze's") from error
    if newer:
        raise ValueError(f"{folder} has format {manifest['format']}: upgrade SwitchMaze to open it")
    if other:
        raise ValueError(f"{folder} holds results of the kind {manifest['kind']}, not {kind}")
    return manifest


def versions() -> dict[str, str]:
    found = {"python": python_version()}
    for package in _PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    return found


def write_text(path: Path, text: str) -> None:
    try:
        with replacing(path) as file:
            file.write(text.encode())
    except PermissionError as error:
        raise PermissionError(
            f"cannot replace {path} ({error.strerror}). If a spreadsheet has it open, close it and "
            "give the same command again; no finished work is lost"
        ) from error


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write CSV. Text that a spreadsheet would run gets a leading apostrophe."""
    safe = {}
    for name in table.columns:
        if not pd.api.types.is_numeric_dtype(table[name]):
            risky = [text for text in table[name].unique() if str(text).startswith(FORMULA_STARTS)]
            safe[name] = table[name].replace({text: f"'{text}" for text in risky})
    write_text(path, table.assign(**safe).to_csv(index=False, lineterminator="\n"))


def _difference(stored: Any, asked: Any, where: str) -> str | None:
    """The first place where two JSON values differ, in words."""
    if stored == asked:
        return None
    if isinstance(stored, list) and isinstance(asked, list) and len(stored) == len(asked):
        stored, asked = dict(enumerate(stored)), dict(enumerate(asked))
    if not (isinstance(stored, dict) and isinstance(asked, dict)):
        return f"{where[1:]} is {stored!s:.60} there and {asked!s:.60} here"
    each = (
        _difference(stored.get(key), asked.get(key), f"{where}.{key}") for key in stored | asked
    )
    return next(filter(None, each), None)
