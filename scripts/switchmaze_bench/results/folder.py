"""A results folder: its manifest, its lock, and files that are either whole or absent."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from itertools import islice
from pathlib import Path
from platform import python_version
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from gym_switchmaze.runtime.storage import replacing
from switchmaze_bench.spec.grids import FORMULA_STARTS
from switchmaze_bench.spec.growth import LISTS, beyond_growth, differences

RESULTS_FORMAT = 2
MANIFEST = "manifest.json"

_LOCK = ".lock"
_MOST_DIFFERENCES = 3
_PACKAGES = ("gym-switchmaze", "gymnasium", "numpy", "numba", "stable-baselines3", "torch", "river")


@contextmanager
def claim(out: Path, kind: str, settings: dict[str, Any], grows: bool = False) -> Iterator[Path]:
    """Lock a folder that is new, empty, or holds the work of these very settings.

    If it `grows`, it may hold only a part of that work.
    """
    settings = json.loads(json.dumps(settings))
    out.mkdir(parents=True, exist_ok=True)
    visible = [path.name for path in out.iterdir() if not path.name.startswith(".")]
    if visible and MANIFEST not in visible:
        raise ValueError(f"{out} holds other files, such as {visible[0]}; choose a new folder")
    _check_settings(out, kind, settings, grows)  # so that a refused folder gets no lock file
    lock = FileLock(out / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(f"another command is writing to {out}") from None
    try:
        _check_settings(out, kind, settings, grows)
        if not (out / MANIFEST).exists():
            write_manifest(out, kind, settings, versions=versions())
        yield out
    finally:
        lock.release()


def _check_settings(out: Path, kind: str, settings: dict[str, Any], grows: bool) -> None:
    if not (out / MANIFEST).exists():
        return
    stored = read_manifest(out, kind)
    each, advice = differences(stored["settings"], settings), ""
    if grows and stored["format"] == 1:
        unknown = dict.fromkeys(("grace", "family"))  # keys that it does not have
        scenarios = [scenario | unknown for scenario in settings["scenarios"]]
        each = differences(stored["settings"], settings | {"scenarios": scenarios})
        advice = "it has format 1, so adding to it would mix two rules of scoring: "
    elif grows:
        each = beyond_growth(stored["settings"], settings, stored.get("failed", []))
        advice = f"you may add to runs, {', '.join(LISTS)}, or else "
    try:
        found = ", ".join(islice(each, _MOST_DIFFERENCES))
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{out / MANIFEST} is damaged: its settings give {error!r}") from error
    if found:
        raise ValueError(
            f"{out} holds results with other settings ({found}); {advice}choose a new folder"
        )


def write_manifest(out: Path, kind: str, settings: dict[str, Any], **more: Any) -> None:
    manifest = {"format": RESULTS_FORMAT, "kind": kind, "settings": settings, **more}
    write_text(out / MANIFEST, json.dumps(manifest, indent=1))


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
    write_bytes(path, text.encode())


def write_bytes(path: Path, *parts: bytes) -> None:
    try:
        with replacing(path) as file:
            file.writelines(parts)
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
